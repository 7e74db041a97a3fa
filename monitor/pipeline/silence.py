"""Notice a key that stops reporting, judged against its own rhythm.

A key's rhythm is its second-longest recent gap, so one outage teaches nothing and a nightly pause does.
Silence is measured up to the topic's latest activity, never up to the present: when the whole topic stops,
time stands still for its keys and one alert speaks for all. The caller supplies the clock, and judges only
up to a moment that it has read everything before.
"""

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.entries import RECENT
from monitor.core.slots import Slots, with_room
from monitor.core.types import SECOND, Alert, Batch, Codes, Longs, Severity, incident_id
from monitor.jit.compiled import entry
from monitor.pipeline.registry import KeySettings

WHOLE_TOPIC = "*"

# The columns of a heartbeat. All but the last are stored, under the names below.
_RECORDS, _HEARD_AT, _STAMP, _LONGEST, _RHYTHM, _PARTITION, _POSITION, _EXCUSED_AT = range(8)
_COLUMNS = 8
_STORED = "records", "heard_at", "stamp", "longest", "rhythm", "partition", "position"

MISSED_BEATS = 5
_DECAY = 20
"""A remembered gap shrinks by one second for every so many that pass."""
_LONGEST_GAP = 7 * 86400 * SECOND


@entry
def _hear(
    heartbeats: Longs,
    slot_of_row: Codes,
    stamps: Longs,
    partitions: Codes,
    positions: Longs,
    now: int,
    since: int,
) -> None:
    """Note records that were read at `now`, by a reader that has been listening `since`."""
    for row in range(len(slot_of_row)):
        slot = slot_of_row[row]
        if slot < 0:
            continue
        # Timestamps show the gaps inside a backlog; our clock shows those between a gateway's uploads.
        stamp = max(heartbeats[slot, _STAMP], min(stamps[row], now))
        if heartbeats[slot, _RECORDS]:
            waited = now - max(heartbeats[slot, _HEARD_AT], since)
            gap = min(max(stamp - heartbeats[slot, _STAMP], waited), _LONGEST_GAP)
            longest = heartbeats[slot, _LONGEST] - gap // _DECAY
            heartbeats[slot, _RHYTHM] = max(heartbeats[slot, _RHYTHM] - gap // _DECAY, min(gap, longest), 0)
            heartbeats[slot, _LONGEST] = max(gap, longest)
        heartbeats[slot, _RECORDS] += 1
        heartbeats[slot, _HEARD_AT], heartbeats[slot, _STAMP], heartbeats[slot, _EXCUSED_AT] = now, stamp, 0
        heartbeats[slot, _PARTITION], heartbeats[slot, _POSITION] = partitions[row], positions[row]


class Heartbeats:
    """When each key was last heard, how often it usually is, and the alerts of those that are overdue."""

    _severity: Severity = "warning"
    _reason = "silent"
    _records_to_judge = 10

    def __init__(self, settings: KeySettings, monitor: str, slots: Slots) -> None:
        self.alerts: dict[str, Alert] = {}
        self._settings, self._monitor, self._slots = settings, monitor, slots
        self._heartbeats: Longs = np.zeros((1, _COLUMNS), np.int64)
        self._listening_since = 0

    def hear(self, batch: Batch, slots: Codes, now: int) -> list[Alert]:
        """Take every row that names a known key as a sign of life. Return the alerts that this resolves."""
        slot_of_row = np.append(slots, np.int32(-1))[batch.key]
        self.hear_rows(slot_of_row, batch.arrived, batch.partition, batch.position, now)
        if not self.alerts or self.alerts.keys().isdisjoint(batch.keys):
            return []
        heard = [batch.keys[code] for code in np.unique(batch.key[slot_of_row >= 0]).tolist()]
        return [alert for key in heard for alert in self.resolve(key, now, "recovered")]

    def stop_listening(self) -> None:
        """Do not take the time until the next record for a gap in a key's records."""
        self._listening_since = 0

    def excuse(self, outage: int, now: int) -> None:
        """Let keys start afresh after the topic's silence. Once only, or a dead key could hide for good."""
        heartbeats = self._in_use()
        unheard = (heartbeats[:, _HEARD_AT] < now) & (heartbeats[:, _EXCUSED_AT] == 0)
        heartbeats[unheard & (2 * outage > self._limits()), _EXCUSED_AT] = now

    def pause(self, keys: Set[str], until: int) -> None:
        """Count the silence of these keys only from a time on."""
        heartbeats, slots = self._in_use(), self._slots.find(list(keys))
        slots = slots[heartbeats[slots, _HEARD_AT] < until]
        heartbeats[slots, _EXCUSED_AT] = np.maximum(heartbeats[slots, _EXCUSED_AT], until)

    def set_aside_the_gone(self, first_start: int, last_times: Longs) -> list[str]:
        """Do not judge the keys that were long overdue at the monitor's first start, until they report again.

        A history may have been copied into the topic, so each key's last record time counts too, by slot.
        """
        heartbeats = self._in_use()
        stamps, is_judged = heartbeats[:, _STAMP], heartbeats[:, _RECORDS] >= self._records_to_judge
        last = np.where(last_times > 0, np.minimum(stamps, last_times), stamps)
        gone = is_judged & (stamps < first_start) & (first_start - last > np.maximum(self._limits(), RECENT))
        heartbeats[gone, _RECORDS] = self._records_to_judge - 1
        return self._keys(gone)

    def judge(self, now: int) -> list[Alert]:
        """Return an alert for each key that has become overdue."""
        if not self._settings.silence:
            return [alert for key in list(self.alerts) for alert in self.resolve(key, now, "disabled")]
        overdue = (self._quiet_for(now) > self._limits()) & (
            self._in_use()[:, _RECORDS] >= self._records_to_judge
        )
        fired = []
        for key in self._keys(overdue):
            if key not in self.alerts:
                self.alerts[key] = self._alert(key)
                fired.append(self.alerts[key])
        return fired

    def idle(self, now: int, seconds: float, fewer_than: int = 2**62) -> list[str]:
        """Return the keys that have been quiet for so long, of those with fewer than so many records."""
        records = self._in_use()[:, _RECORDS]
        return self._keys((self._quiet_for(now) > seconds * SECOND) & (records > 0) & (records < fewer_than))

    def forget(self, key: str, now: int, reason: str) -> list[Alert]:
        self._in_use()[self._slots.of[key]] = 0
        return self.resolve(key, now, reason)

    def dump(self, key: str) -> dict[str, int]:
        columns = self._in_use()[self._slots.of[key]].tolist()
        return dict(zip(_STORED, columns, strict=False), is_silent=int(key in self.alerts))

    def load(self, key: str, dump: Mapping[str, int]) -> None:
        self._in_use()[self._slots.of[key], : len(_STORED)] = [dump.get(name, 0) for name in _STORED]
        if dump.get("is_silent"):
            self.alerts[key] = self._alert(key)

    def hear_rows(self, slots: Codes, stamps: Longs, partitions: Codes, positions: Longs, now: int) -> None:
        self._listening_since = self._listening_since or now
        _hear(self._in_use(), slots, stamps, partitions, positions, now, self._listening_since)

    def _in_use(self) -> Longs:
        self._heartbeats = with_room(self._heartbeats, len(self._slots.keys))
        return self._heartbeats[: len(self._slots.keys)]

    def limits_and_records(self, slots: Codes | Longs | slice) -> tuple[Longs, Longs]:
        """Return how long each key may be quiet, and how many records that rests on."""
        heartbeats, least = self._in_use(), int(self._settings.silence_after * SECOND)
        return np.maximum(least, MISSED_BEATS * heartbeats[slots, _RHYTHM]), heartbeats[slots, _RECORDS]

    def _limits(self) -> Longs:
        return self.limits_and_records(slice(None))[0]

    def _quiet_for(self, now: int) -> Longs:
        heartbeats = self._in_use()
        return now - np.maximum(heartbeats[:, _HEARD_AT], heartbeats[:, _EXCUSED_AT])

    def _keys(self, chosen: NDArray[Any]) -> list[str]:
        return [self._slots.keys[slot] for slot in np.flatnonzero(chosen).tolist()]

    def _alert(self, key: str) -> Alert:
        heartbeat = self._heartbeats[self._slots.of[key]].tolist()
        name = incident_id(self._monitor, key, "silence", "", heartbeat[_PARTITION], heartbeat[_POSITION])
        alert = Alert(
            name, self._monitor, key, "silence", "firing", self._severity, self._reason, heartbeat[_HEARD_AT]
        )
        is_record = heartbeat[_PARTITION] >= 0
        return (
            replace(alert, partition=heartbeat[_PARTITION], offset=heartbeat[_POSITION])
            if is_record
            else alert
        )

    def resolve(self, key: str, now: int, reason: str) -> list[Alert]:
        alert = self.alerts.pop(key, None)
        return [replace(alert, status="resolved", reason=reason, ended_at=now)] if alert else []


class TopicHeartbeat(Heartbeats):
    """The whole topic as one key, which is heard whenever the topic has grown."""

    _severity = "critical"
    _reason = "topic_silent"
    _records_to_judge = 4

    def __init__(self, settings: KeySettings, monitor: str) -> None:
        super().__init__(settings, monitor, Slots())
        self._slots.add(WHOLE_TOPIC)

    @property
    def active_at(self) -> int:
        return int(self._heartbeats[0, _HEARD_AT])

    def note_size(self, size: int, now: int) -> list[Alert]:
        """Take the sum of the partitions' end offsets. Return the alert that this resolves, if any."""
        if size == self._heartbeats[0, _POSITION]:
            return []
        self.hear_rows(
            np.zeros(1, np.int32), np.zeros(1, np.int64), np.full(1, -1, np.int32), np.array([size]), now
        )
        return self.resolve(WHOLE_TOPIC, now, "recovered")
