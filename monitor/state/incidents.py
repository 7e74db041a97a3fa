"""What is stored about a key for the incident log. A field added later needs a default."""

import msgspec

from monitor.state.arrays import Arrays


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
