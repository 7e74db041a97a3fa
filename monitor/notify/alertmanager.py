"""Keep Alertmanager's alerts in step with the incident log.

Labels are an alert's identity, and routing needs severity among them. An incident that escalates therefore
keeps its warning and gains a critical alert, and both resolve together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from monitor.core.entries import Entry
from monitor.core.types import SECOND, Alert, Severity, rfc3339
from monitor.export.settings import AlertmanagerSettings
from monitor.export.wording import each_severity, sensor, summary
from monitor.notify.alertmanager_api import Cluster, Postable
from monitor.notify.links import Links
from monitor.notify.notices import Notice, notices_of
from monitor.notify.summary import Summary

RESEND_RESOLVED_FOR = 5 * 60 * SECOND

Identity = tuple[str, Severity]


@dataclass(frozen=True, slots=True)
class _Posted:
    alert: Alert
    fired_at: int
    ends_at: int | None = None
    is_over: bool = False
    """Alertmanager has been told of the end."""


class Alertmanager:
    """Implements `dispatcher.Receiver`. Posting an alert again is harmless, so a failed turn is redone."""

    def __init__(
        self, settings: AlertmanagerSettings, cluster: Cluster, links: Links, known: Sequence[Entry], now: int
    ) -> None:
        self._settings, self._cluster, self._links = settings, cluster, links
        self._hold = int(settings.min_firing * SECOND)
        self._resent_at: int | None = None
        self._posted: dict[Identity, _Posted] = {}
        for entry in known:
            # The last worker may have left an end unposted, and an alert that it had only just fired.
            for notice in notices_of(entry)[-1:]:
                for alert in each_severity(notice.alert):
                    fired_at = min(entry.logged_at, now)
                    is_firing = entry.is_open and notice.action != "withdraw"
                    ends_at = None if is_firing else fired_at + self._hold
                    self._posted[alert.id, alert.severity] = _Posted(alert, fired_at, ends_at)

    def deliver(self, waiting: Sequence[Notice], now: int) -> int:
        changed: dict[Identity, _Posted] = {}
        news = set()
        for notice in waiting:
            if notice.action in ("summarize", "skip"):
                continue
            alerts = {(alert.id, alert.severity): alert for alert in each_severity(notice.alert)}
            before = {name: it for name in alerts if (it := changed.get(name) or self._posted.get(name))}
            if notice.alert.status == "resolved" or notice.action == "withdraw":
                changed |= self._ended(alerts, before, notice, now)
                continue
            for name, alert in alerts.items():
                is_new = notice.action == "tell" or name not in before
                changed[name] = _Posted(alert, now if is_new else before[name].fired_at)
                news |= {name} if is_new else set()

        resending = (
            self._resent_at is None or now - self._resent_at >= self._settings.resend_interval * SECOND
        )
        due = {}
        for name, it in (self._posted | changed).items():
            is_over = it.ends_at is not None and it.ends_at <= now and name not in news
            if is_over != it.is_over:
                due[name] = replace(it, is_over=is_over)
            elif name in news or (resending and (it.ends_at is None or is_over)):
                due[name] = it
        self._cluster.post([self._postable(it) for it in due.values()])

        self._posted |= changed | due
        if resending:
            self._resent_at = now
            self._posted = {
                name: it
                for name, it in self._posted.items()
                if not it.is_over or now - (it.ends_at or 0) < RESEND_RESOLVED_FOR
            }
        return len(waiting)

    def summarize(self, summary: Summary, now: int) -> None:
        """It is never resent, so it ends with its lease."""
        self._cluster.post([self._described(summary.alert, summary.text, self._links.to_all)])

    def _ended(
        self, alerts: dict[Identity, Alert], before: dict[Identity, _Posted], notice: Notice, now: int
    ) -> dict[Identity, _Posted]:
        # Alertmanager tells nobody of an alert that ends within its group_wait, so a brief one is held.
        fired_at = max((it.fired_at for it in before.values()), default=now - self._hold)
        ends_at = now if notice.action == "withdraw" else max(now, fired_at + self._hold)
        unknown = _Posted(notice.alert, now)
        return {
            name: replace(it, alert=alert, ends_at=it.ends_at or ends_at)
            for name, alert in alerts.items()
            for it in [before.get(name, unknown)]
        }

    def _postable(self, posted: _Posted) -> Postable:
        postable = self._described(posted.alert, summary(posted.alert), self._links.to(posted.alert))
        if posted.is_over and posted.ends_at is not None:
            return replace(postable, period=(min(posted.fired_at, posted.ends_at), posted.ends_at))
        return postable

    def _described(self, alert: Alert, text: str, link: str) -> Postable:
        labels = {
            "alertname": "OutlierIncident",
            "monitor": alert.monitor,
            "key": alert.key,
            "kind": alert.kind,
            "sensor": sensor(alert),
            "severity": alert.severity,
            "incident": alert.id,
        }
        notes = {
            "summary": text,
            "onset": rfc3339(alert.started_at),
            "score": f"{alert.score:.3g}" if alert.score else None,
            "muted_until": rfc3339(alert.muted_until),
            "link": link,
        }
        return Postable(
            {name: value for name, value in (self._settings.labels | alert.labels | labels).items() if value},
            {name: value for name, value in notes.items() if value},
        )
