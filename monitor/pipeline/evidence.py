"""Follow scored batches, and give each change of an incident its evidence as it stood at that record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.angles import as_modelled
from monitor.core.entries import Evidence, SensorEvidence
from monitor.core.errors import DamagedError
from monitor.core.slots import Slots
from monitor.core.types import NO_TIME, Alert, Batch, Floats, Longs, Result, Status
from monitor.core.views import Sample
from monitor.pipeline.traces import LEAD_IN, STRETCHES, Points, Recent, Rows, Traces
from monitor.state.arrays import Arrays
from monitor.state.incidents import IncidentState

_MOST_SENSORS = 5
_LEAST_SHARE = 0.05
"""Of the largest."""


@dataclass(frozen=True, slots=True)
class Event:
    """A change that a record caused."""

    alert: Alert
    time: int
    arrived: int
    evidence: Evidence | None


@dataclass(frozen=True, slots=True)
class _Trace:
    number: int
    sensor: str | None
    """None for a trace of every sensor, since a process incident may come to blame any."""
    has_onset: bool


class Recorder:
    def __init__(self, sensors: Sequence[str], slots: Slots) -> None:
        self._sensors, self._slots = tuple(sensors), slots
        self._columns = {name: column for column, name in enumerate(sensors)}
        self._recent, self._wide, self._narrow = Recent(len(sensors)), Traces(len(sensors)), Traces(1)
        self._open: dict[str, dict[str, _Trace]] = {}
        """By key, and then by incident."""

    def follow(self, result: Result) -> list[Event]:
        batch, scores = result.batch, result.scores
        if not len(batch):
            return []
        self._make_room()
        slots = np.append(self._slots.find(batch.keys), np.int32(-1))[batch.key]
        slots[scores.status > Status.WARMING] = -1
        time = np.where(batch.time == NO_TIME, batch.arrived, batch.time)
        values, expected = (
            np.require(it, float, ["C", "W"]) for it in (batch.values, scores.expected_values)
        )
        rows = Rows(slots, time, scores.score, values, expected, np.empty(len(batch), np.int64))
        events, done = [], 0
        for row, alert, opens in _in_row_order(batch, time, scores.alerts, scores.changes):
            self._add(rows, done, row + 1)
            done = row + 1
            if opens:
                self.start(alert, has_onset=True)
            events.append(Event(alert, int(time[row]), int(batch.arrived[row]), self.evidence(alert)))
            if alert.status == "resolved":
                self.end(alert)
        self._add(rows, done, len(batch))
        return events

    def start(self, alert: Alert, has_onset: bool) -> None:
        is_single = alert.kind == "sensor" and len(alert.features) == 1
        sensor = alert.features[0].name if is_single and alert.features[0].name in self._columns else None
        if alert.kind != "silence" and alert.id not in self._open.get(alert.key, ()):
            slot = self._slot(alert.key)
            lead_in = self._narrowed(self._recent.of(slot), sensor)
            self._begin(alert.key, alert.id, sensor, has_onset, lead_in, int(self._recent.counts[slot]), 1)

    def end(self, alert: Alert) -> None:
        if trace := self._open.get(alert.key, {}).pop(alert.id, None):
            self._pool(trace.sensor).close(self._slot(alert.key), trace.number)
            if not self._open[alert.key]:
                del self._open[alert.key]

    def records(self, key: str) -> int:
        return int(self._recent.counts[self._slots.of[key]]) if key in self._open else 0

    def last_times(self) -> Longs:
        """Return the time of each slot's latest record, or 0."""
        self._make_room()
        return self._recent.last_times(len(self._slots.keys))

    def evidence(self, alert: Alert) -> Evidence | None:
        if not (trace := self._open.get(alert.key, {}).get(alert.id)):
            return None
        kept, onset, _ = self._pool(trace.sensor).of(trace.number)
        latest = self._narrowed(self._recent.of(self._slot(alert.key)), trace.sensor)
        marks = np.concatenate([kept.marks, latest.marks[:8]])
        numbers, order = np.unique(marks[:, 0], return_index=True)
        numbers, order = numbers[numbers > 0], order[numbers > 0]
        least = _LEAST_SHARE * max((it.share for it in alert.features), default=0)
        shown = [it for it in alert.features[:_MOST_SENSORS] if it.share >= least]
        blamed = [it.name for it in as_modelled(shown, self._columns)]
        names = [trace.sensor] if trace.sensor else [name for name in blamed if name in self._columns]
        columns = [0, 1] if trace.sensor else [0, *(1 + self._columns[name] for name in names)]
        cells = np.concatenate([kept.cells[:, columns], latest.cells[:8, columns]])[order].astype(np.float64)
        values, expected = _rounded(cells[:, 1:, 0].T, cells[:, 1:, 1].T)
        return Evidence(
            [None if time == NO_TIME else time // 1_000_000 for time in marks[order, 1].tolist()],
            _listed(cells[:, 0, 0].round(3)),
            list(map(SensorEvidence, names, values, expected)),
            int(np.searchsorted(numbers, onset)) if trace.has_onset else None,
        )

    def forget(self, key: str) -> None:
        slot = self._slot(key)
        for trace in self._open.pop(key, {}).values():
            self._pool(trace.sensor).close(slot, trace.number)
        self._recent.set(slot, None)

    def dump(self, key: str) -> IncidentState:
        slot = self._slot(key)
        if not self._recent.counts[slot] and key not in self._open:
            return IncidentState()
        traces = {}
        for name, trace in self._open.get(key, {}).items():
            points, onset, stride = self._pool(trace.sensor).of(trace.number)
            column = -1 if trace.sensor is None else self._columns[trace.sensor]
            head = {"column": column, "onset": onset, "stride": stride, "has_onset": trace.has_onset}
            traces[name] = Arrays.of(points._asdict() | {each: np.int64(it) for each, it in head.items()})
        return IncidentState([], self._sensors, Arrays.of(self._recent.of(slot)._asdict()), traces)

    def load(self, key: str, state: IncidentState) -> None:
        try:
            if state.recent:
                self._recent.set(self._slot(key), self._by_name(state.recent.read(), state.sensors))
            for name, arrays in state.traces.items():
                self._load_trace(key, name, arrays.read(), state.sensors)
        except (KeyError, IndexError, ValueError) as error:
            raise DamagedError(f"its evidence cannot be read: {error!r}") from None

    def _load_trace(
        self, key: str, name: str, stored: dict[str, NDArray[Any]], sensors: Sequence[str]
    ) -> None:
        sensor = None if stored["column"] < 0 else sensors[int(stored["column"])]
        points = Points(stored["marks"], stored["cells"]) if sensor else self._by_name(stored, sensors)
        slot, onset, stride = self._slot(key), int(stored["onset"]), int(stored["stride"])
        # The kernel trusts these.
        if not 0 <= self._recent.counts[slot] - onset <= stride * STRETCHES or stride < 1:
            raise ValueError("a trace does not fit the key's records")
        if len(points.marks) >= LEAD_IN and (sensor is None or sensor in self._columns):
            self._begin(key, name, sensor, bool(stored["has_onset"]), points, onset, stride)

    def _by_name(self, stored: dict[str, NDArray[Any]], sensors: Sequence[str]) -> Points:
        """Put the cells in the order of today's sensors."""
        cells = stored["cells"]
        if tuple(sensors) != self._sensors:
            padded = np.pad(cells, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
            cells = padded[:, [0, *(1 + sensors.index(it) if it in sensors else -1 for it in self._sensors)]]
        return Points(stored["marks"], cells)

    def _begin(
        self,
        key: str,
        name: str,
        sensor: str | None,
        has_onset: bool,
        points: Points,
        onset: int,
        stride: int,
    ) -> None:
        column = 0 if sensor is None else self._columns[sensor]
        number = self._pool(sensor).open(self._slot(key), column, points, onset, stride)
        self._open.setdefault(key, {})[name] = _Trace(number, sensor, has_onset)

    def _add(self, rows: Rows, start: int, stop: int) -> None:
        if start < stop:
            for store in (self._recent, self._wide, self._narrow):
                store.add(rows, start, stop)

    def _narrowed(self, points: Points, sensor: str | None) -> Points:
        return (
            points
            if sensor is None
            else Points(points.marks, points.cells[:, [0, 1 + self._columns[sensor]]])
        )

    def _pool(self, sensor: str | None) -> Traces:
        return self._wide if sensor is None else self._narrow

    def _slot(self, key: str) -> int:
        if (slot := self._slots.of[key]) >= len(self._recent.counts):
            self._make_room()
        return slot

    def _make_room(self) -> None:
        for store in (self._recent, self._wide, self._narrow):
            store.make_room(len(self._slots.keys))


def latest_records(state: IncidentState) -> Sample:
    """Return the records that would lead up to an incident that opened now."""
    width = len(state.sensors)
    empty = {"marks": np.zeros((0, 2), np.int64), "cells": np.zeros((0, 1 + width, 2))}
    points = Points(**(state.recent.read() if state.recent else empty))
    numbers, order = np.unique(points.marks[:, 0], return_index=True)
    order = order[(numbers > 0) & (points.marks[order, 1] != NO_TIME)]
    cells = points.cells[order].astype(np.float64)
    values, deviations = cells[:, 1:, 0], cells[:, 1:, 1]
    return Sample(tuple(state.sensors), points.marks[order, 1], cells[:, 0, 0], values, values - deviations)


def _in_row_order(
    batch: Batch, time: Longs, alerts: list[Alert], changes: list[Alert]
) -> list[tuple[int, Alert, bool]]:
    """Return each with the row that caused it, and whether it opens an incident."""
    if not alerts and not changes:
        return []
    rows_at: dict[tuple[str, int | None, int | None], list[int]] = {}
    for row in np.flatnonzero(np.isin(batch.position, [it.offset or 0 for it in alerts + changes])).tolist():
        if (code := batch.key[row]) >= 0:
            rows_at.setdefault(
                (batch.keys[code], int(batch.partition[row]), int(batch.position[row])), []
            ).append(row)

    def row_of(alert: Alert, at: int | None) -> int:
        """One message may hold several rows of a key."""
        rows = rows_at.get((alert.key, alert.partition, alert.offset), [len(batch) - 1])
        return next((row for row in rows if time[row] == at), rows[-1])

    placed = [(row_of(it, it.ended_at or it.started_at), it, it.status == "firing") for it in alerts]
    ends = {alert.id: row for row, alert, opens in placed if not opens}
    placed += [(min(row_of(it, None), ends.get(it.id, len(batch))), it, False) for it in changes]
    return sorted(placed, key=lambda it: (it[0], it[1].status == "resolved", not it[2]))


def _rounded(values: Floats, deviations: Floats) -> tuple[list[list[Any]], list[list[Any]]]:
    """Return values and expected values to seven digits, or as many as tell the two apart."""
    with np.errstate(all="ignore"):
        size = np.where(values == 0, np.abs(deviations), np.abs(values))
        apart = np.where(deviations == 0, np.nan, np.abs(deviations))
        places = np.fmax(6 - np.floor(np.log10(size)), 1 - np.floor(np.log10(apart)))
        scale = 10.0 ** np.clip(np.nan_to_num(places), 0, 60)
        return _listed(np.rint(values * scale) / scale), _listed(
            np.rint((values - deviations) * scale) / scale
        )


def _listed(numbers: Floats) -> list[Any]:
    cells: list[Any] = np.where(np.isfinite(numbers), numbers, np.array(None)).tolist()
    return cells
