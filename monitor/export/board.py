"""The board: where the loop posts what it did, and the metrics, the page and the notifier read it.

Posting is cheap and reading does the work, because batches are many and readers are few.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from monitor.export.recents import Recents
from monitor.export.settings import HttpSettings
from monitor.model.compiled import entry
from monitor.types import SECOND, Alert, Floats, Longs, Result
from monitor.views import View, Vitals

SCORE_BOUNDS = (0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 5.0, 10.0, 100.0)
BATCH_BOUNDS = (0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0)


@entry
def _count(values: Floats, bounds: Floats, counts: Longs) -> float:
    total = 0.0
    for value in values:
        if not np.isnan(value):
            bucket = 0
            for bound in bounds:
                bucket += value > bound
            counts[bucket] += 1
            total += value
    return total


class Histogram:
    """Counts of values up to each bound and above the last. NaN is not counted."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = np.array(bounds)
        self.counts = np.zeros(len(bounds) + 1, np.int64)
        self.total = 0.0

    def add(self, values: Floats) -> None:
        self.total += _count(values, self.bounds, self.counts)


@dataclass(slots=True)
class Share:
    """One partition that this worker holds."""

    view: View
    recents: Recents
    opened: dict[str, tuple[int, Alert]] = field(default_factory=dict)
    """The latest incidents to open, by id, with the time at which they did. Oldest first."""


@dataclass(slots=True)
class Deliveries:
    """How one receiver of notifications is doing. Only its own thread writes."""

    sent: int = 0
    failures: int = 0
    failing: bool = False


Health = Literal["ok", "waiting", "stalled"]


class Board:
    """Implements `views.Observer`. Read its fields only while holding `lock`."""

    def __init__(self, name: str, settings: HttpSettings) -> None:
        self.name = name
        self.settings = settings
        self.url = ""
        """The status page's address as people reach it, once it is served."""
        self.lock = threading.RLock()
        self.vitals = Vitals(progress_at=time.monotonic())
        self.shares: dict[int, Share] = {}
        self.scores = Histogram(SCORE_BOUNDS)
        self.batch_seconds = Histogram(BATCH_BOUNDS)
        self.outliers = 0
        self.last_record_at: int | None = None
        self.deliveries: dict[str, Deliveries] = {}
        self._window = int(settings.peak_window * SECOND)

    def attach(self, partition: int, view: View) -> None:
        recents = Recents(self._window, int(self.settings.history_step * SECOND))
        self.shares[partition] = Share(view, recents)

    def detach(self, partition: int) -> None:
        self.shares.pop(partition, None)

    def observe(self, partition: int, result: Result, seconds: float) -> None:
        if not len(result.batch):
            return
        now = self.last_record_at = time.time_ns()
        share = self.shares[partition]
        share.recents.note(result, now)
        self.scores.add(result.scores.score)
        self.batch_seconds.add(np.array([seconds]))
        self.outliers += len(result.scores.outlier_rows)
        for alert in result.scores.alerts:
            if alert.status == "firing":
                share.opened[alert.id] = (now, alert)
                if len(share.opened) > self.settings.max_key_series:
                    del share.opened[next(iter(share.opened))]
            elif alert.id in share.opened:
                at, opening = share.opened[alert.id]
                share.opened[alert.id] = (
                    at,
                    replace(opening, severity=alert.severity, escalated=alert.escalated),
                )

    def forget(self, partition: int, keys: Sequence[str]) -> None:
        for key in keys:
            self.shares[partition].recents.forget(key)

    def health(self) -> tuple[Health, str]:
        """Return the loop's state, and the same in words. Takes no lock, since a stuck loop may hold it."""
        idle = time.monotonic() - self.vitals.progress_at
        problem = self.vitals.problem
        if idle > self.settings.stall_after:
            return "stalled", f"no progress for {idle:.0f} s" + (f": {problem}" if problem else "")
        if not self.vitals.consuming:
            return "waiting", problem or "not consuming yet"
        return "ok", "consuming"

    def open_incidents(self) -> list[Alert]:
        """Return them with the end of their key's mute, which may have passed."""
        incidents = []
        for share in self.shares.values():
            mutes = share.view.mutes()
            for alert in share.view.open_incidents():
                until = mutes.get(alert.key)
                incidents.append(alert if until == alert.muted_until else replace(alert, muted_until=until))
        return incidents

    def just_opened(self, now: int) -> list[Alert]:
        """Return the incidents that opened within the peak window, whether or not they are still open."""
        entries = (entry for share in self.shares.values() for entry in share.opened.values())
        return [alert for at, alert in entries if now - at < self._window]

    def mutes(self, now: int) -> dict[str, int]:
        """Return the end of each mute that is in force."""
        mutes = (mute for share in self.shares.values() for mute in share.view.mutes().items())
        return {key: until for key, until in mutes if until > now}
