"""Notice a key whose records arrive while none of them is scored.

Its payloads may be garbage, its time unreadable or stuck, or its sensors renamed. Records that give no row
are normal for many keys, as with `assemble`, `sample` or `where`, so a key is judged against the rhythm of
its own scored rows. A row that `running` skips counts as scored: the monitor knows what the machine is doing.
"""

from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from monitor.core.slots import Slots, with_room
from monitor.core.types import SECOND, UNSCORED, Alert, Batch, Codes, Longs, Result, Status, incident_id
from monitor.pipeline.registry import KeySettings
from monitor.pipeline.silence import MISSED_BEATS, Heartbeats
from monitor.records.settings import RecordsSettings

# A key's latest run of records with no scored row: when it was first and last heard, the status of its last
# record, and where it began.
_FIRST_AT, _LAST_AT, _CAUSE, _PARTITION, _POSITION = range(5)
_STORED = ("first_at", "last_at", "cause", "partition", "position")
_ROWS_FOR_A_RHYTHM = 10
_PATIENCE_WITHOUT_A_RHYTHM = 10
"""Times the least limit."""


class UnscoredKeys:
    def __init__(self, settings: KeySettings, records: RecordsSettings, monitor: str, slots: Slots) -> None:
        self.alerts: dict[str, Alert] = {}
        self.rhythms = Heartbeats(settings, monitor, slots)
        self._is_on, self._monitor, self._slots = settings.silence, monitor, slots
        self._runs: Longs = np.zeros((1, len(_STORED)), np.int64)
        assemble, sample = records.assemble, records.sample
        wait = (assemble.window + assemble.lateness) * SECOND if assemble else 0
        self._least = int(
            MISSED_BEATS * min(max(wait, sample.amount if sample and sample.timed else 0), 2**56)
        )
        self._least_without_a_rhythm = int(
            _PATIENCE_WITHOUT_A_RHYTHM * min(settings.silence_after * SECOND, 2**56)
        )
        self._is_scored = np.zeros(len(Status), bool)
        self._is_scored[[Status.SCORED, Status.WARMING, Status.STOPPED, Status.SETTLING]] = True
        self._is_scored[Status.MAINTENANCE] = True
        self._is_scored[Status.SAMPLED_OUT] = not (sample and sample.timed)

    def hear(self, batch: Batch, slots: Codes, now: int) -> None:
        """Take the records, before they are processed."""
        first, last = np.zeros((2, len(slots) + 1), np.int64) - 1
        rows = np.arange(len(batch))
        last[batch.key], first[batch.key[::-1]] = rows, rows[::-1]
        codes = np.flatnonzero((last[:-1] >= 0) & (slots >= 0))
        runs, heard, first = self._in_use(), slots[codes], first[codes]
        # A run ends with a pause, so that neither silence nor our own downtime counts towards it.
        is_new = now - runs[heard, _LAST_AT] > self._limits(heard)
        if self.alerts:
            is_new &= ~np.isin(heard, self._slots.find(list(self.alerts)))
        begun, first = heard[is_new], first[is_new]
        runs[begun, _FIRST_AT], runs[begun, _PARTITION] = now, batch.partition[first]
        runs[begun, _POSITION] = batch.position[first]
        runs[heard, _LAST_AT], runs[heard, _CAUSE] = now, batch.status[last[codes]]

    def note(self, result: Result, now: int, but: Sequence[str] = ()) -> list[Alert]:
        """Take what became of the records, `but` for some keys. Return the alerts that this resolves."""
        batch, status = result.batch, result.scores.status
        slots = np.append(self._slots.find(batch.keys), np.int32(-1))
        if but:
            slots[np.isin(slots, self._slots.find(list(but)))] = -1
        slot_of_row, runs, is_scored = slots[batch.key], self._in_use(), self._is_scored[status]
        failed = ~is_scored & (slot_of_row >= 0)
        runs[slot_of_row[failed], _CAUSE] = status[failed]
        slot_of_row[~is_scored] = -1
        self.rhythms.hear_rows(slot_of_row, batch.arrived, batch.partition, batch.position, now)
        runs[slot_of_row[slot_of_row >= 0], _FIRST_AT : _LAST_AT + 1] = 0
        mended = [key for key in self.alerts.keys() & batch.keys if not runs[self._slots.of[key], _LAST_AT]]
        return [alert for key in sorted(mended) for alert in self.resolve(key, now, "recovered")]

    def pause(self, keys: Set[str]) -> None:
        """Do not hold the records so far against these keys."""
        self._in_use()[self._slots.find(list(keys))] = 0

    def overdue(self) -> list[str]:
        """Return the keys that `judge` is about to report."""
        runs = self._in_use()
        slots = np.flatnonzero(runs[:, _LAST_AT] > runs[:, _FIRST_AT])
        slots = slots[runs[slots, _LAST_AT] - runs[slots, _FIRST_AT] > self._limits(slots)]
        return [key for slot in slots.tolist() if (key := self._slots.keys[slot]) not in self.alerts]

    def judge(self, now: int) -> list[Alert]:
        if not self._is_on:
            return [alert for key in list(self.alerts) for alert in self.resolve(key, now, "disabled")]
        fired = {
            key: self._alert(key, int(self._runs[self._slots.of[key], _CAUSE])) for key in self.overdue()
        }
        self.alerts |= fired
        return list(fired.values())

    def forget(self, key: str, now: int, reason: str) -> list[Alert]:
        self._in_use()[self._slots.of[key]] = 0
        self.rhythms.forget(key, now, reason)
        return self.resolve(key, now, reason)

    def dump(self, key: str) -> dict[str, int]:
        run = dict(zip(_STORED, self._in_use()[self._slots.of[key]].tolist(), strict=True))
        if alert := self.alerts.get(key):
            run["alert"] = _REASONS.index(alert.reason)
        return self.rhythms.dump(key) | {f"run_{name}": it for name, it in run.items() if run["last_at"]}

    def load(self, key: str, stored: dict[str, int]) -> None:
        self.rhythms.load(key, stored)
        self._in_use()[self._slots.of[key]] = [stored.get(f"run_{name}", 0) for name in _STORED]
        if "run_alert" in stored:
            self.alerts[key] = self._alert(key, stored["run_alert"])

    def _in_use(self) -> Longs:
        self._runs = with_room(self._runs, len(self._slots.keys))
        return self._runs[: len(self._slots.keys)]

    def _limits(self, slots: Codes | Longs) -> Longs:
        limits, rows = self.rhythms.limits_and_records(slots)
        limits = np.maximum(limits, self._least)
        return np.where(rows < _ROWS_FOR_A_RHYTHM, np.maximum(limits, self._least_without_a_rhythm), limits)

    def _alert(self, key: str, cause: int) -> Alert:
        began_at, _, _, partition, offset = self._runs[self._slots.of[key]].tolist()
        name = incident_id(self._monitor, key, "silence", "unscored", partition, offset)
        return Alert(
            name, self._monitor, key, "silence", "firing", "warning", _REASONS[cause], began_at,
            partition=partition, offset=offset,
        )  # fmt: skip

    def resolve(self, key: str, now: int, reason: str) -> list[Alert]:
        alert = self.alerts.pop(key, None)
        return [replace(alert, status="resolved", reason=reason, ended_at=now)] if alert else []


_REASONS = [UNSCORED + (status.label if status else "frozen_time") for status in Status]
"""A record that is fit to score and gives no row has joined a window that never ends."""
