"""Post alerts to any URL as JSON, many to a request, so that a fleet-wide event is one message."""

from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from monitor.core.alert_json import alert_fields
from monitor.core.http import RefusedError
from monitor.core.types import SECOND, Alert, Severity
from monitor.export.registry import Deliveries
from monitor.export.settings import WebhookSettings
from monitor.export.wording import headline, summary
from monitor.notify.links import Links
from monitor.notify.mutes import hushed, is_muted
from monitor.notify.post import Poster


class Webhook:
    """Implements `dispatcher.Receiver`.

    The topic holds one firing for each incident. Two things fire it again, and only the worker that holds the
    key can see them: an escalation, and the end of a mute.
    """

    def __init__(self, settings: WebhookSettings, links: Links, deliveries: Deliveries) -> None:
        self._settings, self._links, self._deliveries = settings, links, deliveries
        self._poster = Poster(settings)
        self._most = settings.max_alerts
        self._due_at: int | None = None
        self._sent_at = 0
        self._again: dict[str, Alert] = {}
        self._told: dict[str, Severity | None] = {}
        """The severity at which each open incident was last sent, or None if it was muted since."""
        self._withheld: dict[str, int | None] = {}
        """The end of the mute that kept each firing back."""

    def review(self, incidents: Sequence[Alert], now: int) -> None:
        self._told = {alert.id: self._told[alert.id] for alert in incidents if alert.id in self._told}
        self._again = {}
        for alert in incidents:
            if is_muted(alert, now):
                self._told[alert.id] = None
                continue
            # Of an incident that we have no note of, the topic has told, unless a mute was in its way.
            told = self._told.get(alert.id, None if alert.muted_until else "warning")
            if told is None or (alert.escalated and told != "critical"):
                self._again[alert.id] = replace(alert, muted_until=None)

    def deliver(self, waiting: Sequence[Alert], now: int) -> list[Alert]:
        if not waiting and not self._again:
            self._due_at = None
            return []
        if self._due_at is None:
            wait, interval = self._settings.group_wait * SECOND, self._settings.group_interval * SECOND
            self._due_at = max(now + int(wait), self._sent_at + int(interval))
        if now < self._due_at and len(waiting) < self._most:
            return []

        done = list(waiting[: self._most])
        news = self._news(done, now)
        if len(done) == len(waiting):
            # These go last, so that none overtakes its own incident's first firing.
            for identity in list(self._again)[: self._most - len(news)]:
                news[identity, "firing"] = self._again[identity]
        if news:
            self._post(list(news.values()))
            self._sent_at = now
        for alert in done:
            if alert.status == "resolved":
                self._withheld.pop(alert.id, None)
        for alert in news.values():
            self._told[alert.id] = alert.severity
            self._withheld.pop(alert.id, None)
            if alert.id in self._again and self._again[alert.id].severity == alert.severity:
                del self._again[alert.id]
        if len(news) < self._most:
            self._due_at = None
        return done

    def _news(self, alerts: list[Alert], now: int) -> dict[tuple[str, str], Alert]:
        """Return what the receiver should hear, by id and status. One that heard a firing hears its end."""
        news: dict[tuple[str, str], Alert] = {}
        quiet = hushed(alerts, now)
        for alert in alerts:
            if alert.status == "firing" and alert.muted_until and alert.id in quiet:
                self._withheld[alert.id] = alert.muted_until
                continue
            if alert.status == "resolved":
                self._again.pop(alert.id, None)
                if alert.muted_until and self._withheld.get(alert.id) == alert.muted_until:
                    continue
                if alert.escalated and (firing := news.get((alert.id, "firing"))):
                    news[alert.id, "firing"] = replace(firing, severity=alert.severity, escalated=True)
            news[alert.id, alert.status] = alert
        return news

    def _post(self, alerts: list[Alert]) -> None:
        body: dict[str, Any] = {
            "version": 1,
            "monitor": alerts[0].monitor,
            "summary": headline(alerts),
            "alerts": [alert_fields(a) | {"summary": summary(a), "link": self._links.to(a)} for a in alerts],
        }
        try:
            self._poster.post(self._settings.url.get_secret_value(), body)
        except RefusedError as error:
            if error.code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                self._most = max(1, len(alerts) // 2)
            raise
        self._deliveries.sent += len(alerts)
