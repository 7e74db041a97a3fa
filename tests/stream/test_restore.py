"""Each way in which a start can find the topics, and what the monitor makes of it."""

import logging
import struct
import zlib

import numpy as np
import pytest
from kafka import KafkaProducer, TopicPartition

from monitor.config.settings import load_settings
from monitor.state.arrays import Arrays
from monitor.state.snapshot import seal, unseal_key, unseal_partition
from monitor.stream.control.remote import Remote
from tests.support.rig import by_key, readings, wait_for

KEYS = ["k0", "k1", "k2", "k3"]


@pytest.fixture
def rig(make_rig):
    """A monitor that has stopped with warm models and an open incident on each key."""
    rig = make_rig()
    rig.history = readings(KEYS, 100, faults=range(95, 100))
    rig.send(rig.history)
    rig.catch_up()
    return rig


def reset(rig, what):
    assert Remote(load_settings(rig.config), 1).order(f"reset {what}").silent


def statuses_of_new_records(rig):
    before = len(rig.read("scores"))
    rig.send(readings(KEYS, 1, first=100))
    rig.catch_up()
    return [row["status"] for row in rig.read("scores")[before:]]


def test_a_log_that_ends_in_an_aborted_or_open_transaction_is_restored_without_it(rig, client):
    rig.configure(kafka={"client": client})
    for name, timeout in (("aborted", 60_000), ("abandoned", 3000)):
        zombie = KafkaProducer(
            bootstrap_servers=rig.bootstrap,
            transactional_id=f"{rig.name}.{name}",
            transaction_timeout_ms=timeout,
        )
        zombie.init_transactions()
        zombie.begin_transaction()
        zombie.send(f"{rig.name}.state", b"never committed", b"kk0", partition=0).get(30)
        if name == "aborted":
            zombie.abort_transaction()
        zombie.close()

    more = readings(KEYS, 20, first=100)
    rig.send(more)
    rig.catch_up()
    assert by_key(rig.read("scores")) == by_key(rig.score(rig.history + more))


def test_exactly_one_state_record_is_restored_even_when_new_groups_start_at_the_end(make_rig, client):
    rig = make_rig(kafka={"start": "latest", "client": client})
    rig.catch_up()
    assert [key for key, _ in rig.raw("state")][:1] == [b"p"]
    rig.send(readings(["k"], 60))
    rig.catch_up()
    rig.send(readings(["k"], 1, first=60))
    rig.catch_up()
    assert [row["status"] for row in rig.read("scores")] == ["warming"] * 50 + ["scored"] * 11


def test_an_expired_group_offset_is_taken_from_the_partition_record(rig):
    with rig.operator() as admin:
        wait_for(
            lambda: (
                admin.delete_groups([rig.name])
                and not rig.admin.committed_offsets(rig.name, [(rig.topic, 0)])
            )
        )
    assert statuses_of_new_records(rig) == ["scored"] * 4


def test_records_lost_to_retention_are_counted_and_logged(rig, caplog):
    rig.send(readings(KEYS, 10, first=100))
    with rig.operator() as admin:
        admin.delete_records({TopicPartition(rig.topic, 0): 432})
    assert rig.catch_up().vitals.records_lost == 32
    assert "retention deleted offsets 400 to 431" in caplog.text
    assert [row["offset"] for row in rig.read("scores")[400:]] == list(range(432, 440))


def test_a_moved_offset_stops_the_monitor_until_it_is_confirmed(rig, caplog):
    caplog.set_level(logging.INFO, "monitor")
    rig.move_offset(392)
    message = rig.refusal()
    assert "moved from 400 to 392" in message
    assert "ctl reset offsets" in message

    reset(rig, "offsets")
    rig.catch_up()
    rig.catch_up()
    assert [(row["offset"], row["status"]) for row in rig.read("scores")[400:]] == [
        (n, "scored") for n in range(392, 400)
    ]
    assert caplog.text.count("Applied `reset offsets`") == 1


def test_a_topic_that_was_made_again_keeps_the_models_after_a_reset(rig):
    with rig.operator() as admin:
        admin.delete_topics([rig.topic])
    wait_for(lambda: not rig.admin.describe(rig.topic))
    rig.create(rig.topic)
    rig.writer = rig.client.writer()
    assert "was deleted and made again" in rig.refusal()
    reset(rig, "offsets")
    assert statuses_of_new_records(rig) == ["scored"] * 4


def test_limits_and_sinks_may_change_freely(rig):
    rig.configure(
        detector={"sensitivity": 2},
        alerts={"topic": f"{rig.name}.pages"},
        records={"features": ["c", "b", "a"]},
    )
    assert statuses_of_new_records(rig) == ["scored"] * 4


def test_features_that_are_all_new_need_a_reset_which_resolves_open_incidents(rig):
    open_ids = {alert["id"] for alert in rig.read("alerts") if alert["started_at"] == "2023-11-14T22:14:55Z"}
    assert len(open_ids) == 4
    rig.configure(records={"features": ["x"], "derive": {"x": "a + b"}})
    assert "features: was 'a', 'b', 'c', and none of these is left" in rig.refusal()

    reset(rig, "models")
    assert statuses_of_new_records(rig) == ["warming"] * 4
    assert {alert["id"] for alert in rig.read("alerts") if alert["reason"] == "reset"} == open_ids


def test_a_damaged_snapshot_stops_the_monitor_and_is_only_dropped_on_order(rig):
    good = dict(rig.raw("state"))[b"kk1"]
    rig.writer.write([(f"{rig.name}.state", 0, b"kk1", good[:-9] + b"bit rot" + good[-2:])])
    before = rig.raw("state")
    assert "key 'k1' is damaged" in rig.refusal()
    assert rig.raw("state") == before

    reset(rig, "damaged")
    assert sorted(statuses_of_new_records(rig)) == ["scored", "scored", "scored", "warming"]


def test_a_sound_snapshot_that_does_not_fit_the_detector_can_be_dropped_too(rig):
    state = dict(rig.raw("state"))
    snapshot = unseal_key(state[b"kk1"], "k1", unseal_partition(state[b"p"], 0).shape)
    snapshot.detector.arrays = Arrays.of(
        {name: np.zeros((7, 7, 7)) for name in snapshot.detector.arrays.read()}
    )
    rig.writer.write([(f"{rig.name}.state", 0, b"kk1", seal(snapshot))])
    assert "ctl reset damaged" in rig.refusal()

    reset(rig, "damaged")
    assert sorted(statuses_of_new_records(rig)) == ["scored", "scored", "scored", "warming"]


def test_a_newer_snapshot_is_never_overwritten_even_on_order(rig):
    body = b"\x03 from a later release"
    rig.writer.write([(f"{rig.name}.state", 0, b"kk1", b"OMS" + struct.pack("<I", zlib.crc32(body)) + body)])
    before = rig.raw("state")
    assert "has format 3" in rig.refusal()
    reset(rig, "models")
    assert "Upgrade outlier-monitor" in rig.refusal()
    assert rig.raw("state") == before


def test_a_state_topic_that_would_lose_or_refuse_models_is_named_at_the_start(make_rig):
    rig = make_rig()
    rig.create(f"{rig.name}.state", cleanup_policy="delete")
    assert "Set it to compact" in rig.refusal()

    rig = make_rig(records={"features": [f"f{number}" for number in range(256)]})
    rig.create(f"{rig.name}.state", cleanup_policy="compact")
    assert "Raise its max.message.bytes" in rig.refusal()


def test_a_baseline_from_history_starts_the_monitor_warm(make_rig, tmp_path):
    rig = make_rig(2)
    history, live = readings(KEYS, 80), readings(KEYS, 5, first=80)
    rig.score(history, "--state", tmp_path / "baseline")
    rig.configure(state={"baseline": str(tmp_path / "baseline")})
    rig.send(live)
    rig.catch_up()
    distances = {(row["key"], row["time"]): row["distance"] for row in rig.read("scores")}
    assert distances == {
        (row["key"], row["time"]): row["distance"] for row in rig.score(history + live)[320:]
    }
