"""A fault goes from a real Kafka through `run` to a pager, by every route, with the files in deploy/.

Only addresses and waiting times differ from what is shipped. A `route` label tells the two ways into
Alertmanager apart.
"""

import json
import math
import re
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

from monitor.config.settings import load_settings
from monitor.core.types import SECOND
from monitor.simulate import FEATURES, Fleet, json_messages
from monitor.stream.client.connect import connect
from tests.support.broker import free_port
from tests.support.receiver import Receiver
from tests.support.registries import eventually, get
from tests.support.servers import alertmanager, running, written
from tests.support.tools import ROOT, run_tool, tool

MONITOR = [sys.executable, "-m", "monitor"]
SITE = '007 "Nord\\ö" {{ x }}'
DEPLOY = ROOT / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/outlier-monitor.json").read_text())


def total(address, series):
    return sum(map(float, re.findall(rf"^{series}.* (\S+)$", get(f"http://{address}/metrics")[1], re.M)))


def prometheus(folder, address, monitor, manager):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yaml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["global"]["external_labels"] = {"route": "rules"}
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [manager]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [monitor]
    for name in config["rule_files"]:
        rules = (DEPLOY / "prometheus" / name).read_text()
        (folder / name).write_text(rules.replace("keep_firing_for: 2m", "keep_firing_for: 1s"))
    options = [
        f"--config.file={written(folder / 'prometheus.yaml', config)}",
        f"--storage.tsdb.path={folder}/db",
    ]
    return running(
        folder,
        "prometheus",
        address,
        "/-/ready",
        tool("prometheus"),
        f"--web.listen-address={address}",
        *options,
    )


@pytest.fixture(scope="module")
def story(bootstrap, tmp_path_factory):
    """Break two pumps, of which one is muted. Look at everything while they are broken, then mend them."""
    folder, name = tmp_path_factory.mktemp("stack"), f"pumps-{uuid.uuid4().hex[:8]}"
    page, manager, server = (f"127.0.0.1:{free_port()}" for _ in range(3))
    fleet = Fleet(3, faults=(), start=time.time_ns() - 600 * SECOND)

    def ask(path, **query):
        status, text = get(f"http://{server}/api/v1/{path}?{urlencode(query)}")
        assert status == 200, text
        return json.loads(text)["data"]

    def query(expression):
        variables = {"$monitor": name, "$key": "pump-02", "$label": "site", "$value": "007.*"}
        for variable, value in (variables | {"$__rate_interval": "5m"}).items():
            expression = expression.replace(variable, value)
        return ask("query", query=expression)["result"]

    def send(steps, flow=1.0):
        batch = fleet.take(steps)
        batch.values[batch.key > 0, FEATURES.index("flow")] *= flow
        labelled = ((key, json.loads(value) | {"site": SITE}) for key, value in json_messages(batch))
        writer.write((name, None, key, json.dumps(record).encode()) for key, record in labelled)

    def heard(status):
        routes = {each["labels"]["route"] for each in pager.alerts if each["status"] == status}
        return routes == {"direct", "rules"} and status in [each["status"] for each in hook.alerts]

    def resolves_received():
        return total(manager, r'alertmanager_alerts_received_total\{status="resolved"')

    def evaluations():
        return total(server, r"prometheus_rule_group_iterations_total\{.*incidents")

    with ExitStack() as stack:
        pager, hook = stack.enter_context(Receiver()), stack.enter_context(Receiver())
        direct = {"urls": f"http://{manager}", "labels": {"route": "direct"}}
        config = {
            "name": name,
            "kafka": {"bootstrap_servers": bootstrap, "topic": name},
            "records": {"time": "ts", "features": list(FEATURES), "labels": ["site"]},
            "http": {"listen": page, "peak_window": "2s"},
            "notify": {
                "alertmanager": direct | {"min_firing": "1s", "resend_interval": "1s"},
                "webhook": {"url": hook.url, "group_wait": "0s", "group_interval": "0s"},
            },
        }
        path = written(folder / "monitor.yaml", config)
        client = connect(load_settings(path).kafka)
        stack.enter_context(closing(client.admin())).create(name, 2, 1, {})
        writer = stack.enter_context(closing(client.writer()))
        send(600)
        stack.enter_context(alertmanager(folder, manager, pager.url))
        stack.enter_context(prometheus(folder, server, page, manager))
        stack.enter_context(running(folder, "monitor", page, "/readyz", *MONITOR, "run", "-c", path))
        eventually(lambda: query("sum(outlier_monitor_records_total) == 1800"), 180)
        subprocess.run([*MONITOR, "ctl", "mute", "pump-03", "--for", "1h", "-c", path], check=True, cwd=ROOT)

        send(3, flow=0.67)
        eventually(lambda: heard("firing"))
        queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
        queries += [mark["expr"] for mark in DASHBOARD["annotations"]["list"]]
        queries += [
            f"count by ({match[2]}) ({match[1]})"
            for variable in DASHBOARD["templating"]["list"]
            if (match := re.fullmatch(r"label_values\((.*), (\$?\w+)\)", variable["query"]))
        ]
        seen = SimpleNamespace(name=name, page=f"http://{page}", pager=pager, hook=hook)
        seen.answers = {expression: query(expression) for expression in queries}
        seen.metrics = get(f"http://{page}/metrics")[1]
        seen.rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        seen.listed = subprocess.check_output([*MONITOR, "ctl", "list", "-c", path], cwd=ROOT, text=True)
        send(150)
        eventually(lambda: heard("resolved"))
        # Resends and further evaluations get their chance to page again.
        resent, evaluated = resolves_received(), evaluations()
        eventually(lambda: resolves_received() >= resent + 3 and evaluations() >= evaluated + 6)
    return seen


@pytest.mark.parametrize("route", ["direct", "rules"])
def test_a_fault_pages_once_through_alertmanager_and_then_resolves(story, route):
    alerts = [each for each in story.pager.alerts if each["labels"]["route"] == route]
    assert [each["status"] for each in alerts] == ["firing", "resolved"]
    assert alerts[0]["labels"] == alerts[1]["labels"]
    value, expected = re.match(
        r"pump-02: flow ([\d.]+), expected ([\d.]+)", alerts[0]["annotations"]["summary"]
    ).groups()
    assert float(value) / float(expected) == pytest.approx(0.67, abs=0.1)
    assert alerts[0]["annotations"]["link"] == f"{story.page}/?incident={alerts[0]['labels']['incident']}"


def test_both_routes_give_the_same_labels(story):
    assert len({str(each["labels"] | {"route": ""}) for each in story.pager.alerts}) == 1


def test_a_keys_labels_arrive_everywhere_as_the_same_text(story):
    assert {each["labels"]["site"] for each in story.pager.alerts + story.hook.alerts} == {SITE}
    assert story.listed.count(f"site={SITE}") == 3


def test_the_monitors_own_webhook_hears_the_same_incident(story):
    incident = story.pager.alerts[0]["labels"]["incident"]
    assert [(each["id"], each["status"]) for each in story.hook.alerts] == [
        (incident, "firing"),
        (incident, "resolved"),
    ]


def test_a_muted_key_has_its_incident_and_notifies_by_no_route(story):
    assert sum(map(float, re.findall(r"^outlier_monitor_open_incidents.* (\S+)$", story.metrics, re.M))) == 2
    assert "pump-03" not in str(story.pager.bodies + story.hook.bodies)


def test_every_dashboard_query_returns_data(story):
    assert len(story.answers) > 25
    for expression, series in story.answers.items():
        assert any(math.isfinite(float(each["value"][1])) for each in series), expression


def test_the_dashboard_marks_an_incident_and_links_to_its_page(story):
    alert = story.pager.alerts[0]
    for mark in DASHBOARD["annotations"]["list"]:
        (labels,) = [series["metric"] for series in story.answers[mark["expr"]]]
        text = re.sub(r"{{(\w+)}}", lambda name, labels=labels: labels[name[1]], mark["textFormat"])
        assert f'href="{alert["annotations"]["link"]}"' in text
        assert alert["labels"]["key"] not in text, "Grafana reads the text as HTML"


def test_the_metrics_are_clean_and_no_health_rule_stirs(story):
    assert run_tool("promtool", "check", "metrics", input=story.metrics) == ""
    assert {rule["health"] for rule in story.rules} == {"ok"}
    assert [rule["name"] for rule in story.rules if rule["state"] == "firing"] == ["OutlierIncident"]
