"""One alert for a partition that has no room for new keys, since those machines are not being watched."""

from dataclasses import replace

from monitor.core.types import SECOND, Alert, Result, Status, incident_id
from monitor.pipeline.silence import WHOLE_TOPIC

_CALM = 600 * SECOND
"""The alert resolves after so long without a refusal."""


class Refusals:
    def __init__(self, monitor: str, partition: int, since: int, now: int) -> None:
        self.since = since
        """When the open alert fired, or 0."""
        self._monitor, self._partition, self._latest = monitor, partition, now

    def note(self, result: Result, now: int) -> list[Alert]:
        if not any(rejection.status == Status.TOO_MANY_KEYS for rejection in result.batch.rejections):
            return []
        was_open, self.since, self._latest = self.since, self.since or now, now
        return [] if was_open else self.open_alerts()

    def judge(self, now: int) -> list[Alert]:
        if now - self._latest < _CALM:
            return []
        alerts, self.since = self.open_alerts(), 0
        return [replace(alert, status="resolved", reason="recovered", ended_at=now) for alert in alerts]

    def open_alerts(self) -> list[Alert]:
        if not self.since:
            return []
        reason = Status.TOO_MANY_KEYS.label
        name = incident_id(self._monitor, WHOLE_TOPIC, "silence", reason, self._partition, self.since)
        return [Alert(name, self._monitor, WHOLE_TOPIC, "silence", "firing", "warning", reason, self.since)]
