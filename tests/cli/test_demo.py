import csv
import re
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.cli.tour import script
from monitor.core.errors import MonitorError
from monitor.export.settings import HttpSettings
from monitor.simulate import FAULT_KINDS, FEATURES
from tests.support.registries import Scrape, get


@pytest.fixture
def demo(monkeypatch):
    """Runs the command in this process, at ten times its pace."""
    monkeypatch.setattr(script, "TICKS_PER_SECOND", 50)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("monitor.cli.logs.configure_logs", lambda: None)
    return lambda *options: CliRunner().invoke(app, ["demo", *map(str, options)], catch_exceptions=False)


def alerts_in(output):
    return re.findall(r"(?:WARNING|CRITICAL) +(.*)", output)


def test_the_demo_ends_by_itself_with_an_alert_for_every_faulty_pump(demo):
    output = demo().output
    broken = re.findall(r"simulated  (pump-\d+)", output)
    assert len(broken) == len(FAULT_KINDS)
    assert {alert.partition(":")[0] for alert in alerts_in(output)} == set(broken)


def test_through_kafka_the_alerts_are_the_same(demo, bootstrap):
    output = demo("--bootstrap-servers", bootstrap, "--topic", f"demo-{uuid.uuid4().hex[:8]}").output
    assert sorted(alerts_in(output)) == sorted(alerts_in(demo().output)) != []


def test_the_feed_alone_scores_nothing(demo, bootstrap):
    topic = f"demo-{uuid.uuid4().hex[:8]}"
    output = demo("--feed-only", "--bootstrap-servers", bootstrap, "--topic", topic).output
    assert "Wrote 30,000 records" in output
    assert alerts_in(output) == []


def test_with_its_port_taken_it_serves_on_another_until_it_is_stopped():
    command = [sys.executable, "-m", "monitor", "demo", "--keep-running"]
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(socket.create_server((HttpSettings().host, HttpSettings().port)))
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.terminate)
        address = next(match[1] for line in process.stdout if (match := re.search(r"page: (\S+)/ ", line)))
        key = next(alerts[0] for line in process.stdout if (alerts := alerts_in(line))).partition(":")[0]
        assert key in Scrape(address).by("incident_start_timestamp_seconds", "key")
        assert get(f"{address}/readyz")[0] == 200
    assert process.returncode == 0


def test_the_csv_is_labelled_and_replaces_no_file(demo, tmp_path):
    path = tmp_path / "pumps.csv"
    demo("--csv", path, "--pumps", 2)
    text = path.read_text()
    rows = list(csv.DictReader(text.splitlines()))
    assert list(rows[0]) == ["ts", "pump", *FEATURES, "fault"]
    assert {row["fault"] for row in rows} == {"0", "1"}
    with pytest.raises(MonitorError, match="exists"):
        demo("--csv", path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    "options",
    [
        ["--listen", "9464"],
        ["--bootstrap-servers", "kafka"],
        ["--topic", "a b", "--bootstrap-servers", "127.0.0.1:1"],
    ],
)
def test_a_bad_option_is_named(demo, options):
    with pytest.raises(MonitorError, match=f"^{options[0]}: .*expected"):
        demo(*options)
