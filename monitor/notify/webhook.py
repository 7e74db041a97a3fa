"""Post alerts to any URL as JSON, many to a request, so that a fleet-wide event is one message."""

from collections.abc import Sequence
from typing import Any

from monitor.core.alert_json import alert_fields
from monitor.core.types import SECOND, Alert
from monitor.export.registry import Deliveries
from monitor.export.settings import WebhookSettings
from monitor.export.wording import headline, summary
from monitor.notify.links import Links
from monitor.notify.notices import Notice
from monitor.notify.post import BatchSize, Poster
from monitor.notify.summary import Summary


class Webhook:
    """Implements `dispatcher.Receiver`."""

    def __init__(
        self, settings: WebhookSettings, poster: Poster, links: Links, deliveries: Deliveries
    ) -> None:
        self._settings, self._poster, self._links, self._deliveries = settings, poster, links, deliveries
        self._size = BatchSize(settings.max_alerts, settings.timeout)
        self._due_at: int | None = None
        self._sent_at = 0

    def deliver(self, waiting: Sequence[Notice], now: int) -> int:
        places = [place for place, notice in enumerate(waiting) if notice.action == "tell"]
        if not places:
            self._due_at = None
            return len(waiting)
        if self._due_at is None:
            wait, interval = self._settings.group_wait * SECOND, self._settings.group_interval * SECOND
            self._due_at = max(now + int(wait), self._sent_at + int(interval))
        if now < self._due_at and len(places) < self._size.alerts:
            return places[0]

        sent, left = places[: self._size.alerts], places[self._size.alerts :]
        # An escalation takes the place of its own warning.
        alerts = list({(it.id, it.status): it for it in (waiting[place].alert for place in sent)}.values())
        with self._size.request(len(sent)):
            self._post(headline(alerts), [(alert, summary(alert), self._links.to(alert)) for alert in alerts])
        self._sent_at, self._due_at = now, self._due_at if left else None
        return left[0] if left else len(waiting)

    def summarize(self, summary: Summary, now: int) -> None:
        self._post(summary.text, [(summary.alert, summary.text, self._links.to_all)])

    def _post(self, text: str, alerts: list[tuple[Alert, str, str]]) -> None:
        body: dict[str, Any] = {
            "version": 1,
            "monitor": alerts[0][0].monitor,
            "summary": text,
            "alerts": [alert_fields(alert) | {"summary": line, "link": link} for alert, line, link in alerts],
        }
        self._poster.post(self._settings.url.get_secret_value(), body)
        self._deliveries.sent += len(alerts)
