"""Read a stretch of a topic, outside any group: no offset is touched and nothing is written."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace

from monitor.errors import MonitorError
from monitor.stream.port import CALL_SECONDS, Admin, Client, KafkaTrouble, Place, TopicInfo
from monitor.types import Messages

Stretches = Mapping[Place, range]
_MILLISECOND = 1_000_000


def require_topic(admin: Admin, topic: str) -> TopicInfo:
    if not (info := admin.describe(topic)):
        raise MonitorError(
            f"there is no topic {topic!r}. Check kafka.topic: the monitor does not create its input"
        )
    return info


def stretches_of(admin: Admin, topic: str, since: int | None = None, until: int | None = None) -> Stretches:
    """Return the offsets of each partition between two Kafka timestamps, given in nanoseconds."""
    places = [(topic, partition) for partition in range(require_topic(admin, topic).partitions)]
    ends = admin.offsets(places, "committed_end")

    def at(time: int) -> dict[Place, int]:
        found = admin.offsets(places, max(0, -(-time // _MILLISECOND)))
        return {
            place: offset if 0 <= offset < ends[place] else ends[place] for place, offset in found.items()
        }

    starts = admin.offsets(places, "first") if since is None else at(since)
    stops = ends if until is None else at(until)
    return {place: range(starts[place], stops[place]) for place in places}


def read_stretches(client: Client, stretches: Stretches) -> Iterator[Messages]:
    """Yield the committed messages, each partition's in order."""
    stops = {place: offsets.stop for place, offsets in stretches.items() if offsets}
    if not stops:
        return
    with closing(client.reader()) as reader:
        reader.follow({place: stretches[place].start for place in stops})
        positions: dict[Place, int] = {}
        moved_at = time.monotonic()
        while stops:
            for messages in reader.poll(0.1):
                if count := bisect_left(messages.offsets, stops[messages.topic, messages.partition]):
                    yield _first(messages, count)
            before, positions = positions, {place: reader.position(place) for place in stops}
            if done := [place for place, position in positions.items() if position >= stops[place]]:
                reader.drop(done)
                stops = {place: stop for place, stop in stops.items() if place not in done}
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
    stretches = {place: offsets for place, offsets in stretches_of(admin, topic).items() if offsets}
    each = -(-count // max(1, len(stretches)))
    if newest:
        return list(read_stretches(client, {place: whole[-each:] for place, whole in stretches.items()}))
    sample: list[Messages] = []
    # Compaction and transactions leave offsets with no message, so widen the stretch until it holds enough.
    for width in (each, 100 * each, 10_000 * each):
        found: dict[int, int] = {}
        sample = []
        for messages in read_stretches(client, {place: whole[:width] for place, whole in stretches.items()}):
            if (room := each - found.get(messages.partition, 0)) > 0:
                sample.append(_first(messages, room))
                found[messages.partition] = found.get(messages.partition, 0) + len(sample[-1])
        if 4 * sum(found.values()) >= count or all(len(whole) <= width for whole in stretches.values()):
            break
    return sample


def _first(messages: Messages, count: int) -> Messages:
    if count >= len(messages):
        return messages
    return replace(
        messages,
        offsets=messages.offsets[:count],
        timestamps_ms=messages.timestamps_ms[:count],
        keys=messages.keys[:count],
        values=messages.values[:count],
    )
