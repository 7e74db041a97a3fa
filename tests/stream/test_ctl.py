import json
import logging

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.core.errors import MonitorError
from tests.support.rig import readings

KEYS = ["k0", "k1", "k2", "evil\x1b[2J"]


@pytest.fixture
def rig(make_rig, monkeypatch):
    monkeypatch.setattr("monitor.cli.console.configure_logs", lambda: None)
    rig = make_rig(2)
    rig.send(readings(KEYS, 100))

    def ctl(*arguments):
        result = CliRunner().invoke(
            app, ["ctl", *map(str, arguments), "-c", str(rig.config)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    def feed(records):
        rig.send(records)
        rig.wait(rig.is_caught_up)

    rig.ctl, rig.feed = ctl, feed
    rig.show = lambda key: json.loads(ctl("show", key, "--json"))
    return rig


def test_list_and_show_cover_every_partition_and_keep_keys_as_text(rig):
    with rig.running():
        rig.feed(readings(["k1"], 40, first=100, shift=300))
        listed = json.loads(rig.ctl("list", "--json"))
        table, portrait = rig.ctl("list"), rig.ctl("show", "k1")
        with pytest.raises(MonitorError, match="does not know 'k9'"):
            rig.ctl("show", "k9")
    assert {row["key"]: row["records"] for row in listed} == dict.fromkeys(KEYS, 100) | {"k1": 140}
    assert "process critical" in table
    assert "\x1b" not in table
    assert "EXPECTED" in portrait


def test_accept_makes_the_present_normal_once_and_undo_takes_it_back(rig, caplog):
    caplog.set_level(logging.INFO, "monitor")
    with rig.running():
        rig.feed(readings(["k1"], 100, first=100, shift=300))
        assert rig.ctl("accept", "k1") == "Applied accept to 'k1'.\n"
        assert rig.read("alerts")[-1]["reason"] == "accepted"
        rig.feed(readings(["k1"], 100, first=200, shift=300))
        assert rig.show("k1")["distance"] < 6
    with rig.running():
        rig.ctl("undo", "k1")
        rig.feed(readings(["k1"], 1, first=300, shift=300))
        assert rig.show("k1")["distance"] > 100
        with pytest.raises(MonitorError, match="no accept, relearn or import to undo"):
            rig.ctl("undo", "k1")
    assert caplog.text.count("Applied `accept` to 'k1'") == 1


def test_relearn_pin_mute_and_forget_outlive_a_restart(rig):
    with rig.running():
        rig.wait(rig.is_caught_up)
        rig.ctl("relearn", "k0")
        rig.ctl("pin", "k1")
        rig.ctl("mute", "k1", "--for", "1h")
        rig.ctl("forget", "k2")
    with rig.running():
        rig.feed(readings(["k1"], 1, first=100, shift=300))
        states = {row["key"]: row["state"] for row in json.loads(rig.ctl("list", "--json"))}
        assert states == {"k0": "warming", "k1": "pinned", KEYS[3]: "ready"}
        assert rig.read("alerts")[-1]["muted_until"] == rig.show("k1")["muted_until"] is not None
        rig.ctl("unmute", "--all")
        rig.ctl("unpin", "k1")
        assert (rig.show("k1")["state"], rig.show("k1")["muted_until"]) == ("ready", None)
    assert dict(rig.raw("state"))[b"kk2"] is None


def test_exported_models_come_back_by_import(rig, tmp_path):
    with rig.running():
        rig.wait(rig.is_caught_up)
        assert "4 keys" in rig.ctl("export", tmp_path / "models")
        with pytest.raises(MonitorError, match="exists"):
            rig.ctl("export", tmp_path / "models")
        rig.ctl("relearn", "--all")
        rig.ctl("import", tmp_path / "models")
        rig.feed(readings(KEYS, 1, first=100))
    assert [row["status"] for row in rig.read("scores")].count("warming") == 4 * 50


def test_a_command_that_nobody_answered_is_not_applied_later(rig):
    rig.catch_up()
    with pytest.raises(MonitorError, match="Is the monitor running"):
        rig.ctl("forget", "k0", "--timeout", 1)
    with rig.running():
        assert rig.show("k0")["records"] == 100
        assert "dropping 4 keys" in rig.ctl("reset", "models", "--timeout", 60)
        assert json.loads(rig.ctl("list", "--json")) == []
