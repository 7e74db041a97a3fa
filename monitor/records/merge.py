"""Merge the partitions of a topic by Kafka timestamp, each keeping its own order.

A backlog is read a long stretch of one partition at a time, so a key that is in several would jump back and
forth in time. Rows leave in the order of (clock, partition), where the clock is the partition's latest
timestamp so far. That order does not depend on how the partitions were cut into batches.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.core.types import NO_TIME, Batch, Codes, Longs

END_OF_TIME = 2**63 - 1


class Merger:
    def __init__(self, partitions: Iterable[int]) -> None:
        self._queues: dict[int, deque[tuple[Batch, Longs]]] = {each: deque() for each in sorted(partitions)}

    def __bool__(self) -> bool:
        return any(self._queues.values())

    def add(self, partition: int, batch: Batch) -> None:
        if len(batch):
            # An empty queue starts its clock afresh, so one timestamp in the future does no lasting harm.
            queue = self._queues[partition]
            latest = queue[-1][1][-1] if queue else NO_TIME
            queue.append((batch, np.maximum.accumulate(np.maximum(batch.arrived, latest))))

    def first_offset(self, partition: int) -> int | None:
        """Return the offset of the first record that waits."""
        return int(queue[0][0].position[0]) if (queue := self._queues[partition]) else None

    def size(self, partition: int) -> int:
        """Return about how many bytes wait."""
        return sum(batch.values.nbytes + 64 * len(batch) for batch, _ in self._queues[partition])

    def clock_before(self, offsets: Mapping[int, int]) -> int | None:
        """Return the latest clock of the waiting records that lie before the given offsets."""
        clocks = (
            int(clock[count - 1])
            for partition, queue in self._queues.items()
            for batch, clock in queue
            if (count := batch.position.searchsorted(offsets[partition]))
        )
        return max(clocks, default=None)

    def take(self, complete_until: Mapping[int, int]) -> Batch | None:
        """Return the rows that no other can come before.

        `complete_until` names partitions that have nothing more to come, up to and including some clock.
        """
        limits = []
        for partition, queue in self._queues.items():
            own = [(int(queue[-1][1][-1]), partition)] if queue else []
            if partition in complete_until:
                own.append((complete_until[partition], END_OF_TIME))
            if not own:
                return None
            limits.append(max(own))
        limit, last = min(limits, default=(0, 0))
        taken = [
            part
            for partition, queue in self._queues.items()
            for part in _take_until(queue, limit, inclusive=partition <= last)
        ]
        if len(taken) < 2:
            return taken[0][0] if taken else None
        parts, clocks = zip(*taken, strict=True)
        merged = joined(parts).take(np.argsort(np.concatenate(clocks), kind="stable"))
        merged.rejections = [rejection for part in parts for rejection in part.rejections]
        return merged


def _take_until(queue: deque[tuple[Batch, Longs]], limit: int, inclusive: bool) -> list[tuple[Batch, Longs]]:
    taken = []
    while queue and (count := int(queue[0][1].searchsorted(limit, "right" if inclusive else "left"))):
        batch, clock = queue.popleft()
        if count < len(batch):
            whole, batch, rest = batch, batch.take(slice(count)), batch.take(slice(count, None))
            for rejection in whole.rejections:
                (batch if rejection.position < rest.position[0] else rest).rejections.append(rejection)
            queue.appendleft((rest, clock[count:]))
        taken.append((batch, clock[:count]))
    return taken


def joined(parts: Sequence[Batch]) -> Batch:
    arrays = [part.arrays() for part in parts]
    whole: dict[str, Any] = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
    for names, codes in parts[0].coded():
        whole[names], whole[codes] = renumbered([(getattr(it, names), getattr(it, codes)) for it in parts])
    return replace(parts[0], **whole)


def renumbered(columns: Sequence[tuple[list[str], Codes]]) -> tuple[list[str], Codes]:
    numbers: dict[str, int] = {}
    recoded = [
        np.array([*(numbers.setdefault(name, len(numbers)) for name in names), -1], np.int32)[codes]
        for names, codes in columns
    ]
    return list(numbers), np.concatenate(recoded)
