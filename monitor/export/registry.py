"""The status registry: where the loop posts what it did, and the metrics, the page and the notifier read it.

Posting is cheap and reading does the work, because batches are many and readers are few.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

import numpy as np

from monitor.core.types import SECOND, Alert, Floats, Longs, Result
from monitor.core.views import View, Vitals
from monitor.export.incidents import IncidentList
from monitor.export.key_status import Json, key_status
from monitor.export.recents import Recents
from monitor.export.settings import HttpSettings
from monitor.jit.compiled import entry

Entry = TypeVar("Entry")

READINGS_BYTES = 64 << 20
"""For the sensors' charts of all this worker's keys."""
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
    opened: OrderedDict[str, int] = field(default_factory=OrderedDict)
    """When the latest incidents opened, by id."""
    brief: OrderedDict[str, tuple[int, Alert]] = field(default_factory=OrderedDict)
    """Those of them that have resolved."""


def _keep_latest(entries: OrderedDict[str, Entry], name: str, entry: Entry, most: int) -> None:
    entries[name] = entry
    if len(entries) > most:
        entries.popitem(last=False)


@dataclass(slots=True)
class Deliveries:
    """How one receiver of notifications is doing. Only its own thread writes."""

    sent: int = 0
    failures: int = 0
    failing: bool = False


Health = Literal["ok", "waiting", "stalled"]


class StatusRegistry:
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
        self.incidents = IncidentList()
        self.ask_other_workers: Callable[[str], Json | None] | None = None
        """Gets the status of a key that is held elsewhere. Call it without the lock."""
        self._window = int(settings.peak_window * SECOND)

    def attach(self, partition: int, view: View) -> None:
        recents = Recents(self._window, int(self.settings.history_step * SECOND), self._spare_bytes)
        self.shares[partition] = Share(view, recents)

    def _spare_bytes(self) -> int:
        return READINGS_BYTES - sum(share.recents.readings_bytes for share in self.shares.values())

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
                _keep_latest(share.opened, alert.id, now, self.settings.max_key_series)
            elif alert.id in share.opened:
                brief = (share.opened.pop(alert.id), alert)
                _keep_latest(share.brief, alert.id, brief, self.settings.max_key_series)

    def forget(self, partition: int, keys: Sequence[str]) -> None:
        for key in keys:
            self.shares[partition].recents.forget(key)

    def key_status(self, key: str, most_sensors: int | None = None) -> Json | None:
        with self.lock:
            for partition, share in self.shares.items():
                if status := key_status(key, share.view, share.recents, most_sensors):
                    return status | {"partition": partition}
        return None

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
        incidents: list[Alert] = []
        for share in self.shares.values():
            alerts, mutes = share.view.open_incidents(), share.view.mutes()
            if mutes:
                alerts = [replace(a, muted_until=mutes[a.key]) if a.key in mutes else a for a in alerts]
            incidents += alerts
        return incidents

    def freshened(self, alert: Alert) -> Alert:
        """Return an open incident with the blame of its latest outlier, which is too dear to get for all."""
        for share in self.shares.values():
            if alert.kind == "process" and (detail := share.view.describe(alert.key)):
                return next((each for each in detail.incidents if each.id == alert.id), alert)
        return alert

    def just_resolved(self, now: int) -> list[Alert]:
        """Return the incidents that both opened and resolved within the peak window."""
        entries = (entry for share in self.shares.values() for entry in share.brief.values())
        return [alert for at, alert in entries if now - at < self._window]

    def mutes(self, now: int) -> dict[str, int]:
        """Return the end of each mute that is in force."""
        mutes = (mute for share in self.shares.values() for mute in share.view.mutes().items())
        return {key: until for key, until in mutes if until > now}
