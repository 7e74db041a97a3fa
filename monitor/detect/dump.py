"""Everything about one key, as bytes. Every later release must be able to read this.

All numbers are little-endian.

    u8   the method: 0 plain, 1 adaptive
    u8   m, the number of modes
    u16  d, the number of features
    u32  the length of the tail
    the `Key`
    m times a `Model` (plain) or an `AdaptiveModel`
    the tail, in JSON: [names of the m modes, open alerts]. Empty for one unnamed mode and no open alert.

A layout is written field by field, as declared in `layouts.py`: an `int` as i64, a `float` as f64, a `Vector`
as d of f64, a `Matrix` as its lower triangle row by row, and a nested layout in place. An open alert is
written as it fired: the fields of `StoredAlert` as a list, its features as [index, value, expected, share].
"""

import struct
from typing import NamedTuple

import msgspec

from monitor.core.errors import MonitorError
from monitor.core.types import Alert, Blame, Severity
from monitor.detect.alerts import MOST_BLAMED, PROCESS, OpenAlerts
from monitor.detect.store import NO_MODE, Store

_HEAD = struct.Struct("<BBHI")
_ALERT_BYTES, _BLAME_BYTES, _MODE_BYTES = 200, 90, 1600


class StoredAlert(NamedTuple):
    sensor: int
    """The index of the feature, or -1 for the process incident."""
    id: str
    severity: Severity
    reason: str
    started_at: int
    score: float | None
    distance: float | None
    partition: int | None
    offset: int | None
    features: list[tuple[int, float | None, float | None, float]]


_TAIL = msgspec.json.Decoder(tuple[list[str], list[StoredAlert]])


class Dumps:
    """Writes and reads the dumps of one engine's keys."""

    def __init__(self, store: Store, alerts: OpenAlerts, adaptive: bool) -> None:
        self._store, self._alerts, self._adaptive = store, alerts, adaptive
        self._index = {name: i for i, name in enumerate(alerts.features)}
        self._models_start = _HEAD.size + store.keys.stored_bytes

    def largest(self, modes: int) -> int:
        alerts = (len(self._index) + 1) * (_ALERT_BYTES + _BLAME_BYTES) + MOST_BLAMED * _BLAME_BYTES
        return self._models_start + modes * (self._store.models.stored_bytes + _MODE_BYTES) + alerts

    def write(self, key: str) -> bytes:
        store = self._store
        slot = store.slots.of[key]
        modes, alerts = store.modes[slot], self._alerts.of.get(key, {})
        tail = b""
        if alerts or len(modes) != 1 or NO_MODE not in modes:
            tail = msgspec.json.encode([list(modes), [self._stored(*item) for item in alerts.items()]])
        head = _HEAD.pack(self._adaptive, len(modes), len(self._index), len(tail))
        return b"".join([head, store.keys.pack(slot), *map(store.models.pack, modes.values()), tail])

    def parse(self, key: str, data: bytes) -> tuple[list[str], list[StoredAlert]]:
        """Check a dump before anything is changed for it, and return its tail."""
        adaptive, modes, size, tail = _HEAD.unpack_from(data.ljust(_HEAD.size))
        end = self._models_start + modes * self._store.models.stored_bytes
        if (adaptive, size, end + tail) != (self._adaptive, len(self._index), len(data)):
            raise MonitorError(
                f"the state of key {key!r} is damaged, or is for another method or other features"
            )
        try:
            return _TAIL.decode(data[end:]) if tail else ([NO_MODE], [])
        except msgspec.DecodeError as error:
            raise MonitorError(f"the state of key {key!r} is damaged: {error}") from None

    def read_models(self, slot: int, data: bytes, modes: list[str]) -> None:
        models = self._store.models
        for place, mode in enumerate(modes):
            model = self._store.add_model(slot, mode)
            models.unpack(model, data, self._models_start + place * models.stored_bytes)

    def read_key(self, key: str, slot: int, data: bytes, alerts: list[StoredAlert]) -> None:
        self._store.keys.unpack(slot, data, _HEAD.size)
        if alerts:
            self._alerts.of[key] = {alert.sensor: self._restored(key, alert) for alert in alerts}

    def _stored(self, sensor: int, alert: Alert) -> StoredAlert:
        features = [(self._index[b.name], b.value, b.expected, b.share) for b in alert.features]
        fields = {name: getattr(alert, name) for name in StoredAlert._fields[1:-1]}
        return StoredAlert(sensor, **fields, features=features)

    def _restored(self, key: str, stored: StoredAlert) -> Alert:
        fields = {name: getattr(stored, name) for name in StoredAlert._fields[1:-1]}
        return Alert(
            monitor=self._alerts.monitor,
            key=key,
            kind="process" if stored.sensor == PROCESS else "sensor",
            status="firing",
            features=tuple(Blame(self._alerts.features[blame[0]], *blame[1:]) for blame in stored.features),
            **fields,
        )
