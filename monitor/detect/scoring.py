"""Take one batch through the kernel, and see to each key that the kernel leaves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.types import MAX_FEATURES, NO_TIME, Alert, Batch, Floats, Scores
from monitor.detect import kernel, layouts
from monitor.detect.alerts import Cause, OpenAlerts, broken_sensors
from monitor.detect.blocks import Block
from monitor.detect.endings import end_incident
from monitor.detect.store import NO_MODE, Store

CHUNK = 65536
"""Rows grouped by key at one time. More would push the rows themselves out of the cache."""
_NOTHING_HELD, _NO_VALUES = np.zeros((0, 0), np.bool_), np.zeros((0, 0))


class Scoring:
    def __init__(
        self, store: Store, alerts: OpenAlerts, scratch: Floats, batch: Batch, explain: bool
    ) -> None:
        self._store, self._open, self._batch = store, alerts, batch
        key_slots, mode_slots, mode_of = store.place(batch)
        rows, keys = len(batch), len(batch.keys)
        self.status = batch.status.astype(np.uint8)
        self.numbers, self._codes = np.full((2, rows), np.nan), np.full((3, rows), -1, np.int32)
        self._expected = np.full(batch.values.shape, np.nan) if explain else _NO_VALUES
        # Only the part that outliers need is ever touched.
        self.outliers, self._blame = np.empty(rows + 1, np.int64), np.empty((rows, 2, len(store.columns)))
        self.outliers[0] = 0
        self._following = np.empty(rows, np.int32)
        self.cursors, self.todo = np.full((keys, 3), -1, np.int32), np.empty((keys, 3), np.int32)
        self.arguments = (
            *(store.key_table, store.mode_table, scratch.ctypes.data),
            *(key_slots, mode_slots, _plain(mode_of, np.int32), _plain(batch.values, np.float64)),
            _NOTHING_HELD if batch.unsent is None else _plain(batch.unsent, np.bool_),
            *(_plain(batch.time, np.int64), self._following, self.cursors, self.todo),
            *(self.status, self.numbers, self._codes, self._expected, self.outliers, self._blame),
        )
        self._incidents: dict[str, int] = {}
        self._faults: dict[str, int] = {}
        self._alerts: list[tuple[int, Alert]] = []
        self._changes: list[tuple[int, Alert]] = []
        if alerts.of and not alerts.of.keys().isdisjoint(batch.keys):
            for code, name in enumerate(batch.keys):
                if name in alerts.of:
                    self._set_codes(code)

    def link(self, start: int, stop: int) -> int:
        key_of = _plain(self._batch.key, np.int32)
        return kernel.link(key_of, start, stop, self._following, self.cursors, self.todo)

    def run(self) -> Scores:
        for start in range(0, len(self._batch), CHUNK):
            count = self.link(start, min(start + CHUNK, len(self._batch)))
            while count := kernel.run(count, *self.arguments):
                for code, row, events in self.todo[:count].tolist():
                    if events >= layouts.NEEDS_SENSOR:
                        self._provide(code, row, events)
                    else:
                        self._act(code, row, events)
        outliers = self.outliers[1 : 1 + self.outliers[0]]
        order = outliers.argsort()
        return Scores(
            status=self.status,
            distance=self.numbers[1],
            score=self.numbers[0],
            incident=self._codes[kernel.INCIDENT],
            incidents=list(self._incidents),
            sensor_fault=self._codes[kernel.FAULTS],
            sensor_faults=list(self._faults),
            outlier_rows=outliers[order],
            expected=self._blame[order, 0],
            share=self._blame[order, 1],
            alerts=_in_order(self._alerts),
            severity=self._codes[0].clip(0).astype(np.uint8),
            changes=_in_order(self._changes),
            expected_values=self._expected,
        )

    def _provide(self, code: int, row: int, need: int) -> None:
        store, batch, name = self._store, self._batch, self._batch.keys[code]
        key = store.keys[name]
        if need == layouts.NEEDS_SENSOR:
            sensors = dict.fromkeys(key.sensors + store.reported(batch, row))
            return store.set_sensors(name, tuple(sensors)[:MAX_FEATURES])
        mode = key.modes[
            NO_MODE if batch.mode is None or batch.mode[row] < 0 else batch.modes[batch.mode[row]]
        ]
        if not mode.model:
            mode.model = Block(
                store.model_layout, len(key.sensors), int(store.model_layout is layouts.AdaptiveModel)
            )
        elif need == layouts.NEEDS_REFERENCE:
            mode.reference = mode.model.copy(mode.model.count)
        else:
            mode.model = mode.model.copy(mode.model.count + 1)
        return store.publish(key)

    def _act(self, code: int, row: int, events: int) -> None:
        batch, name = self._batch, self._batch.keys[code]
        key, time = (
            self._store.keys[name],
            batch.time[row] if batch.time[row] != NO_TIME else batch.arrived[row],
        )
        cause = Cause(int(time), int(batch.partition[row]), int(batch.position[row]), int(batch.index[row]))
        alerts = self._open.follow_sensors(name, key, cause) if events & layouts.SENSORS else []
        if events & layouts.OPENED:
            alerts.append(self._open.open(name, key, cause))
        if events & (layouts.ESCALATED | layouts.BLAMED):
            self._changes.append((row, self._open.change(name, key, cause)))
        if events & (layouts.RECOVERED | layouts.NEW_NORMAL):
            reason = "recovered" if events & layouts.RECOVERED else "new_normal"
            alerts.append(self._open.resolve(name, key, None, reason, cause))
            end_incident(key, reason)
            self._store.publish(key)
            self._codes[0, row] = 0
        self._alerts += [(row, alert) for alert in alerts]
        self._set_codes(code)
        self._codes[1:, row] = self.cursors[code, 1:]

    def _set_codes(self, code: int) -> None:
        name = self._batch.keys[code]
        incident, faults = self._open.incident_id(name), ""
        if len(self._open.of.get(name, ())) > bool(incident):
            faults = ";".join(broken_sensors(self._store.keys[name]))
        self.cursors[code, kernel.INCIDENT] = _code(self._incidents, incident)
        self.cursors[code, kernel.FAULTS] = _code(self._faults, faults)


def _code(codes: dict[str, int], text: str) -> int:
    return codes.setdefault(text, len(codes)) if text else -1


def _in_order(alerts: list[tuple[int, Alert]]) -> list[Alert]:
    return [alert for _, alert in sorted(alerts, key=lambda pair: pair[0])]


def _plain(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """Return a contiguous, writable array: numba would compile the kernel again for any other kind."""
    flags = array.flags
    return array if flags.carray and array.dtype == dtype else np.array(array, dtype, order="C")
