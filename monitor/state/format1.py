"""Read snapshot format 1, which release 0.1.0 wrote. This file describes stored bytes, so it never changes.

A detector's dump is little-endian:

    u8   the method: 0 plain, 1 adaptive
    u8   m, the number of modes
    u16  d, the number of features
    u32  the length of the tail
    the fields of `_KEY`
    m times those of `_MODEL` (plain) or `_ADAPTIVE`
    the tail, in JSON: [names of the m modes, open alerts]. Empty for one unnamed mode and no open alert.

A field is an i64 (i), an f64 (f), d of f64 (v), or a symmetric matrix as its lower triangle, row by row (m).
"""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from monitor.state.arrays import Named

_HEAD = struct.Struct("<BBHI")
_Fields = list[tuple[str, str]]


def _fields(kind: str, names: str) -> _Fields:
    return [(name, kind) for name in names.split()]


def _nested(names: str, fields: _Fields) -> _Fields:
    return [(f"{outer}.{name}", kind) for outer in names.split() for name, kind in fields]


_VERDICT = _fields("f", "score distance") + _fields("v", "value expected share")
_KEY = [
    *_fields("i", "records has_time last_time ready pin severity"),
    *_fields("f", "evidence burden"),
    *_fields("i", "opened_at accepted open_for open_for_records broken"),
    *_fields("v", "fault good_run last_reading"),
    *_nested("latest latest_outlier", _VERDICT),
]
_MOMENTS = [
    *_fields("f", "weight squared_weight boost wear rank"),
    *_fields("v", "mean"),
    *_fields("m", "scatter inverse"),
]
_HABITS = _fields("v", "changes repeats longest_repeats gap longest_gap flickers smallest_flicker")
_MODEL = [
    *_fields("i", "last_record count ready"),
    *_fields("f", "evidence"),
    *_fields("i", "troubled next_rebuild waiting"),
    *_fields("v", "member readings own_mean own_scatter highest lowest own_last own_steps"),
    *_nested("habits", _HABITS),
    *_nested("level", _MOMENTS),
]
_LIMIT = _fields("f", "rank unit gaussian raised") + _fields("i", "above")
_ADAPTIVE = [
    *_nested("base", _MODEL),
    *_fields("i", "learned renew settling jolted"),
    *_fields("f", "excess_energy"),
    *_nested("level_limit change_limit drift_limit energy_limit", _LIMIT),
    *_fields("v", "joined previous smoothed feature_energy steps step_variance persistence"),
    *_fields("m", "allowance"),
    *_nested("change drift", _MOMENTS),
]

HEARTBEAT = ("records", "heard_at", "stamp", "longest", "rhythm", "partition", "position", "is_silent")
"""The entries of `Key.pulse` and `Partition.topic_pulse`."""


class Key(msgspec.Struct, tag="key"):
    fingerprint: bytes
    detector: bytes = b""
    records: bytes = b""
    pulse: list[int] = []
    muted_until: int | None = None
    before_command: bytes = b""
    """Another dump, for `ctl undo`."""


class Partition(msgspec.Struct, tag="partition"):
    shape: dict[str, Any]
    topic: str
    topic_id: str
    partitions: int
    routing: str
    """The key's field and pattern, then ", repartitioned" if all rows went through the repartition topic."""
    offset: int
    repartition_offset: int
    topic_pulse: list[int]
    last_outage: tuple[int, int]
    commands: dict[str, int]


class _Alert(NamedTuple):
    sensor: int
    """The index of the feature, or -1 for the process incident."""
    id: str
    severity: str
    reason: str
    started_at: int
    score: float | None
    distance: float | None
    partition: int | None
    offset: int | None
    features: list[tuple[int, float | None, float | None, float]]


class Dump(NamedTuple):
    method: str
    sensors: tuple[str, ...]
    key: Named
    modes: dict[str, Named]
    """Names are dotted, as in "base.level.mean". Matrices are whole."""
    alerts: list[dict[str, Any]]
    """The fields of `_Alert`, with sensors by name, and None as the process incident's."""


def read_dump(data: bytes, sensors: Sequence[str]) -> Dump:
    """Raise ValueError unless the bytes are a dump for so many sensors."""
    adaptive, count, size, tail = _HEAD.unpack_from(data.ljust(_HEAD.size))
    if size != len(sensors):
        raise ValueError(f"it has {size} features, not {len(sensors)}")
    key, end = _read(_KEY, size, data, _HEAD.size)
    models = []
    for _ in range(count):
        model, end = _read(_ADAPTIVE if adaptive else _MODEL, size, data, end)
        models.append(model)
    if end + tail != len(data):
        raise ValueError(f"it has {len(data)} bytes, not {end + tail}")
    modes, alerts = msgspec.json.decode(data[end:] or b'[[""], []]', type=tuple[list[str], list[_Alert]])
    named = [_with_names(alert, dict(enumerate(sensors))) for alert in alerts]
    method = "adaptive" if adaptive else "plain"
    return Dump(method, tuple(sensors), key, dict(zip(modes, models, strict=True)), named)


def _read(fields: _Fields, size: int, data: bytes, start: int) -> tuple[Named, int]:
    arrays, lower = {}, np.tril_indices(size)
    for name, kind in fields:
        count = {"v": size, "m": len(lower[0])}.get(kind, 1)
        cells = np.frombuffer(data, "<i8" if kind == "i" else "<f8", count, start)
        start += cells.nbytes
        if kind == "m":
            matrix = arrays[name] = np.empty((size, size))
            matrix[lower] = matrix.T[lower] = cells
        else:
            arrays[name] = cells if kind == "v" else cells.reshape(())
    return arrays, start


def _with_names(alert: _Alert, sensors: dict[int, str]) -> dict[str, Any]:
    features = [
        {"name": sensors.get(index), "value": value, "expected": expected, "share": share}
        for index, value, expected, share in alert.features
    ]
    return alert._asdict() | {"sensor": sensors.get(alert.sensor), "features": features}
