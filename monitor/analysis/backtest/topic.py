"""A stretch of a topic as a history."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from monitor.analysis.backtest.run import History
from monitor.analysis.backtest.spool import Spool
from monitor.config.section import parse_duration
from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, SECOND, Batch, Codes, Messages
from monitor.records.decoder import Decoder
from monitor.records.features import SAMPLE_ROWS, choose_among, sample_fields
from monitor.records.settings import RecordsSettings
from monitor.records.times import TimeReader


def time_range(
    since: str | None, until: str | None, records: RecordsSettings, now: int
) -> tuple[int | None, int | None]:
    reader = TimeReader(RecordsSettings(timezone=records.timezone, day_first=records.day_first))

    def read(option: str, text: str | None) -> int | None:
        if text is None:
            return None
        with suppress(ValueError):
            return now - round(parse_duration(text) * SECOND)
        # A small number is a duration that lacks its unit, and not a moment of 1970.
        with suppress(ValueError):
            if (time := reader.read(text)) > 10**8 * SECOND:
                return time
        raise MonitorError(f"{option}: got {text!r}, expected a time such as 2026-03-01T06:00, or 12h or 7d")

    start, end = read("--since", since), read("--until", until)
    if start is not None and end is not None and start >= end:
        raise MonitorError(f"--since {since} is not before --until {until}")
    return start, end


def history_of(
    topic: str, messages: Iterator[Messages], records: RecordsSettings, label: str | None, interleave: bool
) -> History:
    head: list[Messages] = []
    while sum(map(len, head)) < SAMPLE_ROWS and (some := next(messages, None)):
        head.append(some)
    if not head:
        raise MonitorError(f"the topic {topic} has no committed records there")
    if not records.features:
        records = records.with_features(choose_among(sample_fields(records, head), records, label))
    batches = map(Decoder(records, label).decode, chain(head, messages))
    return History(f"topic {topic}", records, in_order_of_arrival(batches) if interleave else batches, label)


def in_order_of_arrival(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Merge the partitions by Kafka timestamp, each keeping its own order.

    A live monitor gets them side by side. History comes a long stretch of one partition at a time, so a key
    that is in several would jump back and forth in time.
    """
    with ExitStack() as stack:
        spools: dict[int, Spool[Batch]] = {}
        for batch in filter(len, batches):
            if (partition := int(batch.partition[0])) not in spools:
                spools[partition] = stack.enter_context(Spool[Batch]())
            spools[partition].append(batch)
        queues = [_Queue(iter(spools[partition])) for partition in sorted(spools)]
        while queues:
            horizon = min(queue.clock[-1] for queue in queues)
            parts, clocks = zip(*(queue.take_until(horizon) for queue in queues), strict=True)
            merged = _joined(parts).take(np.argsort(np.concatenate(clocks), kind="stable"))
            merged.rejections = [rejection for part in parts for rejection in part.rejections]
            yield merged
            queues = [queue for queue in queues if len(queue.clock)]


class _Queue:
    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches
        self._refill(NO_TIME)

    def _refill(self, latest: int) -> None:
        if batch := next(self._batches, None):
            self._batch = batch
            self.clock = np.maximum.accumulate(np.maximum(batch.arrived, latest))

    def take_until(self, horizon: int) -> tuple[Batch, np.ndarray]:
        count, batch, clock = int(self.clock.searchsorted(horizon, "right")), self._batch, self.clock
        self._batch, self.clock = batch.take(slice(count, None)), clock[count:]
        if count == len(clock):
            self._refill(int(clock[-1]))
        return replace(batch.take(slice(count)), rejections=batch.rejections), clock[:count]


def _joined(parts: Sequence[Batch]) -> Batch:
    arrays = [part.arrays() for part in parts]
    joined: dict[str, Any] = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
    joined["keys"], joined["key"] = _renumbered([(part.keys, part.key) for part in parts])
    if "mode" in joined:
        joined["modes"], joined["mode"] = _renumbered(
            [(part.modes, each["mode"]) for part, each in zip(parts, arrays, strict=True)]
        )
    return replace(parts[0], **joined)


def _renumbered(columns: Sequence[tuple[list[str], Codes]]) -> tuple[list[str], Codes]:
    numbers: dict[str, int] = {}
    recoded = [
        np.array([*(numbers.setdefault(name, len(numbers)) for name in names), -1], np.int32)[codes]
        for names, codes in columns
    ]
    return list(numbers), np.concatenate(recoded)
