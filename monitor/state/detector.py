"""What the detector knows about one key, as it is stored. A field added later needs a default."""

from typing import Any, Self

import msgspec

from monitor.core.types import Alert, Blame, Severity
from monitor.state.arrays import Arrays


class OpenAlert(msgspec.Struct, omit_defaults=True):
    """An alert that has not resolved."""

    sensor: str | None
    """The first of a sensor alert's sensors. None for the process incident."""
    id: str
    severity: Severity
    reason: str
    started_at: int
    score: float | None = None
    distance: float | None = None
    partition: int | None = None
    offset: int | None = None
    features: tuple[Blame, ...] = ()

    @classmethod
    def of(cls, sensor: str | None, alert: Alert) -> Self:
        return cls(sensor, *(getattr(alert, name) for name in cls.__struct_fields__[1:]))

    def alert(self, monitor: str, key: str) -> Alert:
        fields = msgspec.structs.asdict(self)
        sensor = fields.pop("sensor")
        return Alert(
            monitor=monitor,
            key=key,
            kind="process" if sensor is None else "sensor",
            status="firing",
            **fields,
        )


class ModeState(msgspec.Struct, omit_defaults=True):
    arrays: Arrays
    """How the sensors report in this mode."""
    model: Arrays | None = None
    reference: Arrays | None = None
    """The model as it stood when the open incident began."""


class DetectorState(msgspec.Struct, omit_defaults=True):
    method: str
    sensors: tuple[str, ...]
    """In the order that the arrays have them."""
    arrays: Arrays
    """What belongs to the key, whichever mode it is in."""
    modes: dict[str, ModeState] = {}
    """A key without modes has one, whose name is empty."""
    alerts: list[OpenAlert] = []
    settings: dict[str, Any] | None = None
    """How the key's sensors and modes were made, as `RecordsSettings.shape` says it."""
