"""What a pipeline logs, and the evidence in it."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.core.entries import decode_entry, encode_entry
from monitor.core.types import SECOND
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.journal import Circumstances
from monitor.pipeline.pipeline import Pipeline
from monitor.records.settings import RecordsSettings
from monitor.simulate import FEATURES, START, Fault, Fleet
from monitor.state.snapshot import seal, unseal_key

NOW = START + 86400 * SECOND
FAULTS = [Fault(0, "blockage", 700, 1400), Fault(1, "frozen_sensor", 800, 1500), Fault(1, "leak", 900, 1000)]


class Worker:
    """Plays a task's part."""

    def __init__(self, features=FEATURES):
        self.features, self.now, self.muted_until, self.history_until = features, NOW, 0, 0
        self.pipeline = self._new_pipeline()

    def _new_pipeline(self):
        records = RecordsSettings(features=self.features)
        return Pipeline("pumps", records, DetectorSettings(warmup=400), keeps_log=True)

    @property
    def given(self):
        until = self.muted_until if self.muted_until > self.now else None
        return Circumstances(self.now, lambda it: replace(it, muted_until=until), NOW, self.history_until)

    def feed(self, batch, age=0):
        batch = batch.take(np.arange(len(batch)))
        batch.arrived[:] = self.now - age * SECOND
        return self.pipeline.journal.write(self.pipeline.process(batch).scores.alerts, self.given)

    def review(self, is_caught_up=True):
        mutes = dict.fromkeys(self.pipeline.keys if self.muted_until else (), self.muted_until)
        return self.pipeline.journal.review(mutes, self.given, is_caught_up)

    def restart(self):
        old, self.pipeline = self.pipeline, self._new_pipeline()
        for key in old.keys:
            self.pipeline.restore(key, unseal_key(seal(old.snapshot(key)), key, old.shape))
        assert self.pipeline.journal.reconcile(self.pipeline.open_incidents(), self.given) == ([], [])


@pytest.fixture(scope="module")
def fleet():
    return Fleet(2, faults=FAULTS).take(2200)


@pytest.fixture
def story():
    """A worker with one warm pump, and its records for the start of a fault and for the rest."""
    batch, worker = Fleet(1, faults=[Fault(0, "blockage", 700, 760)]).take(1400), Worker()
    assert worker.feed(batch.take(slice(700))) == []
    return worker, batch.take(slice(700, 750)), batch.take(slice(750, None))


def told(entries):
    return [(entry.change, entry.alert.severity) for entry in entries if entry.notify]


def test_entries_depend_neither_on_batches_nor_on_restarts(fleet):
    whole, worker, pieces = Worker().feed(fleet), Worker(), []
    cuts = np.random.default_rng(0).integers(0, len(fleet), 120)
    for rows in np.split(np.arange(len(fleet)), np.unique(cuts)):
        pieces += worker.feed(fleet.take(rows))
        worker.restart()
    assert list(map(encode_entry, pieces)) == list(map(encode_entry, whole))
    assert {(entry.alert.kind, entry.change) for entry in whole} >= {
        (kind, change) for kind in ("process", "sensor") for change in ("opened", "resolved")
    }
    assert decode_entry(encode_entry(whole[-1])) == whole[-1]


def test_evidence_is_true_records_from_before_the_onset_to_the_end(fleet):
    ended = [entry for entry in Worker().feed(fleet) if not entry.is_open]
    assert len(ended) >= 3
    for entry in ended:
        alert, evidence = entry.alert, entry.evidence
        times = np.array(evidence.time_ms) * 1_000_000
        assert (np.diff(times) > 0).all() and len(times) <= 88
        assert (times[evidence.onset], times[-1]) == (alert.started_at, alert.ended_at)
        assert times[0] <= alert.started_at - 192 * SECOND
        assert np.diff(times[evidence.onset :]).max() <= max(SECOND, (alert.ended_at - alert.started_at) / 16)
        assert evidence.sensors[0].name == alert.features[0].name
        own = fleet.take(fleet.key == fleet.keys.index(alert.key))
        for sensor in evidence.sensors:
            true = own.values[np.searchsorted(own.time, times), FEATURES.index(sensor.name)]
            assert sensor.value == pytest.approx(true.tolist(), rel=1e-6)
        assert len(encode_entry(entry)) < 16_000


def test_a_healthy_key_stores_little_for_its_evidence():
    worker = Worker()
    worker.feed(Fleet(1, faults=()).take(600))
    snapshot = worker.pipeline.snapshot("pump-01")
    with_evidence, snapshot.incidents = len(seal(snapshot)), None
    assert with_evidence - len(seal(snapshot)) < 600 + 128 * len(FEATURES)


def test_a_mute_holds_an_incident_back_and_its_end_notifies_once(story):
    worker, fault, rest = story
    worker.muted_until = NOW + 100 * SECOND
    assert told(worker.feed(fault)) == worker.review() == []
    worker.now += 100 * SECOND
    assert told(worker.review()) == [("unmuted", "critical")]
    worker.restart()
    assert worker.review() == []
    worker.muted_until = worker.now + 100 * SECOND
    assert [(entry.change, entry.notify) for entry in worker.review()] == [("muted", False)]
    assert told(worker.feed(rest)) == [("resolved", "critical")]


def test_an_incident_within_a_mute_never_notifies_even_if_its_end_is_read_late(story):
    worker, fault, rest = story
    worker.muted_until = NOW + 100 * SECOND
    worker.feed(fault)
    worker.now += 200 * SECOND
    assert worker.review(is_caught_up=False) == told(worker.feed(rest, age=150)) == []


@pytest.mark.parametrize("ends_in_history", [True, False])
def test_a_first_start_notifies_only_what_is_open_when_it_has_caught_up(story, ends_in_history):
    worker, fault, rest = story
    worker.history_until = NOW
    assert told(worker.feed(fault, age=1)) == worker.review() == []
    if ends_in_history:
        assert told(worker.feed(rest, age=1)) == []
    worker.restart()
    worker.history_until = 0
    assert told(worker.review()) == ([] if ends_in_history else [("caught_up", "critical")])


def test_an_old_backlog_is_held_until_it_is_known_whether_it_ended(story):
    worker, fault, rest = story
    assert told(worker.feed(fault, age=7200)) == worker.review(is_caught_up=False) == []
    ended = worker.feed(rest, age=3600)[-1]
    assert (ended.notify, ended.notified_before) == (True, None)
    assert ended.due_at == ended.alert.ended_at


def test_an_open_incident_is_brought_up_to_date_ever_less_often(story):
    worker, fault, _ = story
    worker.feed(fault.take(slice(20)))
    seconds, latest = [], NOW
    for row in range(20, 50):
        worker.now += 10 * SECOND
        if worker.feed(fault.take(slice(row, row + 1))):
            latest = worker.now
        for entry in worker.pipeline.journal.update(worker.pipeline.as_it_stands, worker.given):
            assert (entry.notify, entry.evidence.time_ms[-1]) == (False, fault.time[row] // 1_000_000)
            assert 0 <= worker.now - latest - max(30 * SECOND, (latest - NOW) // 2) < 10 * SECOND
            seconds.append((worker.now - latest) // SECOND)
            latest = worker.now
    assert seconds[0] == 30 < seconds[-1]


def test_an_alert_is_logged_once_even_if_it_is_passed_after_its_event(story):
    worker, fault, _ = story
    alerts, journal = worker.pipeline.process(fault).scores.alerts, worker.pipeline.journal
    assert journal.write([], worker.given)[0].change == "opened"
    assert journal.write(alerts, worker.given) == []


def test_a_forgotten_keys_incident_resolves_with_its_evidence(story):
    worker, fault, _ = story
    worker.feed(fault)
    alerts = worker.pipeline.forget("pump-01", NOW, "forgotten")
    (entry,) = worker.pipeline.journal.write(alerts, worker.given)
    assert (entry.change, entry.notify) == ("resolved", True)
    assert entry.evidence.time_ms[-1] == fault.time[-1] // 1_000_000
