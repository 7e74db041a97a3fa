"""The entries of the incident log, and their JSON.

An entry is one change of one incident, and holds all that is known about the incident at that moment. So the
latest entry of an id is all that a reader needs.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

import msgspec

from monitor.core.alert_json import alert_fields, alert_from, nanoseconds
from monitor.core.errors import MonitorError
from monitor.core.types import SECOND, Alert, Severity, rfc3339

RECENT = 15 * 60 * SECOND
"""What happened longer ago is no news for a pager."""

Change = Literal[
    "opened",
    "carried_over",
    "escalated",
    "blame_changed",
    "updated",
    "muted",
    "unmuted",
    "caught_up",
    "judged",
    "resolved",
]
Hold = Literal["muted", "dismissed", "history", "backlog"]
Judgement = Literal["confirmed", "dismissed"]


class SensorEvidence(msgspec.Struct, frozen=True):
    name: str
    value: list[float | None]
    expected: list[float | None]


class Evidence(msgspec.Struct, frozen=True):
    """Some of a key's records, in order, from before the onset on. All lists have the same length."""

    time_ms: list[int | None]
    score: list[float | None]
    sensors: list[SensorEvidence]
    """The largest share of the blame first."""
    onset: int | None
    """The index of the record that opened the incident. None if that was before the evidence began."""


class Step(msgspec.Struct, frozen=True):
    """One change, in an incident's timeline."""

    change: Change
    at: str
    """RFC 3339: the time of the record that caused it, or else the wall clock."""
    severity: Severity
    sensor: str | None
    """The one with the most blame."""
    notify: bool
    held: Hold | None
    verdict: Judgement | None
    by: str | None


@dataclass(frozen=True, slots=True)
class Entry:
    alert: Alert
    change: Change
    logged_at: int
    due_at: int
    """When a monitor that had never been behind would have logged it."""
    notify: bool = False
    """Receivers are to hear of this change."""
    held: Hold | None = None
    """Why they hear nothing of the incident for now."""
    notified_before: Severity | None = None
    """The severity at which they had heard of it before this change."""
    verdict: Judgement | None = None
    timeline: tuple[Step, ...] = ()
    evidence: Evidence | None = None

    @property
    def is_open(self) -> bool:
        return self.alert.status == "firing"

    @property
    def notified(self) -> Severity | None:
        """The severity at which receivers have heard of the incident, this change included."""
        return self.alert.severity if self.notify and not self.held else self.notified_before


class _Members(msgspec.Struct):
    """What an entry has beside the members of an alert."""

    change: Change
    logged_at: datetime
    due_at: datetime
    notify: bool = False
    held: Hold | None = None
    notified_before: Severity | None = None
    verdict: Judgement | None = None
    timeline: tuple[Step, ...] = ()
    evidence: Evidence | None = None


def encode_entry(entry: Entry) -> bytes:
    members = {name: getattr(entry, name) for name in _Members.__struct_fields__}
    members |= {"logged_at": rfc3339(entry.logged_at), "due_at": rfc3339(entry.due_at)}
    return msgspec.json.encode(alert_fields(entry.alert) | {"notified": entry.notified} | members)


def decode_entry(data: bytes) -> Entry:
    try:
        fields = msgspec.json.decode(data, type=dict[str, Any])
        members = msgspec.structs.asdict(msgspec.convert(fields, _Members))
        members |= {name: nanoseconds(members[name]) for name in ("logged_at", "due_at")}
        return Entry(alert_from(fields), **members)
    except (ValueError, TypeError, RecursionError) as error:
        raise MonitorError(f"not an entry of the incident log: {error}") from None


class Listing(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """An entry without its timeline and evidence. Only what lists are filtered and sorted by is decoded."""

    offset: int
    """Of the whole entry, in the log."""
    id: str
    key: str
    kind: str
    severity: Severity
    started_at: int
    ended_at: int | None
    is_open: bool
    verdict: Judgement | None
    logged_at: int
    json: bytes

    @classmethod
    def of(cls, data: bytes, offset: int, monitor: str) -> Self | None:
        """Return None for an entry of another monitor."""
        try:
            members = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        except (ValueError, RecursionError) as error:
            raise MonitorError(f"not an entry of the incident log: {error}") from None
        brief = msgspec.json.encode({n: it for n, it in members.items() if n not in ("timeline", "evidence")})
        entry = decode_entry(brief)
        if (alert := entry.alert).monitor != monitor:
            return None
        times = alert.started_at, alert.ended_at, entry.is_open
        return cls(
            offset,
            alert.id,
            alert.key,
            alert.kind,
            alert.severity,
            *times,
            entry.verdict,
            entry.logged_at,
            brief,
        )

    @property
    def entry(self) -> Entry:
        return decode_entry(self.json)


@dataclass(frozen=True, slots=True)
class Handover:
    """What a worker starts from when it becomes the one that notifies a receiver."""

    known: list[Entry]
    """The incidents that are open, or have only just ended."""
    owed: list[Entry]
    """What the receiver is to hear before it hears the log."""
    note: str
    """What the last such worker stored with its offset."""
