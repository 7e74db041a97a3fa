"""Recognise the usual shapes of payload, for `init`. A running monitor never guesses."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from monitor.core.types import Messages
from monitor.records.formats.base import PayloadError
from monitor.records.formats.influx import is_line_protocol
from monitor.records.formats.json import Json
from monitor.records.settings import RecordsSettings

_MOST_PAYLOADS = 200
_WINDOW = {"assemble": {"window": "1s"}}
_TELEGRAF = {"rows": "metrics.*.fields|fields", "time": "timestamp"}
SHAPES: dict[str, dict[str, Any]] = {
    "json": {"format": "json"},
    "influx": {"format": "influx"},
    "connect": {"format": "connect"},
    "registry": {"format": "registry"},
    "senml": {"format": "senml", "key": "bn", "tag": {"name": "n", "value": "v"}, **_WINDOW},
    "telegraf-json": {"format": "json", **_TELEGRAF},
    "telegraf-opcua": {"format": "json", **_TELEGRAF, "quality": {"field": "Quality"}, **_WINDOW},
    "umh": {
        "format": "json",
        "key_pattern": r"^umh\.v1\.(.+?)\._",
        "time": "timestamp_ms",
        "tag": {"name": "$key", "pattern": r"\._[^.]+\.(.+)$", "value": "value"},
        **_WINDOW,
    },
    "kepware": {
        "format": "json",
        "rows": "values.*",
        "key": "id",
        "key_pattern": r"^([^.]+\.[^.]+)\.",
        "time": "t|timestamp",
        "tag": {"name": "id", "pattern": r"^[^.]+\.[^.]+\.(.+)$", "value": "v"},
        "quality": {"field": "q"},
        **_WINDOW,
    },
    "opcua-pubsub": {
        "format": "opcua",
        "key": "writer",
        "tag": {"name": "name", "value": "value"},
        **_WINDOW,
    },
}


def guess_settings(sample: Sequence[Messages]) -> dict[str, Any]:
    """Return the keys of `records:` that most payloads imply, with a window of 1s and no registry URL."""
    form = Json(RecordsSettings())
    shapes: Counter[str | None] = Counter()
    for messages in sample:
        for at, payload in enumerate(messages.values[:_MOST_PAYLOADS]):
            if any(name == "__value_schema_id" for name, _ in messages.headers(at)):
                shapes["registry"] += 1
            elif payload and len(payload) <= form.limits.payload_bytes:
                shapes[_shape_of(payload, form)] += 1
    return deepcopy(SHAPES[next((shape for shape, _ in shapes.most_common() if shape), "json")])


def _shape_of(payload: bytes, form: Json) -> str | None:
    if payload[0] == 0:
        return "registry"
    try:
        document = form.read(payload)
    except PayloadError:
        return "influx" if is_line_protocol(payload) else None
    match document:
        case [{"bn": _} | {"n": _, "v": _}, *_]:
            return "senml"
        case {"schema": _, "payload": _} | {"op": _, "after": _}:
            return "connect"
        case {"metrics": [{"fields": dict(fields)}, *_]} | {"fields": dict(fields), "name": _}:
            return "telegraf-opcua" if "Quality" in fields else "telegraf-json"
        case {"value": _, "timestamp_ms": _} if len(document) == 2:
            return "umh"
        case {"values": [{"id": _, "v": _}, *_]}:
            return "kepware"
        case {"Messages": list() | dict()} | {"Payload": dict(), "DataSetWriterId": _}:
            return "opcua-pubsub"
        case [{"Messages": list() | dict()} | {"Payload": dict(), "DataSetWriterId": _}, *_]:
            return "opcua-pubsub"
    return "json"
