"""One notification for all the incidents that opened and ended during an outage."""

from contextlib import suppress
from typing import Self, cast

import msgspec

from monitor.core.types import NO_TIME, SECOND, Alert, Kind, Severity, incident_id, rfc3339
from monitor.export.wording import symptom

QUIET = 10 * SECOND
"""A summary waits until nothing has joined it for so long, since partitions catch up one after the other."""
LONGEST_WAIT = 300 * SECOND
_NAMED = 5
_LINE_BYTES = 200


class Summary(msgspec.Struct):
    """It is stored with the receiver's offset, where Kafka allows 4,096 bytes."""

    monitor: str
    begun_at: int
    grown_at: int
    since: int
    until: int
    incidents: int = 0
    critical: int = 0
    worst: list[tuple[bool, str]] = []
    """Whether each was critical, and what it was."""

    @classmethod
    def adding(cls, summary: Self | None, ended: Alert, now: int) -> Self:
        start = now if ended.started_at == NO_TIME else ended.started_at
        summary = summary or cls(ended.monitor, now, now, start, start)
        summary.grown_at, summary.since = now, min(summary.since, start)
        summary.until = max(summary.until, ended.ended_at or start)
        summary.incidents += 1
        summary.critical += (is_critical := ended.severity == "critical")
        line = symptom(ended).encode()[:_LINE_BYTES].decode(errors="ignore")
        summary.worst = sorted([*summary.worst, (is_critical, line)], key=lambda it: not it[0])[:_NAMED]
        return summary

    @classmethod
    def from_note(cls, note: str) -> Self | None:
        with suppress(ValueError):
            return msgspec.json.decode(note, type=cls)
        return None

    @property
    def note(self) -> str:
        return msgspec.json.encode(self).decode()

    def is_due(self, now: int) -> bool:
        return now - self.grown_at >= QUIET or now - self.begun_at >= LONGEST_WAIT

    @property
    def alert(self) -> Alert:
        kind = cast(Kind, "summary")
        name = incident_id(self.monitor, "", kind, "", self.since, self.until, self.incidents)
        severity: Severity = "critical" if self.critical else "warning"
        return Alert(name, self.monitor, "", kind, "firing", severity, "outage", self.since)

    @property
    def text(self) -> str:
        count = f"{self.incidents} incident{'s' * (self.incidents > 1)} ({self.critical} critical)"
        period = " to ".join(str(rfc3339(time - time % SECOND)) for time in (self.since, self.until))
        more = f" | and {self.incidents - len(self.worst)} more" * (self.incidents > len(self.worst))
        named = " | ".join(line for _, line in self.worst)
        return f"{self.monitor}: {count} came and went during an outage, {period}: {named}{more}"
