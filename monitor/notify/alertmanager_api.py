"""Post alerts to each instance of an Alertmanager cluster, through its v2 API and by its own clock."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

from monitor.core.errors import UnavailableError
from monitor.core.http import RefusedError
from monitor.core.types import SECOND, rfc3339
from monitor.export.registry import Deliveries
from monitor.export.settings import AlertmanagerSettings
from monitor.notify.post import BatchSize, Poster

log = logging.getLogger(__name__)

LEASE = 15 * 60 * SECOND
"""How long Alertmanager keeps an alert firing without news. It outlasts a restart."""
ALERTS_PER_REQUEST = 500


@dataclass(frozen=True, slots=True)
class Postable:
    labels: dict[str, str]
    annotations: dict[str, str]
    period: tuple[int, int] | None = None
    """When an alert that has ended was firing, by our clock."""


class _Instance:
    def __init__(
        self, url: str, settings: AlertmanagerSettings, poster: Poster, deliveries: Deliveries
    ) -> None:
        self.url = f"{url.rstrip('/').removesuffix('/api/v2/alerts')}/api/v2/alerts"
        self._poster, self._deliveries = poster, deliveries
        self._size = BatchSize(ALERTS_PER_REQUEST, settings.timeout)

    def post(self, alerts: Sequence[Postable]) -> UnavailableError | None:
        try:
            skew = self._skew()
            while alerts:
                part, alerts = alerts[: self._size.alerts], alerts[self._size.alerts :]
                with self._size.request(len(part)):
                    self._post_part([_fields(alert, skew) for alert in part])
        except UnavailableError as error:
            return error
        return None

    def _skew(self) -> int:
        """Return how far its clock is ahead of ours, at least. Its `Date` header has whole seconds."""
        date = self._poster.post(self.url, [])["Date"]
        with suppress(ValueError):
            return int(parsedate_to_datetime(date).timestamp()) * SECOND - time.time_ns()
        return -SECOND

    def _post_part(self, alerts: list[dict[str, Any]]) -> None:
        try:
            self._poster.post(self.url, alerts)
        except RefusedError as error:
            if error.code != HTTPStatus.BAD_REQUEST:
                raise
            # Alertmanager keeps the valid alerts and answers 400 for the rest, which no retry would mend.
            # A proxy's 400 would mean that none arrived, but the proxy has just passed an empty list.
            self._deliveries.failures += 1
            log.warning("Alertmanager took only some of %d alerts. Its log says why", len(alerts))


def _fields(alert: Postable, skew: int) -> dict[str, Any]:
    # Alertmanager skips `group_wait` for an alert that started longer ago, and keeps the earliest start that
    # it was given. It ignores an end that lies in its future and before the end that it has.
    now = time.time_ns()
    starts, ends = alert.period or (now + SECOND, now + LEASE)
    return {
        "labels": alert.labels,
        "annotations": alert.annotations,
        "startsAt": rfc3339(starts + skew),
        "endsAt": rfc3339(ends + skew),
        "generatorURL": alert.annotations["link"],
    }


class Cluster:
    def __init__(self, settings: AlertmanagerSettings, poster: Poster, deliveries: Deliveries) -> None:
        self._instances = [_Instance(url, settings, poster, deliveries) for url in settings.urls]
        self._deliveries = deliveries
        self._unreachable: set[str] = set()

    def post(self, alerts: Sequence[Postable]) -> None:
        """One instance is enough to page. The others catch up at the next resend."""
        if not alerts:
            return
        with ThreadPoolExecutor(len(self._instances)) as pool:
            answers = list(pool.map(lambda instance: instance.post(alerts), self._instances))
        errors = {it.url: error for it, error in zip(self._instances, answers, strict=True) if error}
        if all(answers):
            raise UnavailableError("; ".join(map(str, errors.values())))
        for url in errors.keys() - self._unreachable:
            log.warning("One Alertmanager is missing alerts: %s", errors[url])
        self._unreachable = set(errors)
        self._deliveries.sent += len(alerts)
        self._deliveries.failures += len(errors)
