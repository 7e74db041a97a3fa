"""Carry the incident log to one receiver, on a thread of its own, so a dead receiver holds up nothing else.

Its offset passes an entry only once the receiver has taken it. A crash can repeat one, and cannot lose one.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from monitor.core.entries import Entry, Handover
from monitor.core.errors import MonitorError
from monitor.export.registry import Deliveries
from monitor.notify.notices import Notice, NoticeQueue
from monitor.notify.summary import Summary

log = logging.getLogger(__name__)

TURN_SECONDS = 0.2
LONGEST_BACKOFF = 30.0
MOST_WAITING = 50_000
"""With so many notices waiting, reading pauses."""
_STOP_PATIENCE = 5.0


class Feed(Protocol):
    @property
    def position(self) -> int:
        """The offset after all that was read."""

    @property
    def is_behind(self) -> bool:
        """Whether some of what the log held at the handover is still unread."""

    def is_ours(self) -> bool: ...

    def take_over(self) -> Handover | None: ...

    def read(self) -> list[tuple[int, Entry]]: ...

    def commit(self, offset: int, note: str) -> None: ...

    def close(self) -> None: ...


class Receiver(Protocol):
    """`now` is the wall clock. A call that fails raises, and is made again."""

    def deliver(self, waiting: Sequence[Notice], now: int) -> int:
        """Send what is due. Return how many notices, from the first on, need nothing more."""

    def summarize(self, summary: Summary, now: int) -> None: ...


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

    def __init__(
        self,
        name: str,
        feed: Feed,
        open_receiver: Callable[[Sequence[Entry], int], Receiver],
        deliveries: Deliveries,
        timeout: float,
    ) -> None:
        """`open_receiver` takes the incidents known at a handover, and the time. `timeout` is a request's."""
        self._feed, self._open_receiver, self._deliveries = feed, open_receiver, deliveries
        self._receiver: Receiver | None = None
        self._queue, self._timeout = NoticeQueue(), timeout
        self._reading = _Retry(f"read the incident log for the {name}")
        self._sending = _Retry(f"notify the {name}")
        self._committing = _Retry(f"store the {name}'s place in the incident log")
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"notify-{name}", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        # A request that is cut off would be made again by the next worker.
        self._thread.join(self._timeout + _STOP_PATIENCE)

    def _run(self) -> None:
        while not self._stop.is_set():
            self._turn()
            steps = self._reading, self._sending, self._committing
            self._deliveries.failing = any(step.problem is not None for step in steps)
        self._feed.close()

    def _turn(self) -> None:
        has_waited = False
        if self._reading.due:
            with self._reading.attempt():
                has_waited = self._read()
        # Only the rest of the log can show that an incident is over, so a backlog is read first.
        if has_waited and self._feed.is_behind:
            return
        if not has_waited:
            self._stop.wait(TURN_SECONDS)
        # Open incidents are still resent while Kafka is away, or Alertmanager would take them for resolved.
        if self._receiver and self._sending.due:
            with self._sending.attempt():
                self._send(self._receiver)
            self._deliveries.failures += self._sending.problem is not None
        if self._receiver and (self._committing.due or self._stop.is_set()):
            with self._committing.attempt():
                self._commit()

    def _read(self) -> bool:
        """Return whether the feed was asked for entries, which takes a moment."""
        if not self._feed.is_ours():
            self._receiver = None
            if not (handover := self._feed.take_over()):
                return False
            self._receiver = self._open_receiver(handover.known, time.time_ns())
            self._queue = NoticeQueue(Summary.from_note(handover.note))
            for entry in handover.owed:
                self._queue.add(entry, None)
        if len(self._queue) >= MOST_WAITING:
            return False
        for offset, entry in self._feed.read():
            self._queue.add(entry, offset)
        return True

    def _send(self, receiver: Receiver) -> None:
        queue, now = self._queue, time.time_ns()
        queue.take(receiver.deliver(queue.due(now), now), now)
        if queue.summary and queue.summary.is_due(now):
            receiver.summarize(queue.summary, time.time_ns())
            queue.summary = None

    def _commit(self) -> None:
        if (offset := self._queue.settled(self._feed.position)) is not None:
            self._feed.commit(offset, self._queue.summary.note if self._queue.summary else "")
