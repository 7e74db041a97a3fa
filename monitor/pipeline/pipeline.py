"""Decoded records in, scores and alerts out. `run`, `score`, `demo` and `backtest` all go through here."""

from collections.abc import Mapping
from dataclasses import replace

from monitor.core.types import NO_TIME, Alert, Batch, Result
from monitor.core.views import KeyDetail, Overview
from monitor.detect.engine import Engine
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.registry import KeyRegistry, KeySettings
from monitor.pipeline.silence import Heartbeats
from monitor.records.rows import RowBuilder
from monitor.records.settings import RecordsSettings

_DEFAULT_KEYS = KeySettings()
_PASSER_BY_RECORDS, _PASSER_BY_SECONDS = 3, 60


class Pipeline:
    """Everything known about the keys of one partition or file. It is a `views.View`."""

    def __init__(
        self,
        name: str,
        records: RecordsSettings,
        detector: DetectorSettings,
        keys: KeySettings = _DEFAULT_KEYS,
    ) -> None:
        self.name, self.records, self.detector = name, records, detector
        self.rows = RowBuilder(records)
        self.features = self.rows.features
        self.engine = Engine(detector, self.features, name)
        self.registry = KeyRegistry(keys, self.engine.bytes_per_key)
        self.heartbeats = Heartbeats(keys, name, self.registry.slots)
        self.muted_until: dict[str, int] = {}
        self.before_command: dict[str, bytes] = {}
        """A key's models as they stood before an operator last replaced them."""
        self.baseline: Mapping[str, bytes] = {}
        """Models for keys to start from when they first appear."""
        self.topic_alerts: list[Alert] = []
        """What is open about the whole topic, in the one pipeline that speaks for it."""
        self._expire_after = keys.expire_after

    def process(self, batch: Batch, now: int | None = None) -> Result:
        """Score a batch. A live source gives `now`, the time at which it read the records."""
        slots, newcomers = self.registry.admit(batch)
        for key in newcomers:
            if key in self.baseline:
                self.engine.adopt(key, self.baseline[key], NO_TIME, "")
        back_from_silence = [] if now is None else self.heartbeats.hear(batch, slots, now)
        result = self._score(self.rows.build(batch))
        result.scores.alerts[:0] = back_from_silence
        return result

    def close_idle(self, now: int) -> Result:
        """Score the half-built rows that have waited long enough."""
        return self._score(self.rows.close_idle(now))

    def finish(self) -> Result:
        """Score all half-built rows, at the end of the input."""
        return self._score(self.rows.finish())

    def _score(self, batch: Batch) -> Result:
        return Result(batch, self.engine.process(batch))

    def expired(self, now: int) -> list[str]:
        """Return the keys to forget. A full registry drops passers-by too, so a flood cannot hold it."""
        idle = self.heartbeats.idle(now, self._expire_after)
        if not self.registry.room:
            idle += self.heartbeats.idle(now, _PASSER_BY_SECONDS, fewer_than=_PASSER_BY_RECORDS)
        details = {key: self.engine.describe(key) for key in idle}
        return [key for key, it in details.items() if not (it and (it.incidents or it.state == "pinned"))]

    def forget(self, key: str, now: int, reason: str) -> list[Alert]:
        """Drop all that is known about a key. Return the alerts that this resolves."""
        alerts = self.engine.forget(key, now, reason) + self.heartbeats.forget(key, now, reason)
        self.rows.forget(key)
        self.registry.slots.remove(key)
        self.muted_until.pop(key, None)
        self.before_command.pop(key, None)
        return alerts

    @property
    def max_keys(self) -> int:
        return self.registry.capacity

    def overview(self) -> Overview:
        return self.engine.overview()

    def describe(self, key: str) -> KeyDetail | None:
        detail, silence = self.engine.describe(key), self.heartbeats.alerts.get(key)
        return replace(detail, incidents=(*detail.incidents, silence)) if detail and silence else detail

    def open_incidents(self) -> list[Alert]:
        return [*self.engine.open_incidents(), *self.heartbeats.alerts.values(), *self.topic_alerts]

    def mutes(self) -> Mapping[str, int]:
        return self.muted_until
