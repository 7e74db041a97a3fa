"""Read one partition of the state topic, while the loop goes on with the others."""

import time
from concurrent.futures import Future
from dataclasses import dataclass

from monitor.stream.client.port import Admin, Reader, TopicPartition
from monitor.stream.runtime.context import WorkerContext


@dataclass(frozen=True, slots=True)
class Bounds:
    """Where things stood once the last owner's transactions had ended."""

    group_offsets: dict[TopicPartition, int]
    firsts: dict[TopicPartition, int]
    ends: dict[TopicPartition, int]


class Restore:
    def __init__(self, partition: int, context: WorkerContext, resharded_at: int) -> None:
        self.tp, self.resharded_at = (context.layout.topics.state, partition), resharded_at
        self.stored: dict[bytes, bytes] = {}
        self.moved_at = time.monotonic()
        self.is_read = False
        self._group, self._layout, self._poller = context.settings.name, context.layout, context.poller
        self._bounds: Bounds | None = None
        self._position = -1
        self._lookup: Future[Bounds | None] = self._poller.ask(self._look_up)

    def step(self, reader: Reader) -> Bounds | None:
        """Call after each poll. Return the bounds once all is in `stored`."""
        if not self._bounds:
            if not self._lookup.done():
                return None
            if not (bounds := self._lookup.result()):
                self._lookup = self._poller.ask(self._look_up)
                return None
            self._bounds = bounds
            reader.follow({self.tp: bounds.firsts[self.tp]})
        if not self.is_read:
            # By position, not by the last record: the log may end in a marker or an aborted transaction.
            if (position := reader.position(self.tp)) > self._position:
                self._position, self.moved_at = position, time.monotonic()
            if position < self._bounds.ends[self.tp]:
                return None
            reader.drop([self.tp])
            self.is_read = True
        # A reset may be waiting among the commands.
        commands = self._layout.topics.commands, 0
        return self._bounds if reader.position(commands) >= self._bounds.ends[commands] else None

    def abandon(self, reader: Reader) -> None:
        self._lookup.cancel()
        reader.drop([self.tp])

    def _look_up(self, admin: Admin) -> Bounds | None:
        topics, partition = self._layout.topics, self.tp[1]
        # On the merged route, partition 0 reads all of the input.
        inputs = [
            (topics.input, p) for p in ([partition] if partition else range(self._layout.input.partitions))
        ]
        # In this order. Once an offset is settled, the snapshots that go with it lie before the end.
        if (marks := admin.committed_offsets(self._group, inputs)) is None:
            return None
        tps = [*inputs, self.tp, (topics.commands, 0)]
        if (info := admin.describe(topics.repartition)) and partition < info.partitions:
            tps.append((topics.repartition, partition))
        offsets = {tp: mark.offset for tp, mark in marks.items()}
        return Bounds(offsets, admin.offsets(tps, "first"), admin.offsets(tps, "end"))
