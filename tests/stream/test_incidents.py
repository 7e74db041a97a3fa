"""The incident log, verdicts and maintenance, as an operator meets them."""

import json
import time

import pytest

from monitor.core.errors import MonitorError
from monitor.core.types import rfc3339
from tests.stream.plant import FAULT, REPAIR
from tests.support.rig import wait_for


@pytest.fixture
def plant(make_plant):
    plant = make_plant(["pump-1", "pump-2", "fan\x1b[2J"], 2, keys={"silence": False})
    plant.send(200, age=7200)
    return plant


def episode(plant, shift, key="pump-1", **options):
    """Break a machine and mend it. Return the gravest incident that this opened."""
    before = {each["id"] for each in plant.incidents()}
    plant.send(FAULT, shift=shift, keys=[key], **options)
    plant.feed(REPAIR, keys=[key])
    new = [each for each in plant.incidents() if each["id"] not in before]
    return min(new, key=lambda each: each["severity"], default={"severity": None})


def test_a_stopped_monitor_still_tells_what_happened_and_shows_the_evidence(plant):
    plant.send(FAULT, shift=300, keys=["pump-1"], age=5400)
    plant.send(REPAIR, keys=["pump-1"], age=3600)
    plant.send(FAULT, shift=-300, keys=plant.keys[1:], age=3000)
    plant.rig.catch_up()
    ended, *still_open = plant.incidents()
    assert plant.changes("pump-1") == ["opened", "escalated", "resolved"]
    assert (ended["key"], ended["status"], ended["severity"]) == ("pump-1", "resolved", "critical")
    assert ended["features"][0]["value"] - ended["features"][0]["expected"] > 295
    assert plant.incidents("--since", "30m") == plant.incidents("--limit", 2) == still_open
    assert [each["key"] for each in plant.incidents("--key", "pump-*", "--since", "70m")] == plant.keys[:2]
    table = plant.ctl("incidents")
    assert table.endswith("3 incidents: 2 open, 0 confirmed, 0 dismissed.\n")
    assert "\x1b" not in table + plant.ctl("incident", still_open[1]["id"])

    evidence = json.loads(plant.ctl("incident", ended["id"], "--json"))["evidence"]
    sensor, onset = evidence["sensors"][0], evidence["onset"]
    gaps = [a - b for a, b in zip(sensor["value"], sensor["expected"], strict=True) if b is not None]
    assert sensor["name"] == "b" and sensor["value"][onset] > 290
    assert abs(gaps[0]) < 6 and max(gaps) > 295 and abs(gaps[-1]) < 6
    assert all(
        word in plant.ctl("incident", ended["id"]) for word in ("At its worst", "<- opened", "<- ended")
    )
    assert plant.rig.admin.configs(f"{plant.rig.name}.incidents")["retention.ms"] == str(366 * 86_400_000)


def test_bad_input_gets_a_clear_error_and_changes_nothing(plant):
    unknown = "p0123456789abcdef"
    with plant.rig.running():
        plant.feed(FAULT, shift=300, keys=["pump-1"])
        before, (incident,) = plant.ctl("list"), plant.incidents()
        for arguments, message in [
            (["incident", unknown], "there is no incident"),
            (["dismiss", unknown], "there is no incident"),
            (["confirm", "pump-1"], "there is no incident"),
            (["undo", unknown], "there is no incident"),
            (["undo", incident["id"]], "no verdict to undo"),
            (["incidents", "--key", "tank-*"], "no incident in the log has a key that matches"),
            (["incidents", "--since", "24"], "expected a time"),
            (["forget", "pump-*", "tank-*"], r"no key matches 'tank-\*'"),
            (["maintenance", "tank-?", "--for", "1h"], "no key matches"),
            (["maintenance", "pump-1", "--from", "2020-01-01T06:00", "--for", "8h"], "is in the past"),
        ]:
            with pytest.raises(MonitorError, match=message):
                plant.ctl(*arguments)
        assert plant.ctl("list") == before
        assert plant.ctl("pin", "pump-?") == "Applied pin to 'pump-1', 'pump-2'.\n"
        assert [row["key"] for row in json.loads(plant.ctl("show", "pump-*", "--json"))] == plant.keys[:2]
    assert "judged" not in plant.changes("pump-1")


def test_a_dismissed_incident_stops_paging_and_nothing_larger_or_different_does(plant):
    with plant.rig.running():
        plant.rig.wait(plant.rig.is_caught_up)
        first, other = episode(plant, 40), episode(plant, 0, others={"c": 40})
        assert first["severity"] == other["severity"] == "critical"
        assert "no longer pages" in plant.ctl("dismiss", first["id"])
        plant.ctl("dismiss", other["id"])
    with plant.rig.running():
        assert episode(plant, 40)["severity"] == "warning"
        for shift, key in ((40, "pump-2"), (-40, "pump-1"), (400, "pump-1")):
            assert episode(plant, shift, key)["severity"] == "critical"
        assert "0 confirmed, 2 dismissed" in plant.ctl("incidents")
        plant.ctl("undo", first["id"])
        assert episode(plant, 0, others={"c": 40})["severity"] == "warning"
        assert episode(plant, 40)["severity"] == "critical"
    whole = json.loads(plant.ctl("incident", first["id"], "--json"))
    assert [(step["change"], step["verdict"]) for step in whole["timeline"][-3:]] == [
        ("resolved", None),
        ("judged", "dismissed"),
        ("judged", None),
    ]
    assert whole["timeline"][-1]["by"] and whole["evidence"]["sensors"]


def test_dismissing_an_open_incident_ends_it_and_its_return_does_not_page(plant):
    with plant.rig.running():
        plant.feed(FAULT, shift=40, keys=["pump-1"])
        (incident,) = plant.incidents()
        plant.ctl("dismiss", incident["id"])
        plant.feed(FAULT, shift=40, keys=["pump-1"])
    first, *later = plant.incidents()
    assert (first["status"], first["reason"], first["verdict"]) == ("resolved", "dismissed", "dismissed")
    assert "critical" not in [each["severity"] for each in later]


def test_a_confirmed_fault_never_becomes_the_new_normal(plant):
    plant.rig.configure(detector={"relearn_after": "10m"})
    with plant.rig.running():
        plant.feed(FAULT, shift=40, keys=plant.keys[:2], age=7000)
        (incident,) = plant.incidents("--key", "pump-1")
        plant.ctl("confirm", incident["id"])
        for age in range(6900, 3000, -50):
            plant.send(10, shift=40, keys=plant.keys[:2], age=age)
        plant.rig.wait(plant.rig.is_caught_up)
        outcomes = {each["key"]: each["reason"] for each in reversed(plant.incidents())}
        assert outcomes == {"pump-1": "outlier", "pump-2": "new_normal"}
        plant.feed(REPAIR, keys=["pump-1"], age=2000)
        assert episode(plant, 40)["severity"] == "critical"
    assert "1 confirmed, 0 dismissed" in plant.ctl("incidents")


def test_maintenance_neither_alerts_nor_learns_and_outlives_a_restart(plant):
    def records():
        return [row["records"] for row in json.loads(plant.ctl("show", "pump-*", "--json"))]

    with plant.rig.running():
        plant.feed(FAULT, shift=300, keys=["pump-1"])
        plant.ctl("maintenance", "pump-1", "--for", "1h")
        plant.ctl("maintenance", "pump-2", "--from", rfc3339(time.time_ns() + 7200 * 10**9), "--for", "1h")
        assert [each["reason"] for each in plant.incidents()] == ["maintenance"]
    with plant.rig.running():
        plant.send(FAULT, shift=300, keys=["pump-1"])
        plant.send(10, keys=["pump-2"])
        plant.feed(FAULT, shift=300, keys=["pump-2"], age=-8000)
        assert (records(), len(plant.incidents())) == ([200 + FAULT, 210], 1)
        plant.ctl("maintenance", "pump-1", "--cancel")
        assert [bool(row["maintenance"]) for row in json.loads(plant.ctl("list", "--json"))[1:]] == [
            False,
            True,
        ]
        plant.feed(FAULT, shift=300, keys=["pump-1"], age=-1)
    assert [each["status"] for each in plant.incidents()] == ["resolved", "firing"]


def test_a_window_that_begins_later_ends_what_is_open_and_excuses_silence_until_its_end(make_plant):
    plant = make_plant(["running", "serviced"], keys={"silence_after": "2s"})

    def incidents():
        plant.send(1, keys=["running"])
        return [each for each in plant.rig.read("incidents") if each["key"] == "serviced"]

    plant.send(200)
    plant.send(FAULT, shift=300, keys=["serviced"])
    with plant.rig.running():
        plant.rig.wait(plant.rig.is_caught_up)
        plant.ctl("maintenance", "serviced", "--from", "1s", "--for", "5s")
        end = json.loads(plant.ctl("show", "serviced", "--json"))["maintenance"].split("/")[1]
        wait_for(lambda: any(it["kind"] == "silence" and it["logged_at"] > end for it in incidents()))
    entries = [(it["kind"], it["reason"]) for it in incidents() if it["change"] == "resolved"]
    assert ("process", "maintenance") in entries
    assert incidents()[-1]["logged_at"] > end


def test_the_incidents_of_a_dropped_snapshot_resolve(plant):
    rig = plant.rig
    plant.send(FAULT, shift=300, keys=plant.keys[:2])
    rig.catch_up()
    (home,) = {each["source"]["partition"] for each in plant.incidents("--key", "pump-1")}
    rig.writer.write([(f"{rig.name}.state", home, b"kpump-1", b"OMS rotten")])
    plant.ctl("reset", "damaged", "--timeout", 1)
    with rig.running():
        rig.wait(lambda: "resolved" in plant.changes("pump-1"))
    assert {each["key"]: each["reason"] for each in plant.incidents()} == {
        "pump-1": "reset",
        "pump-2": "outlier",
    }
    assert [it["status"] for it in rig.read("alerts") if it["key"] == "pump-1"] == ["firing", "resolved"]
    assert "<- opened" in plant.ctl("incident", plant.incidents("--key", "pump-1")[0]["id"])
