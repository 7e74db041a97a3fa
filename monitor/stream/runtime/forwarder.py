"""Read the input's partitions in the order of their timestamps, and send each row to its key's partition.

One task does this for the whole topic, because a merge needs all partitions side by side. A partition with
nothing to read holds up no other: once it has been read to its end, the rows that the others had a moment
before that are free to go. The moment lets one producer's writes to several partitions all arrive.
"""

import time
from collections import deque
from concurrent.futures import Future

from monitor.core.types import Batch, Messages
from monitor.records.merge import Merger
from monitor.records.settings import RecordsSettings
from monitor.stream.runtime.context import WorkerContext
from monitor.stream.runtime.dead_letters import dead_letters
from monitor.stream.runtime.outbox import Outbox
from monitor.stream.runtime.repartition import pack_rows

_MOMENT_SECONDS = 0.15
_WAITING_BYTES = 64 << 20
Offsets = dict[int, int]


class Forwarder:
    def __init__(self, context: WorkerContext, offsets: Offsets, records: RecordsSettings) -> None:
        self.positions = dict(offsets)
        """The next record to read, in each partition of the input."""
        self.paused: set[int] = set()
        """Partitions that are far ahead of the others."""
        self._context, self._topics = context, context.layout.topics
        chosen = () if context.settings.records.features else records.features or ()
        self._features = [name for name in chosen if name not in records.derive]
        self._merger = Merger(offsets)
        self._letters: dict[int, deque[tuple[int, bytes]]] = {partition: deque() for partition in offsets}
        self._ends = self._earlier_ends = dict.fromkeys(offsets, -1)
        self._ends_at = 0.0
        self._next_ends: Future[Offsets] | None = None

    @property
    def offsets(self) -> Offsets:
        """The first record of each partition that has not been passed on."""
        waiting = {partition: self._merger.first_offset(partition) for partition in self.positions}
        return self.positions | {partition: at for partition, at in waiting.items() if at is not None}

    @property
    def is_waiting(self) -> bool:
        return bool(self._merger)

    def add(self, messages: Messages, batch: Batch) -> None:
        # Written now, while the payloads are at hand, and sent when their records have their turn.
        offsets = sorted({rejection.position for rejection in batch.rejections})
        letters = dead_letters(self._context.settings.name, messages.topic, batch.rejections, messages)
        self._letters[messages.partition].extend(zip(offsets, letters, strict=True))
        self._merger.add(messages.partition, batch)
        self.positions[messages.partition] = messages.offsets[-1] + 1

    def wants_positions(self) -> bool:
        """Call on each turn. Return whether `positions` should now be moved past transaction markers."""
        if not self._merger or time.monotonic() - self._ends_at < _MOMENT_SECONDS:
            return False
        if not self._next_ends:
            tps = [(self._topics.input, partition) for partition in self.positions]
            self._next_ends = self._context.poller.ask(
                lambda admin: {tp[1]: end for tp, end in admin.offsets(tps, "end").items()}
            )
        return self._next_ends.done()

    def forward(self, outbox: Outbox) -> None:
        if not self._merger:
            return
        self._release(outbox)
        if self._next_ends and self._next_ends.done():
            ends, self._next_ends, self._ends_at = self._next_ends.result(), None, time.monotonic()
            # A partition that is still on its way to an end keeps that end, or it might never reach one.
            if all(at >= self._ends[partition] for partition, at in self._reading().items()):
                self._earlier_ends, self._ends = self._ends, ends
                self._release(outbox)
        most = _WAITING_BYTES // len(self.positions)
        for partition, letters in self._letters.items():
            size = self._merger.size(partition) + sum(len(letter) for _, letter in letters)
            if size > most:
                self.paused.add(partition)
            elif size <= most // 2:
                self.paused.discard(partition)

    def _reading(self) -> Offsets:
        """Return the positions of the partitions that have no rows waiting."""
        return {p: at for p, at in self.positions.items() if self._merger.first_offset(p) is None}

    def _release(self, outbox: Outbox) -> None:
        clock, complete = self._merger.clock_before(self._earlier_ends), {}
        if clock is not None:
            complete = {
                partition: clock for partition, at in self.positions.items() if at >= self._ends[partition]
            }
        if not (batch := self._merger.take(complete)):
            return
        packed = pack_rows(batch, len(self.positions), self._features)
        outbox.add([(self._topics.repartition, home, None, message) for home, message in packed], urgent=True)
        if batch.rejections:
            outbox.tally.rejections.update(rejection.status for rejection in batch.rejections)
            self._context.rejection_log.note_rejections(batch.rejections)
            for partition, offset in self.offsets.items():
                letters = self._letters[partition]
                while letters and letters[0][0] < offset:
                    outbox.add([(self._topics.dead_letters, None, None, letters.popleft()[1])])
