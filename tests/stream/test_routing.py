"""A key has one model and gets its records in order, whichever partitions they are in."""

import json
import random
import time
import zlib
from collections import Counter

import pytest
from kafka import TopicPartition

from monitor.config.settings import load_settings
from monitor.state.snapshot import unseal_partition
from monitor.stream.control.remote import Remote
from tests.support.rig import START, by_key, readings

KEYS = [f"pump-{number}" for number in range(8)]


def send(rig, records, where, key="machine"):
    """Send with the record's own time as its Kafka timestamp, moved into the topic's retention."""
    producer, base = rig.producer(), time.time_ns() // 10**6 // 10**7 * 10**7 - 10**7
    rig.base = getattr(rig, "base", base)
    for record in records:
        stamp = rig.base + round(1000 * (record["ts"] - START))
        producer.produce(rig.topic, json.dumps(record), key and record[key], where(record), timestamp=stamp)
    producer.flush()


def hashed(partitions):
    # Not the monitor's own hash, so that keys have to move.
    return lambda record: zlib.adler32(record["machine"].encode()) % partitions


def scattered(partitions):
    choose = random.Random(0).randrange
    return lambda _: choose(partitions)


def is_merged(rig):
    return unseal_partition(dict(rig.raw("state"))[b"p"], 0).route.is_merged


def order(rig, verb, keys=None, until=0):
    return Remote(load_settings(rig.config), 60).order(verb, keys, until=until).rows


def test_a_backlog_of_single_readings_gives_what_backtest_gives(make_rig, client, monkeypatch):
    # Small enough that partitions which are ahead have to wait.
    monkeypatch.setattr("monitor.stream.runtime.forwarder._WAITING_BYTES", 100_000)
    monkeypatch.setattr("monitor.stream.client.port.POLL_RECORDS", 500)
    rig = make_rig(
        6,
        records={"key": "machine", "tag": {"name": "sensor"}, "assemble": {"window": "1s"}},
        kafka={"client": client},
        keys={"silence": False},
    )
    rows = readings(KEYS[:4], 500, faults=[*range(100, 110), *range(400, 410)])
    singles = [
        {"machine": row["machine"], "ts": row["ts"], "sensor": name, "value": row[name]}
        for row in rows
        for name in "abc"
    ]
    # Each sensor has a partition of its own, and one partition stays empty.
    where = lambda record: zlib.crc32(f"{record['machine']}/{record['sensor']}".encode()) % 5  # noqa: E731
    send(rig, singles[:3000], where)
    rig.catch_up()
    send(rig, singles[3000:], where)
    with rig.running(), rig.running():
        rig.wait(lambda: len(rig.raw("scores")) >= len(rows))

    assert not rig.read("dead-letters")
    assert by_key(rig.read("scores")) == by_key(rig.score(singles))
    backtest = json.loads(
        rig.command("backtest", "--topic", rig.topic, "--config", rig.config, "--json").stdout
    )
    fired = Counter(alert["key"] for alert in rig.read("alerts") if alert["status"] == "firing")
    peaks = {key: max(row["score"] or 0 for row in own) for key, own in by_key(rig.read("scores")).items()}
    assert {it["key"]: (it["incidents"], it["peak"]) for it in backtest["keys"]} == {
        key: (fired[key], pytest.approx(peaks[key], rel=1e-5)) for key in KEYS[:4]
    }
    assert fired.total() >= 4


@pytest.mark.parametrize("key", ["machine", None])
def test_a_first_start_finds_a_kafka_key_that_is_spread_or_absent(make_rig, key):
    rig = make_rig(3)
    records = readings(KEYS if key else [""], 150, faults=range(100, 110))
    send(rig, records, scattered(3), key)
    rig.catch_up()
    ours, expected = (
        by_key(rig.read("scores")),
        by_key(rig.score([it | {"machine": it["machine"] or "k"} for it in records])),
    )
    assert [[row["score"] for row in rows] for _, rows in sorted(ours.items())] == [
        [row["score"] for row in rows] for _, rows in sorted(expected.items())
    ]


def test_a_false_promise_of_one_partition_for_each_key_costs_no_record(make_rig, caplog):
    rig = make_rig(2, records={"key": "machine"}, kafka={"partitioned_by_key": True})
    records = readings(KEYS, 120)
    send(rig, records[:480], hashed(2))
    rig.catch_up()
    assert not rig.admin.describe(f"{rig.name}.repartition")
    send(rig, records[480:], lambda record: 1 - hashed(2)(record))
    rig.catch_up()
    assert by_key(rig.read("scores")) == by_key(rig.score(records))
    assert "From here on the input is merged" in caplog.text


def test_a_key_that_spreads_to_another_worker_ends_up_with_its_old_model_alone(make_rig):
    rig = make_rig(2, keys={"silence": False})
    with rig.running() as first, rig.running() as second:
        rig.wait(lambda: len(first.shares) == len(second.shares) == 1)
        send(rig, readings(["k"], 100), lambda _: 0)
        rig.wait(rig.is_caught_up)
    # The other partition's owner can no longer hear that the key is taken.
    with rig.operator() as admin:
        admin.delete_records({TopicPartition(f"{rig.name}.commands", 0): -1})
    with rig.running() as first, rig.running() as second:
        rig.wait(lambda: len(first.shares) == len(second.shares) == 1)
        send(rig, readings(["k"], 70, first=100, faults=range(165, 170)), lambda _: 1)
        rig.wait(lambda: is_merged(rig) and len(first.shares) == len(second.shares) == 1)
        send(rig, readings(["k"], 1, first=170), lambda _: 1)
        rig.wait(rig.is_caught_up)
        (row,) = order(rig, "list")
    assert (row["records"], row["incidents"]) == (101, [])
    assert [(it["status"], it["reason"]) for it in rig.read("alerts")] == [
        ("firing", "outlier"),
        ("resolved", "merged"),
    ]


@pytest.mark.parametrize(("before", "key"), [(1, None), (2, None), (2, "machine")])
def test_added_partitions_keep_each_keys_model_incident_mute_and_pin(make_rig, before, key):
    rig = make_rig(before, records={"key": key}, keys={"silence": False})
    records = readings(KEYS, 300, faults=range(95, 105))
    send(rig, records[:800], hashed(before))
    with rig.running(), rig.running():
        rig.wait(rig.is_caught_up)
        order(rig, "mute", ["pump-1"], time.time_ns() + 3600 * 10**9)
        order(rig, "pin", ["pump-2"])
        rig.admin.grow(rig.topic, 5)
        send(rig, records[800:1600], hashed(5))
        rig.wait(rig.is_caught_up)
        assert is_merged(rig)
        if not key:
            order(rig, "reset route")
            rig.wait(lambda: not is_merged(rig))
        send(rig, records[1600:], hashed(5))
        rig.wait(rig.is_caught_up)
        listed = order(rig, "list")
    assert is_merged(rig) == bool(key)
    assert sorted((row["key"], row["records"]) for row in listed) == [(name, 300) for name in KEYS]
    assert [row["key"] for row in listed if row["muted_until"]] == ["pump-1"]
    assert [row["key"] for row in listed if row["state"] == "pinned"] == ["pump-2"]
    ours, expected = by_key(rig.read("scores")), by_key(rig.score(records))
    del ours["pump-2"], expected["pump-2"]
    assert ours == expected
    stories = [(alert["id"], alert["status"]) for alert in rig.read("alerts")]
    assert len(set(stories)) == len(stories) >= len(KEYS)


def test_a_merge_waits_for_a_partition_that_has_just_been_added(make_rig, monkeypatch):
    rig = make_rig(2, records={"key": "machine"}, keys={"silence": False})
    records = readings(KEYS[:2], 120)
    send(rig, records[:120], scattered(2))
    with rig.running():
        rig.wait(rig.is_caught_up)
        monkeypatch.setattr("monitor.stream.runtime.worker.Worker._checked", lambda *_: None)
        rig.admin.grow(rig.topic, 3)
        rig.wait(lambda: rig.admin.describe(rig.topic).partitions == 3)
        send(rig, records[120:130], lambda _: 2)
        send(rig, records[130:], scattered(2))
        rig.wait(lambda: len(rig.raw("scores")) == len(records))
    assert by_key(rig.read("scores")) == by_key(rig.score(records))


def test_switching_partitioned_by_key_on_strands_no_rows_and_keeps_the_models(make_rig, monkeypatch):
    rig = make_rig(3, records={"key": "machine"})
    records = readings(KEYS, 150, faults=range(100, 110))
    send(rig, records[:480], hashed(3))
    rig.catch_up()
    send(rig, records[480:840], hashed(3))
    with monkeypatch.context() as patch:
        # Rows are passed on, and nobody reads them.
        patch.setattr("monitor.state.schema.PartitionRecord.reads_repartition", False)
        with rig.running():
            tps = [(rig.topic, partition) for partition in range(3)]
            rig.wait(
                lambda: (
                    sum(it.offset for it in (rig.admin.committed_offsets(rig.name, tps) or {}).values())
                    == 840
                )
            )
    assert len(rig.read("scores")) == 480

    rig.configure(kafka={"partitioned_by_key": True})
    send(rig, records[840:], hashed(3))
    rig.catch_up()
    assert not is_merged(rig)
    assert by_key(rig.read("scores")) == by_key(rig.score(records))
