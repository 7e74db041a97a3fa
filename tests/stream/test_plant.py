"""A plant changes, and its monitor goes on with what it has learned."""

import json

import numpy as np
import pytest

from tests.support.rig import START, get, wait_for

KEYS = [f"pump-{number}" for number in range(6)]


class Plant:
    def __init__(self, rig):
        self.rig, self.row, self.random, self.faults = rig, 0, np.random.default_rng(0), []

    def send(self, count, sensors, fault=None, more=lambda row: {}):
        self.faults += [fault] * bool(fault)
        self.rig.send(
            {"machine": key, "ts": START + row}
            | {name: self.random.normal(50 * ((key, name) == fault)) for name in sensors}
            | more(row)
            for row in range(self.row, self.row + count)
            for key in KEYS
        )
        self.row += count

    def break_and_mend(self, sensors, fault, **options):
        self.send(40, sensors, fault, **options)
        self.send(300, sensors, **options)

    def assert_each_fault_and_nothing_else_paged(self):
        fired = [alert for alert in self.rig.read("alerts") if alert["status"] == "firing"]
        pages = [alert for alert in fired if alert["kind"] != "process" or alert["score"] > 3]
        assert sorted((alert["key"], alert["features"][0]["name"]) for alert in pages) == sorted(self.faults)
        statuses = [row["status"] for row in self.rig.read("scores", self.row * len(KEYS))]
        assert statuses.count("warming") == 200 * len(KEYS)
        assert statuses.count("scored") == (self.row - 200) * len(KEYS)


def test_sensors_are_added_renamed_and_removed_and_partitions_added(make_rig):
    rig = make_rig(2, detector={"warmup": 200}, keys={"silence": False})
    plant = Plant(rig)
    plant.send(800, "abc")
    rig.catch_up()
    for records, sensors, fault in [
        ({"features": list("abcd")}, "abcd", ("pump-0", "a")),
        ({"features": list("xbcd"), "renamed": {"x": "a"}}, "xbcd", ("pump-1", "x")),
        ({"features": list("xbd"), "renamed": None}, "xbd", ("pump-2", "d")),
    ]:
        rig.configure(records=records)
        plant.break_and_mend(sensors, fault)
        rig.catch_up()
    rig.admin.grow(rig.topic, 3)
    rig.configure(records={"features": list("xbde")})
    rig.writer = rig.client.writer()
    plant.break_and_mend("xbde", ("pump-3", "b"))
    rig.catch_up()
    plant.assert_each_fault_and_nothing_else_paged()


def test_old_and_new_workers_side_by_side_lose_nothing(make_rig):
    rig = make_rig(2, detector={"warmup": 200}, keys={"silence": False})
    plant, old = Plant(rig), rig.spawn()
    plant.send(800, "abc")
    wait_for(rig.is_caught_up)
    rig.configure(records={"features": list("xbcd"), "renamed": {"x": "a"}})
    with rig.running() as registry:
        rig.wait(lambda: registry.shares)
        plant.break_and_mend("abcd", ("pump-0", "b"))
        rig.wait(rig.is_caught_up)
    # The old worker has all partitions again.
    plant.break_and_mend("abcd", ("pump-1", "a"))
    plant.break_and_mend("abcd", ("pump-4", "a"))
    wait_for(rig.is_caught_up)
    assert get(old, "/healthz")[0] == 200
    old.terminate()
    old.wait()
    plant.break_and_mend("xbcd", ("pump-5", "x"))
    rig.catch_up()
    plant.assert_each_fault_and_nothing_else_paged()


@pytest.mark.parametrize("key", [None, "machine"], ids=["direct", "merged"])
def test_a_measurement_that_turns_up_is_watched_and_a_counter_or_an_id_is_not(make_rig, key):
    def more(row):
        return {
            "total": 1.5 * row,
            "firmware": 7,
            "order_id": int(plant.random.integers(999)),
            "on": row % 2 > 0,
        }

    rig = make_rig(
        2, records={"features": None, "key": key}, detector={"warmup": 200}, keys={"silence": False}
    )
    plant = Plant(rig)
    plant.send(400, "ab")
    rig.catch_up()
    with rig.running() as registry:
        other = rig.spawn()
        rig.wait(lambda: get(other, "/readyz")[0] == 200 and len(registry.shares) == 1)
        plant.send(900, "abc", more=more)
        for broken in ("pump-0", "pump-4"):
            plant.break_and_mend("abc", (broken, "c"), more=more)
        rig.wait(rig.is_caught_up)
        shown = json.loads(rig.command("ctl", "show", "*", "--json", "--config", rig.config).stdout)
    assert [[sensor["name"] for sensor in each["features"]] for each in shown] == [list("abc")] * len(KEYS)
    plant.assert_each_fault_and_nothing_else_paged()
