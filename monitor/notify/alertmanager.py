"""Keep Alertmanager's alerts in step with the incidents, through its v2 API.

Labels are an alert's identity, and routing needs severity among them. An incident that escalates therefore
keeps its warning and gains a critical alert, and both resolve together.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from monitor.core.errors import UnavailableError
from monitor.core.http import RefusedError
from monitor.core.types import NO_TIME, SECOND, Alert, Severity, rfc3339
from monitor.export.registry import Deliveries
from monitor.export.settings import AlertmanagerSettings
from monitor.export.wording import each_severity, sensor, summary
from monitor.notify.links import Links
from monitor.notify.mutes import hushed, is_muted
from monitor.notify.post import Poster

log = logging.getLogger(__name__)

LEASE = 15 * 60 * SECOND
"""How long Alertmanager keeps an alert firing without news. It outlasts a restart."""
RESEND_RESOLVED_FOR = 5 * 60 * SECOND
ALERTS_PER_REQUEST = 500

Identity = tuple[str, Severity]


def _by_identity(*incidents: Alert) -> dict[Identity, Alert]:
    return {(alert.id, alert.severity): alert for incident in incidents for alert in each_severity(incident)}


class Alertmanager:
    """Implements `dispatcher.Receiver`. Posting an alert again is harmless, so a failed turn is redone."""

    def __init__(
        self, settings: AlertmanagerSettings, links: Links, deliveries: Deliveries, now: int
    ) -> None:
        self._settings, self._links, self._deliveries = settings, links, deliveries
        self._poster = Poster(settings)
        self._urls = [
            f"{url.rstrip('/').removesuffix('/api/v2/alerts')}/api/v2/alerts" for url in settings.urls
        ]
        self._hold = int(settings.min_firing * SECOND)
        self._started = self._resent_at = now
        self._open: dict[Identity, Alert] = {}
        self._muted: dict[Identity, Alert] = {}
        self._fired_at: dict[Identity, int] = {}
        self._ended: dict[Identity, tuple[int, Alert]] = {}
        self._unreachable: set[str] = set()

    def review(self, incidents: Sequence[Alert], now: int) -> None:
        self._open = _by_identity(*(alert for alert in incidents if not is_muted(alert, now)))
        self._muted = _by_identity(*(alert for alert in incidents if is_muted(alert, now)))

    def deliver(self, waiting: Sequence[Alert], now: int) -> list[Alert]:
        firing, ending, done = self._sort(waiting, now)
        resending = now - self._resent_at >= self._settings.resend_interval * SECOND
        firing |= {
            name: alert for name, alert in self._open.items() if resending or name not in self._fired_at
        }
        ending |= {name: alert for name, alert in self._muted.items() if name in self._fired_at}
        ended = {name: (now, alert) for name, alert in ending.items()}
        latest = (self._ended if resending else {}) | ended
        latest |= {name: (now + LEASE, alert) for name, alert in firing.items()}
        self._post([self._postable(alert, min(ends, now), ends) for ends, alert in latest.values()])

        self._ended |= ended
        for name in ended:
            self._fired_at.pop(name, None)
        for name in firing:
            self._fired_at.setdefault(name, now)
            self._ended.pop(name, None)
        if resending:
            self._resent_at = now
            self._forget_the_old(now)
        return done

    def _sort(
        self, waiting: Sequence[Alert], now: int
    ) -> tuple[dict[Identity, Alert], dict[Identity, Alert], list[Alert]]:
        """Return what should fire now, what should end now, and the alerts that this settles."""
        firing: dict[Identity, Alert] = {}
        ending: dict[Identity, Alert] = {}
        done, quiet = [], hushed(waiting, now)
        for alert in waiting:
            name = (alert.id, alert.severity)
            audible = name not in self._muted and not (alert.muted_until and alert.id in quiet)
            if alert.status == "firing":
                if audible:
                    firing[name] = alert
                done.append(alert)
                continue
            alerts = _by_identity(alert)
            for each in alerts:
                self._open.pop(each, None)
            if alert.muted_until and not any(each in self._fired_at or each in firing for each in alerts):
                # Alertmanager would list even the end of an alert that it never saw firing.
                done.append(alert)
                continue
            if alert.escalated and audible and name not in self._fired_at and name not in self._ended:
                firing[name] = alert
            # Alertmanager tells nobody of an alert that ends within its group_wait, so a brief one is held.
            fired_at = max(
                now if each in firing else self._fired_at.get(each, self._started) for each in alerts
            )
            if now - fired_at >= self._hold and firing.keys().isdisjoint(alerts):
                ending |= alerts
                done.append(alert)
        return firing, ending, done

    def _forget_the_old(self, now: int) -> None:
        self._ended = {name: end for name, end in self._ended.items() if now - end[0] < RESEND_RESOLVED_FOR}
        # Another worker may be the one that sees an incident resolve.
        self._fired_at = {
            name: at for name, at in self._fired_at.items() if name in self._open or now - at < self._hold
        }

    def _postable(self, alert: Alert, latest_start: int, ends: int) -> dict[str, Any]:
        labels = {
            "alertname": "OutlierIncident",
            "monitor": alert.monitor,
            "key": alert.key,
            "kind": alert.kind,
            "sensor": sensor(alert),
            "severity": alert.severity,
            "incident": alert.id,
        }
        onset = None if alert.started_at == NO_TIME else alert.started_at
        notes = {
            "summary": summary(alert),
            "onset": rfc3339(onset),
            "score": alert.score and f"{alert.score:.3g}",
            "muted_until": rfc3339(alert.muted_until),
            "link": self._links.to(alert),
        }
        return {
            "labels": {name: value for name, value in (self._settings.labels | labels).items() if value},
            "annotations": {name: value for name, value in notes.items() if value},
            # Alertmanager refuses an alert that ends before it starts, as one from a fast clock would.
            "startsAt": rfc3339(min(onset or latest_start, latest_start)),
            "endsAt": rfc3339(ends),
            "generatorURL": notes["link"],
        }

    def _post(self, alerts: list[dict[str, Any]]) -> None:
        """One instance is enough to page. The others catch up at the next resend."""
        if not alerts:
            return

        def post_to(url: str) -> UnavailableError | None:
            try:
                for first in range(0, len(alerts), ALERTS_PER_REQUEST):
                    self._post_part(url, alerts[first : first + ALERTS_PER_REQUEST])
            except UnavailableError as error:
                return error
            return None

        with ThreadPoolExecutor(len(self._urls)) as pool:
            answers = zip(self._urls, pool.map(post_to, self._urls), strict=True)
            errors = {url: error for url, error in answers if error}
        if errors.keys() == set(self._urls):
            raise UnavailableError("; ".join(map(str, errors.values())))
        for url in errors.keys() - self._unreachable:
            log.warning("One Alertmanager is missing alerts: %s", errors[url])
        self._unreachable = set(errors)
        self._deliveries.sent += len(alerts)
        self._deliveries.failures += len(errors)

    def _post_part(self, url: str, alerts: list[dict[str, Any]]) -> None:
        try:
            self._poster.post(url, alerts)
        except RefusedError as error:
            if error.code != HTTPStatus.BAD_REQUEST:
                raise
            # Alertmanager keeps the valid alerts and answers 400 for the rest, which no retry would mend.
            # A proxy's 400 means that none arrived. Only the proxy refuses an empty list too.
            self._poster.post(url, [])
            self._deliveries.failures += 1
            log.warning("Alertmanager took only some of %d alerts. Its log says why", len(alerts))
