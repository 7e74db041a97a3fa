"""A stretch of a topic as a history."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain

from monitor.analysis.backtest.run import History
from monitor.analysis.backtest.spool import Spool
from monitor.core.errors import MonitorError
from monitor.core.types import Batch, Messages
from monitor.records.decoder import Decoder
from monitor.records.features import SAMPLE_ROWS, choose_among, sample_fields
from monitor.records.merge import END_OF_TIME, Merger
from monitor.records.moments import read_time
from monitor.records.settings import RecordsSettings


def time_range(
    since: str | None, until: str | None, records: RecordsSettings, now: int
) -> tuple[int | None, int | None]:
    start = None if since is None else read_time("--since", since, records, now, sign=-1)
    end = None if until is None else read_time("--until", until, records, now, sign=-1)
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
    """Merge the partitions as a live monitor does."""
    with ExitStack() as stack:
        spools: dict[int, Spool[Batch]] = {}
        for batch in filter(len, batches):
            if (partition := int(batch.partition[0])) not in spools:
                spools[partition] = stack.enter_context(Spool[Batch]())
            spools[partition].append(batch)
        merger, unread = Merger(spools), {partition: iter(spool) for partition, spool in spools.items()}
        ended: dict[int, int] = {}
        while True:
            for partition in unread.keys() - ended.keys():
                if merger.first_offset(partition) is None:
                    if more := next(unread[partition], None):
                        merger.add(partition, more)
                    else:
                        ended[partition] = END_OF_TIME
            if not (merged := merger.take(ended)):
                return
            yield merged
