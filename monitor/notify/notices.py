"""Turn entries of the incident log into what one receiver is to hear, in order.

The log says which changes notify. All that is decided here is what has become too old to page one by one.
"""

from collections import deque
from dataclasses import dataclass, replace
from typing import Literal

from monitor.core.entries import RECENT, Entry
from monitor.core.types import Alert
from monitor.notify.summary import Summary

Action = Literal["tell", "update", "withdraw", "summarize", "skip"]
"""`update` and `withdraw` are for a receiver that keeps a list of what is firing."""


@dataclass(slots=True)
class Notice:
    alert: Alert
    action: Action
    entry: Entry
    offset: int | None = None
    """Of the entry. None if it is not from the log."""


def notices_of(entry: Entry, offset: int | None = None) -> list[Notice]:
    alert = entry.alert
    if not entry.is_open:
        firing = replace(alert, status="firing", reason=_reason_to_fire(alert), ended_at=None)
        told = [firing, alert] if entry.notified != entry.notified_before else [alert]
        return [Notice(each, "tell", entry, offset) for each in told if entry.notify]
    if entry.notify:
        return [Notice(alert, "tell", entry, offset)]
    if not (severity := entry.notified):
        return []
    if entry.held in ("muted", "dismissed"):
        return [Notice(alert, "withdraw", entry, offset)]
    as_told = replace(alert, severity=severity, escalated=alert.escalated and severity == "critical")
    return [Notice(as_told, "update", entry, offset)]


def _reason_to_fire(resolved: Alert) -> str:
    return {"process": "outlier", "silence": "silent"}.get(resolved.kind, "faulty")


class NoticeQueue:
    def __init__(self, summary: Summary | None = None) -> None:
        self.summary = summary
        """Of the incidents that were passed over, until the receiver has taken it."""
        self._waiting: deque[Notice] = deque()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, entry: Entry, offset: int | None) -> None:
        self._waiting.extend(notices_of(entry, offset))

    def settled(self, position: int) -> int | None:
        """Return the offset before which the receiver has taken all, given how far the log was read."""
        return self._waiting[0].offset if self._waiting else position

    def due(self, now: int) -> list[Notice]:
        self._pass_over_the_stale(now)
        return list(self._waiting)

    def take(self, count: int, now: int) -> None:
        for _ in range(count):
            if (notice := self._waiting.popleft()).action == "summarize":
                self.summary = Summary.adding(self.summary, notice.alert, now)

    def _pass_over_the_stale(self, now: int) -> None:
        """Leave to the summary each incident that ended long ago, before the receiver heard that it fired."""
        ends = {
            notice.alert.id: notice.alert
            for notice in self._waiting
            if notice.alert.status == "resolved" and notice.entry.due_at < now - RECENT
        }
        was_told: dict[str, bool] = {}
        for notice in self._waiting if ends else ():
            if (name := notice.alert.id) not in ends:
                continue
            if name in was_told:
                # One who heard of it as a warning still needs its end.
                if notice.alert.status == "firing" or not was_told[name]:
                    notice.action = "skip"
            elif notice.action == "tell" and notice.alert.status == "firing":
                was_told[name] = notice.entry.notified_before is not None
                notice.action, notice.alert = "summarize", ends[name]
