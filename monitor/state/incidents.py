"""What is stored about a key for the incident log. A field added later needs a default."""

from collections.abc import Collection
from typing import Self

import msgspec

from monitor.core.angles import as_modelled
from monitor.core.types import Alert
from monitor.state.arrays import Arrays

_LEAST_SHARE = 0.1
"""A sensor with less of the blame is a bystander, and a verdict must not cover a fault of its own."""


class IncidentState(msgspec.Struct, omit_defaults=True):
    entries: list[bytes] = []
    """The latest entry of each open incident, as the log has it, without its evidence."""
    sensors: tuple[str, ...] = ()
    """In the order that the arrays have them."""
    recent: Arrays | None = None
    """Some of the latest records."""
    traces: dict[str, Arrays] = {}
    """The records kept of each open incident, by id."""


class StoredVerdict(msgspec.Struct):
    incident: str
    is_fault: bool
    deviations: dict[str, float]
    """Each blamed sensor's value less its expected one, at the incident's worst."""

    @classmethod
    def on(cls, alert: Alert, columns: Collection[str], is_fault: bool) -> Self:
        blamed = [it for place, it in enumerate(alert.features) if not place or it.share >= _LEAST_SHARE]
        readings = ((it.name, it.value, it.expected) for it in as_modelled(blamed, columns))
        deviations = {name: a - b for name, a, b in readings if a is not None and b is not None}
        return cls(alert.id, is_fault, deviations)
