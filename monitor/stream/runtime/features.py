"""Settle a partition's features, where the config leaves them open."""

import logging
import time
from concurrent.futures import Future

from monitor.config.settings import Settings
from monitor.core.errors import MonitorError, UnavailableError
from monitor.core.types import Messages
from monitor.pipeline.shape import with_stored_features
from monitor.records.decoder import choose_features
from monitor.records.settings import RecordsSettings
from monitor.state.schema import Shape
from monitor.stream.client.history import sample_topic
from monitor.stream.client.port import Client
from monitor.stream.runtime.poller import AdminPoller

log = logging.getLogger(__name__)

_SAMPLE, _ENOUGH, _FEWEST = 2000, 30, 3
"""With three records, one odd one is outvoted."""
_PATIENCE_SECONDS = 5.0
_RETRY_SECONDS = 0.5


class FeatureChoice:
    def __init__(
        self, settings: Settings, baseline: Shape | None, client: Client, poller: AdminPoller
    ) -> None:
        self._settings, self._client, self._poller = settings, client, poller
        records = with_stored_features(settings.records, baseline) if baseline else settings.records
        self._given = records if records.features else None
        self._found: RecordsSettings | None = None
        self._sample: Future[list[Messages]] | None = None
        self._asked_at = 0.0
        self._first_seen_at: float | None = None
        self._told: set[str] = set()

    def forget(self) -> None:
        self._found = None

    def stored(self, records: RecordsSettings, shape: Shape) -> RecordsSettings:
        """Return settings with a partition's stored features, which those that have none then take too."""
        self._found = with_stored_features(self._settings.records, shape)
        return with_stored_features(records, shape)

    def chosen(self, is_under_way: bool) -> RecordsSettings | None:
        """Return settings with features, or None until the topic has shown enough. Never waits."""
        if not (self._given or self._found):
            self._found = self._from_sample(newest=is_under_way or self._settings.kafka.start == "latest")
        return self._given or self._found

    def _from_sample(self, newest: bool) -> RecordsSettings | None:
        now, topic, records = time.monotonic(), self._settings.kafka.topic, self._settings.records
        if not self._sample and now - self._asked_at > _RETRY_SECONDS:
            self._sample = self._poller.ask(
                lambda admin: sample_topic(self._client, admin, topic, _SAMPLE, newest)
            )
        if not (self._sample and self._sample.done()):
            return None
        answer, self._sample, self._asked_at = self._sample, None, now
        sample = answer.result()
        count = sum(value is not None for messages in sample for value in messages.values)
        if count >= _FEWEST:
            self._first_seen_at = self._first_seen_at or now
        if count < _ENOUGH and now - (self._first_seen_at or now) < _PATIENCE_SECONDS:
            self._tell(logging.INFO, f"Waiting for records in {topic}, to choose the features from.")
            return None
        try:
            return records.with_features(choose_features(records, sample))
        except MonitorError as error:
            if count >= _ENOUGH and not isinstance(error, UnavailableError):
                raise MonitorError(f"{topic}: {error}") from None
            self._tell(logging.ERROR, f"{topic}: {error}")
            return None

    def _tell(self, level: int, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            log.log(level, "%s", message)
