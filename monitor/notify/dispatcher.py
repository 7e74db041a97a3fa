"""Carry alerts from a feed to one receiver, on a thread of its own, so a dead receiver holds up nothing else.

An alert leaves the feed only once the receiver has taken it. A crash can repeat one, and cannot lose one.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from monitor.core.errors import MonitorError
from monitor.core.types import Alert
from monitor.export.registry import StatusRegistry

log = logging.getLogger(__name__)

TURN_SECONDS = 0.2
LONGEST_BACKOFF = 30.0
STOP_PATIENCE = 5.0


class Feed(Protocol):
    def read(self, seconds: float) -> Sequence[Alert]:
        """Wait so long for news. Return every alert that is not yet acknowledged, each key's in order."""

    def acknowledge(self, alerts: Sequence[Alert]) -> None: ...

    def close(self) -> None: ...


class Receiver(Protocol):
    """`now` is the wall clock."""

    def review(self, incidents: Sequence[Alert], now: int) -> None:
        """Take note of the incidents that are open on this worker."""

    def deliver(self, waiting: Sequence[Alert], now: int) -> Sequence[Alert]:
        """Send what is due, and return the waiting alerts that need nothing more. Raise if it fails."""


class _Retry:
    """One step of a turn. While it fails it is tried ever less often, and logged when its cause changes."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._backoff = 0.0
        self._next_at = 0.0
        self.problem: str | None = None

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_at

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if str(error) != self.problem:
                unforeseen = not isinstance(error, MonitorError)
                log.warning("Cannot %s, and will keep trying: %s", self._what, error, exc_info=unforeseen)
            self.problem = str(error)
            self._backoff = min(LONGEST_BACKOFF, 2 * self._backoff or 0.5)
            self._next_at = time.monotonic() + self._backoff
        else:
            if self.problem is not None:
                log.info("Able to %s again", self._what)
            self.problem, self._backoff = None, 0.0


class Dispatcher:
    """Runs for the length of a `with` block."""

    def __init__(self, name: str, feed: Feed, receiver: Receiver, registry: StatusRegistry) -> None:
        self._feed, self._receiver, self._registry = feed, receiver, registry
        self._deliveries = registry.deliveries[name]
        self._reading = _Retry(f"read alerts for the {name}")
        self._sending = _Retry(f"notify the {name}")
        self._review_at = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"notify-{name}", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(STOP_PATIENCE)

    def _run(self) -> None:
        while not self._stop.is_set():
            self._turn()
            self._deliveries.failing = self._reading.problem is not None or self._sending.problem is not None
        self._feed.close()

    def _turn(self) -> None:
        waiting: Sequence[Alert] = ()
        if self._reading.due:
            with self._reading.attempt():
                waiting = self._feed.read(TURN_SECONDS)
        else:
            self._stop.wait(TURN_SECONDS)
        # Open incidents are still resent while Kafka is away, or Alertmanager would take them for resolved.
        if self._sending.due:
            with self._sending.attempt():
                self._review()
                self._feed.acknowledge(self._receiver.deliver(waiting, time.time_ns()))
            self._deliveries.failures += self._sending.problem is not None

    def _review(self) -> None:
        if time.monotonic() < self._review_at:
            return
        cpu = time.thread_time()
        with self._registry.lock:
            incidents = self._registry.open_incidents()
        self._receiver.review(incidents, time.time_ns())
        # However many incidents are open, looking at them takes a fiftieth of the time at most.
        self._review_at = time.monotonic() + max(1.0, 50 * (time.thread_time() - cpu))
