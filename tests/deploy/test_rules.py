"""Each alert rule under promtool: a case in which it fires, and a near miss in which it stays quiet."""

import re

import pytest
import yaml

from tests.support.tools import ROOT, run_tool

FILES = sorted((ROOT / "deploy/prometheus").glob("*.rules.yaml"))
RULES = {
    rule["alert"]: rule
    for file in FILES
    for group in yaml.safe_load(file.read_text())["groups"]
    for rule in group["rules"]
}
CASES = yaml.safe_load((ROOT / "tests/deploy/rules.test.yaml").read_text())["tests"]


def test_promtool_passes_every_case():
    assert "SUCCESS" in run_tool("promtool", "test", "rules", ROOT / "tests/deploy/rules.test.yaml")


@pytest.mark.parametrize("name", RULES)
def test_a_rule_has_a_firing_case_a_quiet_case_and_a_runbook_section(name):
    checks = [check for case in CASES for check in case["alert_rule_test"] if check["alertname"] == name]
    assert {bool(check["exp_alerts"]) for check in checks} == {True, False}
    assert RULES[name]["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
    assert f"\n## {name}\n" in (ROOT / "docs/runbook.md").read_text()


def test_rules_use_only_documented_metrics():
    used = re.findall(r"outlier_monitor_(\w+)", "".join(file.read_text() for file in FILES))
    assert set(used) <= set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/metrics.md").read_text(), re.M))
