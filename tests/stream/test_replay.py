"""Most commits leave most snapshots behind, and a restore makes up for it from the input."""

from contextlib import contextmanager

import pytest
from kafka import TopicPartition

from monitor.state.snapshot import unseal_partition
from monitor.stream.runtime import schedule
from monitor.stream.runtime.schedule import SnapshotSchedule, Workload
from monitor.stream.runtime.session import Session
from tests.stream.test_restore import reset
from tests.support.rig import by_key, readings

KEYS = [f"pump-{number}" for number in range(6)]


@pytest.fixture
def crashing(monkeypatch):
    @contextmanager
    def crashing(rig):
        """Run a monitor that ends without its last commit."""
        with monkeypatch.context() as patch:
            patch.setattr(Session, "finish", lambda _: None)
            with rig.running() as status:
                yield status
                rig.wait(lambda: status.vitals.commits and rig.is_caught_up())

    return crashing


def written(rig):
    return [key for key, _ in rig.raw("state") if key != b"p"]


def replay_from(rig):
    return unseal_partition(dict(rig.raw("state"))[b"p"], 0).replay_from


def behind(make_rig, crashing, **sections):
    """A monitor that crashed with each key's snapshot 100 records behind."""
    rig = make_rig(**sections)
    rig.records = readings(KEYS, 300, faults=range(250, 260))
    rig.send(rig.records[:600])
    rig.catch_up()
    with crashing(rig):
        rig.send(rig.records[600:1200])
    return rig


def test_an_alert_writes_its_own_key_alone_and_a_crash_changes_no_score(make_rig, crashing, client):
    rig = make_rig(kafka={"client": client}, detector={"false_alarm_rate": 1e-9})
    records = readings(KEYS, 300)
    for record in records[900:960:6]:
        record["b"] += 300
    rig.send(records[:600])
    rig.catch_up()
    before = len(written(rig))
    for part in (records[600:930], records[930:1200]):
        with crashing(rig):
            rig.send(part)
    assert set(written(rig)[before:]) == {b"kpump-0"}
    assert replay_from(rig) == 600

    rig.send(records[1200:])
    tally = rig.catch_up().vitals.tally
    assert tally.records.sum() == 600
    assert replay_from(rig) is None
    assert by_key(rig.read("scores")) == by_key(rig.score(records))
    stories = [(alert["id"], alert["status"]) for alert in rig.read("alerts")]
    assert len(set(stories)) == len(stories) > 0


def test_an_edit_after_a_crash_applies_from_the_committed_offset(make_rig, crashing, tmp_path):
    rig = behind(make_rig, crashing)
    expected = rig.score(rig.records[:1200], "--state", tmp_path / "state")
    rig.configure(records={"valid": {"a": {"max": 0.5}}}, detector={"sensitivity": 3})
    expected += rig.score(rig.records[1200:], "--state", tmp_path / "state")
    rig.send(rig.records[1200:])
    rig.catch_up()
    assert by_key(rig.read("scores")) == by_key(expected)


def test_a_moved_offset_after_a_crash_loses_no_learning_and_skips_no_replay(make_rig, crashing):
    rig = behind(make_rig, crashing)
    rig.move_offset(600)
    reset(rig, "offsets")
    with crashing(rig):
        rig.wait(lambda: len(rig.raw("scores")) == 1800)
    rig.send(rig.records[1200:])
    rig.catch_up()
    assert by_key(rig.read("scores")) == by_key(rig.score(rig.records[:1200] + rig.records[600:]))


def test_a_replay_that_retention_has_cut_is_counted_and_logged(make_rig, crashing, caplog):
    rig = behind(make_rig, crashing)
    with rig.operator() as admin:
        admin.delete_records({TopicPartition(rig.topic, 0): 660})
    assert rig.catch_up().vitals.records_lost == 60
    assert "offsets 600 to 659 are gone" in caplog.text


def test_a_compacted_input_is_never_replayed(make_rig, crashing):
    rig = make_rig(kafka={"topic": None})
    rig.topic += "-compacted"
    rig.configure(kafka={"topic": rig.topic})
    rig.create(rig.topic, cleanup_policy="compact")
    for first in (0, 100):
        with crashing(rig):
            rig.send(readings(KEYS, 100, first=first))
    assert replay_from(rig) is None


def test_an_export_has_the_latest_models_or_says_that_it_has_not(make_rig, crashing, tmp_path):
    rig = behind(make_rig, crashing)
    stale = rig.command("ctl", "export", tmp_path / "stale", "-c", rig.config, "--timeout", 1)
    assert "partitions [0] lack" in stale.stdout
    with rig.running():
        assert "lack" not in rig.command("ctl", "export", tmp_path / "fresh", "-c", rig.config).stdout
    ours = rig.score(rig.records[1200:], "--state", tmp_path / "fresh")
    assert by_key(ours) == by_key(rig.score(rig.records)[1200:])


def test_keys_take_turns_so_that_none_falls_behind_by_more_than_the_replay_allows():
    workload, keys = Workload(), {f"k{number}" for number in range(1000)}
    turns = SnapshotSchedule(workload, keys, longest_age=1e9, snapshot_size=100)
    counts = []
    for offset in range(300):
        turns.note_records(keys, offset)
        workload.seconds += schedule.REPLAY_CPU_SECONDS / 100
        counts.append(len(turns.take()[0]))
        assert offset - turns.replay_from <= 100
    assert max(counts) <= 11
