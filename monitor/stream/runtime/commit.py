"""When to commit, and the one place where a transaction is written.

An alert commits its partition at once. Otherwise commits are as frequent as keeps them under a tenth of the
time, and the state topic under a modest rate. `schedule.py` chooses the keys that each one writes.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from monitor.core.views import Observer
from monitor.stream.client.group import Group
from monitor.stream.client.port import Client, Outgoing, Writer
from monitor.stream.client.watchdog import discard, within
from monitor.stream.runtime.outbox import Outbox
from monitor.stream.runtime.task import Task

log = logging.getLogger(__name__)

_LEAST_INTERVAL, _MOST_INTERVAL = 1.0, 60.0
_STATE_BYTES_PER_SECOND = 2 << 20
_ROUTINE_REST, _URGENT_REST = 10, 2
"""After a commit, the pause before the next of its kind, as a multiple of the time that it took."""
_LEAST_TIMEOUT = 15.0
"""A dead worker's open transaction holds up readers for this long."""
_SLOWEST_BYTES_PER_SECOND = 10 << 20
_MOST_TIMEOUT = 240.0
_MANY_MESSAGES = 20_000
_TRANSACTION_BYTES = 64 << 20
_FLUSH_BYTES = 8 << 20
_ALERTS_LOGGED = 20


class Committer:
    def __init__(self, client: Client, transactional_id: str, group: Group, observer: Observer) -> None:
        self._client, self._id, self._group, self._observer = client, transactional_id, group, observer
        self._timeout = max(_LEAST_TIMEOUT, min(2 * observer.vitals.timed_out_after, _MOST_TIMEOUT))
        self._writer = self._new_writer()
        self._routine_at, self._routine_cost = time.monotonic(), 0.0
        self._urgent_at, self._urgent_cost = 0.0, 0.0
        self._round: set[int] = set()
        """The partitions that the routine commit under way has yet to write."""

    def commit_due(self, tasks: Sequence[Task], is_behind: bool) -> bool:
        """Return whether anything was committed."""
        pressing = self._commit_pressing(tasks, is_behind)
        return self._commit_routine(tasks) or pressing

    def commit_all(self, tasks: Sequence[Task]) -> None:
        """Write every key, so that a restore has nothing to replay."""
        for task in tasks:
            task.schedule.catch_up()
        while due := [task for task in tasks if task.has_news]:
            self._transact(*next(_transactions(due)))

    def close(self) -> None:
        discard(self._writer)

    def _commit_pressing(self, tasks: Sequence[Task], is_behind: bool) -> bool:
        now = time.monotonic()
        # In a backlog an alert is late already, and catching up serves it better than haste.
        rest = (_ROUTINE_REST if is_behind else _URGENT_REST) * self._urgent_cost
        is_rested = now - self._urgent_at >= min(rest, _MOST_INTERVAL)

        due = [
            task
            for task in tasks
            if task.outbox.is_full or task.schedule.is_full or (task.outbox.is_urgent and is_rested)
        ]
        for transaction in _transactions(due):
            self._transact(*transaction)
            self._urgent_at = time.monotonic()
            self._urgent_cost = self._urgent_at - now
        return bool(due)

    def _commit_routine(self, tasks: Sequence[Task]) -> bool:
        """Write one transaction of a round over all partitions, so that an alert never waits for the rest."""
        now = time.monotonic()
        self._round &= {task.partition for task in tasks}
        if not self._round:
            if now - self._routine_at < self._interval(tasks):
                return False
            self._round = {task.partition for task in tasks if task.has_news}
            self._routine_cost = 0.0
        transaction = next(_transactions(task for task in tasks if task.partition in self._round), None)
        if transaction:
            self._transact(*transaction)
        self._routine_at = time.monotonic()
        self._routine_cost += self._routine_at - now
        return bool(transaction)

    def _interval(self, tasks: Sequence[Task]) -> float:
        if any(not task.committed for task in tasks):
            return _LEAST_INTERVAL
        by_size = sum(task.schedule.size for task in tasks) / _STATE_BYTES_PER_SECOND
        return min(max(_LEAST_INTERVAL, _ROUTINE_REST * self._routine_cost, by_size), _MOST_INTERVAL)

    def _transact(self, due: Sequence[Task], size: int) -> None:
        self._round -= {task.partition for task in due}
        # The snapshots of keys with events cannot be split, so many of them get more time.
        if (needed := 2 * size / _SLOWEST_BYTES_PER_SECOND) > 2 * self._timeout:
            self._timeout = needed
            discard(self._writer)
            self._writer = self._new_writer()
        prepared = [task.prepare() for task in due]
        outboxes = [outbox for outbox, _, _ in prepared]
        offsets = {tp: offset for _, _, own in prepared for tp, offset in own.items()}
        leases, writer = {task.partition: task.lease for task in due}, self._writer

        def write() -> int:
            writer.begin()
            output = chain.from_iterable(outbox.messages for outbox in outboxes)
            written = 0
            for part, part_size in _in_parts(chain(output, *(state for _, state, _ in prepared))):
                writer.write(part)
                written += part_size
            # The broker takes offsets only from a present member of the group. That fences a zombie.
            writer.commit(offsets, self._group.metadata_for(leases, self._timeout / 2))
            return written - sum(outbox.size for outbox in outboxes)

        vitals, started = self._observer.vitals, time.monotonic()
        try:
            state_bytes = within(self._timeout, write)
        except Exception:
            vitals.commit_failures += 1
            # The next session meets the same records, and would run out of time for good.
            is_large = sum(len(outbox.messages) for outbox in outboxes) >= _MANY_MESSAGES
            if is_large and time.monotonic() - started >= self._timeout:
                vitals.timed_out_after = self._timeout
            raise
        with self._observer.lock:
            vitals.commits += 1
            vitals.state_bytes_written += state_bytes
            for outbox in outboxes:
                vitals.tally += outbox.tally
                vitals.records_lost += outbox.lost
                vitals.keys_expired += outbox.expired
        _log(outboxes)

    def _new_writer(self) -> Writer:
        return within(self._timeout, lambda: self._client.writer(self._id, self._timeout))


def _transactions(due: Iterable[Task]) -> Iterator[tuple[list[Task], int]]:
    """Group tasks into transactions of a bounded size. Yield each with its size."""
    together, size = [], 0
    for task in due:
        together.append(task)
        # Small messages cost by their number.
        size += task.outbox.size + 500 * len(task.outbox.messages) + task.schedule.size
        if size >= _TRANSACTION_BYTES:
            yield together, size
            together, size = [], 0
    if together:
        yield together, size


def _in_parts(messages: Iterable[Outgoing]) -> Iterator[tuple[list[Outgoing], int]]:
    """Cut messages into lists, with their sizes. A producer's memory has no bound of its own."""
    part, size = [], 0
    for message in messages:
        part.append(message)
        size += len(message[3] or b"")
        if size >= _FLUSH_BYTES:
            yield part, size
            part, size = [], 0
    yield part, size


def _log(outboxes: Sequence[Outbox]) -> None:
    for note in chain.from_iterable(outbox.notes for outbox in outboxes):
        log.info("%s", note)
    alerts = [alert for outbox in outboxes for alert in outbox.alerts]
    for alert in alerts[:_ALERTS_LOGGED]:
        blamed = f", {alert.features[0].name!r}" if alert.features else ""
        log.info(
            "Alert %s %s: %r, %s %s (%s%s).",
            *(alert.id, alert.status, alert.key, alert.kind, alert.severity, alert.reason, blamed),
        )
    if len(alerts) > _ALERTS_LOGGED:
        log.info("And %d more alerts.", len(alerts) - _ALERTS_LOGGED)
