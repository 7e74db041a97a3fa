"""Read one partition of the state topic, while the loop goes on with the others."""

import time
from concurrent.futures import Future
from dataclasses import dataclass

from monitor.stream.port import Admin, Place, Reader
from monitor.stream.survey import Surveyor
from monitor.stream.topics import Layout
from monitor.types import Messages

PARTITION_KEY = b"p"
KEY_PREFIX = b"k"


@dataclass(frozen=True, slots=True)
class Bounds:
    """Where things stood once the last owner's transactions had ended."""

    group_offset: int | None
    firsts: dict[Place, int]
    ends: dict[Place, int]


def key_of(name: bytes) -> str:
    return name.removeprefix(KEY_PREFIX).decode(errors="replace")


def gather(stored: dict[bytes, bytes], messages: Messages) -> None:
    """Keep the latest value of each key, as compaction will."""
    for key, value in zip(messages.keys, messages.values, strict=True):
        if value is None:
            stored.pop(key or b"", None)
        else:
            stored[key or b""] = value


class Restore:
    def __init__(self, partition: int, lease: int, group: str, layout: Layout, surveyor: Surveyor) -> None:
        self.lease = lease
        self.place = layout.topics.state, partition
        self.stored: dict[bytes, bytes] = {}
        self.started_at = self.moved_at = time.monotonic()
        self.is_read = False
        self._group, self._layout, self._surveyor = group, layout, surveyor
        self._bounds: Bounds | None = None
        self._position = -1
        self._lookup: Future[Bounds | None] = surveyor.ask(self._look_up)

    def step(self, reader: Reader) -> Bounds | None:
        """Call after each poll. Return the bounds once all is in `stored`."""
        if not self._bounds:
            if not self._lookup.done():
                return None
            if not (bounds := self._lookup.result()):
                self._lookup = self._surveyor.ask(self._look_up)
                return None
            self._bounds = bounds
            reader.follow({self.place: bounds.firsts[self.place]})
        if not self.is_read:
            # By position, not by the last record: the log may end in a marker or an aborted transaction.
            if (position := reader.position(self.place)) > self._position:
                self._position, self.moved_at = position, time.monotonic()
            if position < self._bounds.ends[self.place]:
                return None
            reader.drop([self.place])
            self.is_read = True
        # A reset may be waiting among the commands.
        commands = self._layout.topics.commands, 0
        return self._bounds if reader.position(commands) >= self._bounds.ends[commands] else None

    def abandon(self, reader: Reader) -> None:
        self._lookup.cancel()
        reader.drop([self.place])

    def _look_up(self, admin: Admin) -> Bounds | None:
        sources = self._layout.sources(self.place[1])
        # In this order. Once the offset is settled, the snapshots that go with it lie before the end.
        if (marks := admin.bookmarks(self._group, sources[:1])) is None:
            return None
        places = [*sources, self.place, (self._layout.topics.commands, 0)]
        group_offset = marks[sources[0]].offset if marks else None
        return Bounds(group_offset, admin.offsets(places, "first"), admin.offsets(places, "end"))
