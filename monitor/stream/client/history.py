"""Read a stretch of a topic, outside any group: no offset is touched and nothing is written."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace

from monitor.core.errors import MonitorError
from monitor.core.types import Messages
from monitor.stream.client.port import (
    CALL_SECONDS,
    Admin,
    Client,
    Edge,
    KafkaTrouble,
    TopicInfo,
    TopicPartition,
)

Stretches = Mapping[TopicPartition, range]
_MILLISECOND = 1_000_000


def require_topic(admin: Admin, topic: str) -> TopicInfo:
    if not (info := admin.describe(topic)):
        raise MonitorError(
            f"there is no topic {topic!r}. Check kafka.topic: the monitor does not create its input"
        )
    return info


def stretches_of(
    admin: Admin, topic: str, since: int | None = None, until: int | None = None, edge: Edge = "committed_end"
) -> Stretches:
    """Return the offsets of each partition between two Kafka timestamps, given in nanoseconds."""
    tps = [(topic, partition) for partition in range(require_topic(admin, topic).partitions)]
    ends = admin.offsets(tps, edge)

    def at(time: int) -> dict[TopicPartition, int]:
        found = admin.offsets(tps, max(0, -(-time // _MILLISECOND)))
        return {tp: offset if 0 <= offset < ends[tp] else ends[tp] for tp, offset in found.items()}

    starts = admin.offsets(tps, "first") if since is None else at(since)
    stops = ends if until is None else at(until)
    return {tp: range(starts[tp], stops[tp]) for tp in tps}


def read_stretches(client: Client, stretches: Stretches) -> Iterator[Messages]:
    """Yield the committed messages, each partition's in order."""
    stops = {tp: offsets.stop for tp, offsets in stretches.items() if offsets}
    if not stops:
        return
    with closing(client.reader()) as reader:
        reader.follow({tp: stretches[tp].start for tp in stops})
        positions: dict[TopicPartition, int] = {}
        moved_at = time.monotonic()
        while stops:
            for messages in reader.poll(0.1):
                if count := bisect_left(messages.offsets, stops[messages.topic, messages.partition]):
                    yield first_of(messages, count)
            before, positions = positions, {tp: reader.position(tp) for tp in stops}
            if done := [tp for tp, position in positions.items() if position >= stops[tp]]:
                reader.drop(done)
                stops = {tp: stop for tp, stop in stops.items() if tp not in done}
            if positions != before:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > 3 * CALL_SECONDS:
                raise KafkaTrouble(
                    f"Kafka sent nothing of {next(iter(stops))[0]} for {3 * CALL_SECONDS:.0f} s"
                )


def sample_topic(
    client: Client, admin: Admin, topic: str, count: int, newest: bool = False
) -> list[Messages]:
    """Return about `count` of the oldest or newest messages, drawn evenly from the partitions."""
    stretches = {tp: offsets for tp, offsets in stretches_of(admin, topic).items() if offsets}
    each = -(-count // max(1, len(stretches)))
    if newest:
        return list(read_stretches(client, {tp: whole[-each:] for tp, whole in stretches.items()}))
    sample: list[Messages] = []
    # Compaction and transactions leave offsets with no message, so widen the stretch until it holds enough.
    for width in (each, 100 * each, 10_000 * each):
        found: dict[int, int] = {}
        sample = []
        for messages in read_stretches(client, {tp: whole[:width] for tp, whole in stretches.items()}):
            if (room := each - found.get(messages.partition, 0)) > 0:
                sample.append(first_of(messages, room))
                found[messages.partition] = found.get(messages.partition, 0) + len(sample[-1])
        if 4 * sum(found.values()) >= count or all(len(whole) <= width for whole in stretches.values()):
            break
    return sample


def first_of(messages: Messages, count: int) -> Messages:
    if count >= len(messages):
        return messages
    return replace(
        messages,
        offsets=messages.offsets[:count],
        timestamps_ms=messages.timestamps_ms[:count],
        keys=messages.keys[:count],
        values=messages.values[:count],
    )
