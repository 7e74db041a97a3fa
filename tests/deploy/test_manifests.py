"""The deployment files, as far as they can be checked without a container engine or a cluster."""

import json
import re
import shlex

import pytest
import yaml
from typer.main import get_command

from monitor.cli.main import app
from monitor.config.settings import load_settings
from tests.support.tools import ROOT, run_tool

DEPLOY = ROOT / "deploy"


@pytest.fixture(scope="module")
def services():
    config = run_tool("docker-compose", "-f", DEPLOY / "compose/compose.yaml", "config", "--format", "json")
    return json.loads(config)["services"]


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    mounts = [volume for each in services.values() for volume in each.get("volumes", ())]
    assert all((ROOT / mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def test_every_deployed_command_line_parses(services):
    image = json.loads(re.search(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.M)[1])
    unit = re.search(r"^ExecStart=\S+ (.*)", (DEPLOY / "systemd/outlier-monitor.service").read_text(), re.M)[
        1
    ]
    for name, *arguments in (image, shlex.split(unit), services["feed"]["command"]):
        assert get_command(app).commands[name].make_context(name, arguments).args == []


def test_kubernetes_objects_find_each_other_and_the_monitors_port():
    objects = {
        each["kind"]: each
        for each in yaml.safe_load_all(run_tool("kustomize", "build", DEPLOY / "kubernetes"))
    }
    pod, service = objects["Deployment"]["spec"]["template"], objects["Service"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert pod["spec"]["volumes"][0]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    policy = objects["NetworkPolicy"]["spec"]
    assert policy["podSelector"]["matchLabels"] == pod["metadata"]["labels"]
    ((peer,),) = [rule["from"] for rule in policy["ingress"]]
    assert peer["namespaceSelector"]["matchLabels"] == {"kubernetes.io/metadata.name": "monitoring"}
    assert peer["podSelector"] == {
        "matchExpressions": [{"key": "app.kubernetes.io/name", "operator": "In", "values": ["prometheus"]}]
    }
    http = load_settings(DEPLOY / "kubernetes/monitor.yaml").http
    assert (http.host, http.port) == ("0.0.0.0", pod["spec"]["containers"][0]["ports"][0]["containerPort"])


def test_the_compose_monitor_reads_the_feed_and_pages_by_one_route_only(services):
    settings = load_settings(DEPLOY / "compose/monitor.yaml")
    assert {settings.kafka.topic, settings.kafka.bootstrap_servers} <= set(services["feed"]["command"])
    assert not settings.notify.enabled


def test_prometheus_and_alertmanager_accept_their_files():
    assert "SUCCESS" in run_tool("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yaml")
    route = ["config", "routes", "test", f"--config.file={DEPLOY}/alertmanager/alertmanager.yaml"]
    assert run_tool("amtool", *route, "severity=critical").split() == ["pager"]
    assert run_tool("amtool", *route, "severity=warning").split() == ["tickets"]
