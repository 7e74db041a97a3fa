"""Decoded records in, scores and alerts out. `run`, `score`, `demo` and `backtest` all go through here.

A key's state is spread over the parts that work on it, as rows of their arrays. Only this class reaches them,
so a key is admitted, stored, restored and forgotten whole.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, KeysView, Mapping
from dataclasses import replace
from itertools import islice

import msgspec

from monitor.core.entries import Entry, Judgement
from monitor.core.errors import DamagedError, MonitorError
from monitor.core.types import NO_TIME, Alert, Batch, Labels, Result, Verdict
from monitor.core.views import KeyDetail, Overview, Sample
from monitor.detect.engine import Engine
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.budget import MemoryBudget
from monitor.pipeline.costs import KeyCosts
from monitor.pipeline.edits import fitted
from monitor.pipeline.evidence import latest_records
from monitor.pipeline.groups import Membership, Memberships
from monitor.pipeline.journal import Journal
from monitor.pipeline.labels import KeyLabels
from monitor.pipeline.maintenance import KEPT_FOR, MOST_WINDOWS, Maintenance, Window
from monitor.pipeline.registry import ESTABLISHED_RECORDS, KeyRegistry, KeySettings
from monitor.pipeline.results import joined_results
from monitor.pipeline.shape import most_modes, shape_of
from monitor.pipeline.silence import Heartbeats
from monitor.pipeline.traces import LEAD_IN
from monitor.pipeline.unscored import UnscoredKeys
from monitor.records.rows import RowBuilder
from monitor.records.settings import RecordsSettings
from monitor.state.detector import DetectorState
from monitor.state.incidents import StoredVerdict
from monitor.state.schema import Controls, KeySnapshot

_DEFAULT_KEYS = KeySettings()
_TRANSIENT_SECONDS = 60
_ROOM_FOR_ROWS = 512 << 10
_ROOM_FOR_AN_INCIDENT = 6 << 10
"""Each sensor may have one open."""
_MOST_VERDICTS = 256


class Pipeline:
    """Everything known about the keys of one partition or file. It is a `views.View`."""

    def __init__(
        self,
        name: str,
        records: RecordsSettings,
        detector: DetectorSettings,
        keys: KeySettings = _DEFAULT_KEYS,
        baseline: Mapping[str, DetectorState] | None = None,
        keeps_log: bool = False,
        budget: MemoryBudget | None = None,
        explain: bool = False,
    ) -> None:
        """A key that appears for the first time starts from its model in `baseline`.

        With `explain`, or for the log, every scored row gets its expected values.
        """
        self.name, self.records, self.detector = name, records, detector
        self.shape = shape_of(records, detector.method)
        self._rows = RowBuilder(records)
        self.features = self._rows.features
        self._engine = Engine(detector, self.features, name, explain or keeps_log)
        bytes_per_key = self._rows.bytes_per_key + keeps_log * 8 * LEAD_IN * (len(self.features) + 3)
        self._registry = KeyRegistry(keys, budget, KeyCosts(self._engine, records, bytes_per_key))
        self._heartbeats = Heartbeats(keys, name, self._registry.slots)
        self._unscored = UnscoredKeys(keys, records, name, self._registry.slots)
        self._controls: defaultdict[str, Controls] = defaultdict(Controls)
        self._labels, self.label_names = KeyLabels(records.labels), tuple(records.labels)
        self._memberships, self._membership_of = Memberships(records, detector), dict[str, Membership]()
        self._in_doubt: set[str] = set()
        """Keys whose groups are a guess from their stored models, until their next record."""
        self._maintenance = Maintenance()
        self.journal, self._keeps_log = Journal(self.features, self._registry.slots), keeps_log
        self._baseline = baseline or {}
        self._topic_alerts: list[Alert] = []
        self._expire_after = keys.expire_after

    # Records

    def process(self, batch: Batch, now: int | None = None) -> Result:
        """Score a batch. A live source gives `now`, the time at which it read the records."""
        if len(stretches := list(self._labels.stretches(batch))) == 1:
            return self._process(batch, stretches[0][1], now)
        result = joined_results([self._process(batch.take(rows), labels, now) for rows, labels in stretches])
        result.batch.rejections[:0] = batch.rejections
        return result

    def _process(self, batch: Batch, new_labels: dict[str, Labels], now: int | None) -> Result:
        slots, newcomers, admitted = self._registry.admit(batch)
        for key in new_labels.keys() & self.keys:
            self._labels.change(key, new_labels[key], self._incidents_of(key))
        heard = self._in_doubt and self._in_doubt & batch.keys_to_score()
        regrouped = sorted({*new_labels, *newcomers, *heard} & self.keys) if self.records.groups else []
        ended = [alert for key in regrouped for alert in self._join_groups(key)]
        for key in newcomers:
            if key in self._baseline and (model := self._fitted_for_import(key, self._baseline[key])):
                self._engine.adopt(key, model, NO_TIME, "")
        bad_readings = 0 if batch.has_bad_reading is None else int(batch.has_bad_reading.sum())
        if now is None:
            result = self._score(self._rows.build(batch))
        else:
            back_from_silence = self._heartbeats.hear(batch, slots, now)
            self._unscored.hear(batch, slots, now)
            result = self._score(self._rows.build(batch))
            result.scores.alerts[:0] = self._labels.shown_on(
                back_from_silence + self._unscored.note(result, now)
            )
        result.scores.alerts[:0] = ended
        result.bad_readings = bad_readings
        result.admitted = admitted
        return result

    def _join_groups(self, key: str, stored: DetectorState | None = None) -> list[Alert]:
        """Give a key the settings that its labels call for. Return the alerts of sensors that it loses."""
        before, membership = self._membership(key), self._memberships.of(key, labels := self._labels.of(key))
        self._in_doubt.discard(key)
        if stored and (guess := self._memberships.best_for(key, labels, stored)) is not membership:
            membership = guess
            self._in_doubt.add(key)
        if membership is before:
            return []
        detail = self._engine.describe(key)
        model = self._model_of(key) if detail else None
        self._membership_of[key] = membership
        self._rows.assign(key, membership.groups)
        self._engine.configure(key, membership.detector)
        if not (detail and model):
            return []
        return self._labels.shown_on(self._engine.load(key, self._fitted(key, model), detail.last_time))

    def _membership(self, key: str) -> Membership:
        return self._membership_of.get(key, self._memberships.in_no_group)

    def _model_of(self, key: str) -> DetectorState:
        return msgspec.structs.replace(self._engine.dump(key), settings=self._membership(key).shape)

    def _fitted(self, key: str, model: DetectorState) -> DetectorState:
        membership = self._membership(key)
        return fitted(model, membership.shape, membership.sensors)

    def _fitted_for_import(self, key: str, model: DetectorState) -> DetectorState | None:
        """Return None if none of its sensors is of use to the key."""
        is_known = key in self.keys
        membership = self._membership(key) if is_known else self._memberships.best_for(key, {}, model)
        model = fitted(model, membership.shape, membership.sensors)
        return None if membership.sensors.isdisjoint(model.sensors) else model

    def replay(self, batch: Batch, now: int) -> list[Alert]:
        """Process records that were read before, by `now` at the latest."""
        alerts = self.process(batch, now).scores.alerts
        self._heartbeats.stop_listening()
        self._unscored.rhythms.stop_listening()
        return alerts

    def finish(self) -> Result:
        """Score all half-built rows, at the end of the input."""
        return self._score(self._rows.finish())

    def _score(self, batch: Batch) -> Result:
        self._maintenance.skip(batch)
        result = Result(batch, self._engine.process(batch))
        # The changes first, since an alert that resolves an incident lets go of its labels.
        result.scores.changes = self._labels.shown_on(result.scores.changes)
        result.scores.alerts = self._labels.shown_on(result.scores.alerts)
        if self._keeps_log:
            self.journal.follow(result)
        return result

    # The clock. `now` is a time before which all records have been read.

    def close_idle(self, now: int) -> Result:
        """Score the half-built rows that have waited long enough."""
        stalled = self._unscored.overdue()
        result = self._score(self._rows.close_idle(now, stalled))
        result.scores.alerts[:0] = self._labels.shown_on(self._unscored.note(result, now, but=stalled))
        return result

    def judge_silence(self, now: int) -> list[Alert]:
        return self._labels.shown_on(self._heartbeats.judge(now) + self._unscored.judge(now))

    def end_history(self, first_start: int) -> list[str]:
        """Take note that all from before the monitor's first start has been read. Return the keys changed."""
        return self._heartbeats.set_aside_the_gone(first_start, self.journal.last_times())

    def keep_maintenance(self, now: int) -> tuple[list[Alert], list[str]]:
        """Call before `judge_silence`. Return the alerts that this resolves, and the keys that it changes."""
        paused: set[str] = set()
        changed: list[str] = []
        for (start, end), keys in self._maintenance.begun(now):
            self._heartbeats.pause(keys, min(now, end))
            if now < end:
                paused |= keys
            elif now > end + KEPT_FOR:
                changed += keys
                for key in list(keys):
                    self._set_windows(
                        key, [it for it in self._controls[key].maintenance if it != (start, end)]
                    )
        if not paused:
            return [], changed
        self._unscored.pause(paused)
        troubled = sorted(paused.intersection(alert.key for alert in self.open_incidents()))
        return [alert for key in troubled for alert in self._resolve_for_maintenance(key, now)], changed

    def _resolve_for_maintenance(self, key: str, now: int) -> list[Alert]:
        parts = self._engine, self._heartbeats, self._unscored
        return self._labels.shown_on([it for part in parts for it in part.resolve(key, now, "maintenance")])

    def excuse_silence(self, outage: int, now: int) -> None:
        """Take note that the whole topic is back after `outage` nanoseconds."""
        self._heartbeats.excuse(outage, now)

    def expired(self, now: int) -> list[str]:
        """Return the keys to forget. When there is no room, those that came only briefly are among them."""
        idle = self._heartbeats.idle(now, self._expire_after)
        if not self._registry.has_room:
            idle += self._heartbeats.idle(now, _TRANSIENT_SECONDS, fewer_than=ESTABLISHED_RECORDS)
        details = {key: self._engine.describe(key) for key in idle}
        return [key for key, it in details.items() if not (it and (it.incidents or it.state == "pinned"))]

    def show_topic_alerts(self, alerts: list[Alert]) -> None:
        """List what is open about the whole topic among this pipeline's incidents."""
        self._topic_alerts = alerts

    # Operators. Each call returns the alerts that it resolves, or raises MonitorError and changes nothing.

    def mute(self, key: str, until: int) -> None:
        self._controls[key].muted_until = until

    def plan_maintenance(self, key: str, window: Window, now: int) -> list[Alert]:
        windows = sorted({*self.controls(key).maintenance, window})
        if sum(end > now for _, end in windows) > MOST_WINDOWS:
            raise MonitorError(f"it has {MOST_WINDOWS} windows of maintenance already")
        self._set_windows(key, windows)
        return self._resolve_for_maintenance(key, now) if window[0] <= now < window[1] else []

    def cancel_maintenance(self, key: str, now: int) -> None:
        windows = self.controls(key).maintenance
        self._set_windows(key, sorted({(start, min(end, now)) for start, end in windows if start < now}))

    def _set_windows(self, key: str, windows: list[Window]) -> None:
        self._maintenance.replace(key, self._controls[key].maintenance, windows)
        self._controls[key].maintenance = windows

    def judge(self, logged: Entry, verdict: Judgement | None, by: str, now: int) -> list[Alert]:
        """Give a verdict on an incident, of which the operator has seen an entry. None takes it back."""
        if logged.is_open and not self.journal.latest(logged.alert.id):
            raise MonitorError("the incident has just ended. Try again")
        entry = self.journal.latest(logged.alert.id) or logged
        alert = self.as_it_stands(entry.alert)
        kept = [it for it in self.controls(alert.key).verdicts if it.incident != alert.id]
        if verdict and alert.kind == "process" and len(kept) >= _MOST_VERDICTS:
            raise MonitorError(f"it has {_MOST_VERDICTS} verdicts already. Undo one first")
        self.journal.judge(replace(entry, alert=alert), verdict, by)
        if alert.kind != "process":
            return []
        if verdict:
            kept.append(StoredVerdict.on(alert, self.features, is_fault=verdict == "confirmed"))
        self._controls[alert.key].verdicts = kept
        self._engine.set_verdicts(alert.key, [Verdict(it.is_fault, it.deviations) for it in kept])
        is_to_end = verdict == "dismissed" and entry.is_open
        return self._labels.shown_on(self._engine.resolve(alert.key, now, "dismissed")) if is_to_end else []

    def pin(self, key: str, pinned: bool) -> None:
        self._require_model(key)
        self._engine.pin(key, pinned)

    def accept(self, key: str, now: int) -> list[Alert]:
        self._keep_for_undo(key)
        return self._labels.shown_on(self._engine.accept(key, now))

    def relearn(self, key: str, now: int) -> list[Alert]:
        self._keep_for_undo(key)
        return self._labels.shown_on(self._engine.relearn(key, now))

    def import_model(self, key: str, model: DetectorState, now: int) -> list[Alert]:
        if key not in self.keys and not self._registry.has_room:
            raise MonitorError("keys.max or keys.memory leaves no room for it")
        if model.method != self.detector.method:
            raise MonitorError(f"its model is for the method {model.method}")
        if not (usable := self._fitted_for_import(key, model)):
            raise MonitorError("the config watches none of its sensors as they were learned")
        before = self._model_of(key) if key in self._engine else None
        if is_new := key not in self.keys:
            self._registry.add(key, len(model.sensors))
            self._join_groups(key, model)
        try:
            alerts = self._labels.shown_on(self._engine.adopt(key, usable, now, "imported"))
        except MonitorError:
            if is_new:
                self.forget(key, now, "")
            raise
        self._controls[key].undo = before
        return alerts

    def undo(self, key: str, now: int) -> list[Alert]:
        if not (before := self.controls(key).undo):
            raise MonitorError("there is no accept, relearn or import to undo")
        alerts = self._labels.shown_on(self._engine.adopt(key, self._fitted(key, before), now, "undone"))
        self._controls[key].undo = None
        return alerts

    def forget(self, key: str, now: int, reason: str) -> list[Alert]:
        """Drop all that is known about a key."""
        alerts = self._engine.forget(key, now, reason) + self._heartbeats.forget(key, now, reason)
        alerts = self._labels.shown_on(alerts + self._unscored.forget(key, now, reason))
        self._labels.forget(key)
        self._membership_of.pop(key, None)
        self._in_doubt.discard(key)
        self._rows.forget(key)
        self.journal.forget(key)
        self._set_windows(key, [])
        self._registry.remove(key)
        self._controls.pop(key, None)
        return alerts

    def _keep_for_undo(self, key: str) -> None:
        self._require_model(key)
        self._controls[key].undo = self._model_of(key)

    def _require_model(self, key: str) -> None:
        if key not in self._engine:
            raise MonitorError("it has no model yet")

    # Snapshots

    def snapshot(self, key: str) -> KeySnapshot:
        return KeySnapshot(
            self.shape.fingerprint,
            self._model_of(key) if key in self._engine else None,
            self._rows.dump(key),
            self._heartbeats.dump(key),
            self._controls.get(key),
            *self._labels.dump(key),
            unscored=self._unscored.dump(key),
            incidents=self.journal.dump(key) if self._keeps_log else None,
            young_records=self._registry.young.get(key, 0),
        )

    def restore(self, key: str, snapshot: KeySnapshot, now: int = NO_TIME) -> list[Alert]:
        """Add a key, whole or not at all. No limit applies, so lowering one loses no model.

        Return the alerts that end because the config no longer has their sensors.
        """
        ended: list[Alert] = []
        sensors = len(snapshot.detector.sensors) if snapshot.detector else 1
        self._registry.add(key, sensors, snapshot.young_records)
        have_labels_changed = self._labels.load(key, snapshot.labels, snapshot.incident_labels)
        self._join_groups(key, snapshot.detector)
        try:
            if snapshot.detector:
                ended = self._engine.load(key, self._fitted(key, snapshot.detector), now)
            self._rows.load(key, snapshot.rows, snapshot.fingerprint == self.shape.fingerprint)
            if snapshot.incidents and self._keeps_log:
                self.journal.load(key, snapshot.incidents)
        except MonitorError as error:
            self.forget(key, NO_TIME, "")
            raise DamagedError(f"the snapshot of key {key!r} does not fit: {error}") from None
        self._heartbeats.load(key, snapshot.heartbeat)
        self._unscored.load(key, snapshot.unscored)
        if have_labels_changed:
            self._labels.fix(key, snapshot.labels, [*ended, *self._incidents_of(key)])
        if snapshot.controls:
            self._controls[key] = snapshot.controls
            self._maintenance.replace(key, [], snapshot.controls.maintenance)
        return self._labels.shown_on(ended)

    def models(self) -> dict[str, DetectorState]:
        return {key: self._model_of(key) for key in self._engine.overview().keys}

    @property
    def largest_snapshot(self) -> int:
        """The most bytes that one key can take: its models, its open incidents, and half-built rows."""
        incidents = len(self.features) * _ROOM_FOR_AN_INCIDENT
        return self._engine.largest_dump(most_modes(self.records)) + incidents + _ROOM_FOR_ROWS

    # Views

    @property
    def keys(self) -> KeysView[str]:
        return self._registry.slots.of.keys()

    def newest_keys(self, count: int) -> list[str]:
        return list(islice(reversed(self._registry.slots.of), count))

    @property
    def max_keys(self) -> int:
        return self._registry.capacity

    def controls(self, key: str) -> Controls:
        """Return what operators have said about a key, for reading."""
        return self._controls.get(key) or Controls()

    def overview(self) -> Overview:
        return self._engine.overview()

    def labels(self, key: str) -> Labels:
        return self._labels.of(key)

    def describe(self, key: str) -> KeyDetail | None:
        if not (detail := self._engine.describe(key)):
            return None
        incidents = self._labels.shown_on([*detail.incidents, *self._silences_of(key)])
        return replace(detail, incidents=tuple(incidents), labels=self._labels.of(key))

    def latest_records(self, key: str) -> Sample:
        return latest_records(self.journal.dump(key))

    def _incidents_of(self, key: str) -> Iterator[Alert]:
        yield from detail.incidents if (detail := self._engine.describe(key)) else ()
        yield from self._silences_of(key)

    def _silences_of(self, key: str) -> list[Alert]:
        return [part.alerts[key] for part in (self._heartbeats, self._unscored) if key in part.alerts]

    def as_it_stands(self, alert: Alert) -> Alert:
        """Return an open process incident with its worst reading so far, and any other as it is."""
        detail = self.describe(alert.key) if alert.kind == "process" else None
        return next((it for it in detail.incidents if it.id == alert.id), alert) if detail else alert

    def open_incidents(self) -> list[Alert]:
        silences = [*self._heartbeats.alerts.values(), *self._unscored.alerts.values()]
        return self._labels.shown_on([*self._engine.open_incidents(), *silences, *self._topic_alerts])

    def mutes(self) -> Mapping[str, int]:
        now = time.time_ns()
        return {key: until for key, it in self._controls.items() if (until := it.quiet_until(now))}
