"""An alert as JSON: the format of the alerts topic, the webhook and the status page."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec

from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, Alert, rfc3339

_VERSION = 1
_TIMES = ("started_at", "ended_at", "muted_until")
_SOURCE = ("topic", "partition", "offset")
_EPOCH = datetime.fromtimestamp(0, UTC)


class _Envelope(msgspec.Struct):
    """The members that differ from those of an Alert."""

    version: Literal[1]
    source: dict[str, Any]
    started_at: datetime | None
    ended_at: datetime | None = None
    muted_until: datetime | None = None


def alert_fields(alert: Alert) -> dict[str, Any]:
    fields: dict[str, Any] = {"version": _VERSION} | msgspec.to_builtins(alert, enc_hook=lambda n: n.item())
    fields["source"] = {name: fields.pop(name) for name in _SOURCE}
    return fields | {name: rfc3339(fields[name]) for name in _TIMES}


def encode_alert(alert: Alert, **more: str) -> bytes:
    return msgspec.json.encode(alert_fields(alert) | more)


def decode_alert(data: bytes) -> Alert:
    try:
        return alert_from(msgspec.json.decode(data, type=dict[str, Any]))
    except (ValueError, TypeError, RecursionError) as error:
        raise MonitorError(f"not an alert: {error}") from None


def alert_from(fields: dict[str, Any]) -> Alert:
    """Undo `alert_fields`, or raise ValueError or TypeError."""
    envelope = msgspec.convert(fields, _Envelope)
    times = {name: nanoseconds(getattr(envelope, name)) for name in _TIMES}
    times["started_at"] = NO_TIME if envelope.started_at is None else times["started_at"]
    return msgspec.convert(fields | envelope.source | times, Alert)


def nanoseconds(time: datetime | None) -> int | None:
    return None if time is None else (time - _EPOCH) // timedelta(microseconds=1) * 1000
