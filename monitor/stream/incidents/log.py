"""Read the incident log: every incident, one with its evidence, or each change as it comes.

A year of entries takes a Kafka client far too long to read, so a second topic holds an index. Each of its
messages covers a fixed range of the log's offsets, and lists the latest entry of each incident in it. A
reader takes from the log what the index lacks, so an index that is behind, lost or doubled costs only time.
"""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

import msgspec
import zstandard

from monitor.config.settings import Settings
from monitor.core.entries import Entry, Listing, decode_entry
from monitor.core.errors import MonitorError
from monitor.core.types import Messages
from monitor.stream.client.history import read_stretches
from monitor.stream.client.port import Admin, Client, Edge, TopicInfo

log = logging.getLogger(__name__)


class Block(msgspec.Struct, array_like=True):
    """A message of the index."""

    monitor: str
    topic_id: str
    """Of the log. Offsets mean nothing in one that was deleted and made again."""
    start: int
    stop: int
    listings: bytes
    """MessagePack under Zstandard."""


class IncidentLog:
    """Every call raises KafkaTrouble if Kafka does not answer. The caller then needs a new `admin`."""

    def __init__(
        self, settings: Settings, client: Client, admin: Admin, edge: Edge = "committed_end"
    ) -> None:
        """With the edge `end`, a read waits for open transactions, and so misses no commit."""
        self.monitor, self._client, self._admin, self._edge = settings.name, client, admin, edge
        self.tp, self.index_tp = (settings.topics.incidents, 0), (settings.topics.incident_index, 0)

    def describe(self) -> TopicInfo:
        if not (info := self._admin.describe(self.tp[0])):
            raise MonitorError(f"there is no topic {self.tp[0]}. The monitor creates it when it starts")
        return info

    def incidents(self, keep: Callable[[Listing], bool] | None = None) -> tuple[dict[str, Listing], int]:
        """Return each incident's latest entry by id, if `keep` wants it, and the offset to `follow` from."""
        latest: dict[str, Listing] = {}
        offsets, blocks = self.extent()
        for listings in self._listings(offsets, blocks):
            for listing in listings:
                if listing.offset >= offsets.start and (not keep or keep(listing)):
                    latest[listing.id] = listing
                else:
                    latest.pop(listing.id, None)
        return latest, offsets.stop

    def incident(self, incident_id: str) -> Entry | None:
        listing = self.incidents(lambda listing: listing.id == incident_id)[0].get(incident_id)
        return self.entry(listing) if listing else None

    def entry(self, listing: Listing) -> Entry:
        """Fetch the whole entry, with its timeline and evidence."""
        for messages in read_stretches(self._client, {self.tp: range(listing.offset, listing.offset + 1)}):
            return decode_entry(messages.values[0] or b"")
        return listing.entry

    def follow(self, offset: int, seconds: float = 0.5) -> Generator[tuple[list[Listing], int], None, None]:
        """Yield the entries that have come, if any, and the next offset, at least every so many seconds."""
        with closing(self._client.reader()) as reader:
            reader.follow({self.tp: offset})
            while True:
                listings = [it for messages in reader.poll(seconds) for it in self._listings_in(messages)]
                yield listings, reader.position(self.tp)

    def extent(self) -> tuple[range, list[Block]]:
        """Return the log's offsets, and the index's blocks within them, in order."""
        info = self.describe()
        tps = [self.tp, self.index_tp] if self._admin.describe(self.index_tp[0]) else [self.tp]
        firsts, ends = self._admin.offsets(tps, "first"), self._admin.offsets(tps, self._edge)
        offsets, blocks = range(firsts[self.tp], ends[self.tp]), []
        for messages in read_stretches(self._client, {tp: range(firsts[tp], ends[tp]) for tp in tps[1:]}):
            for value in messages.values:
                try:
                    block = msgspec.msgpack.decode(value or b"", type=Block)
                except ValueError:
                    continue
                is_ours = block.monitor == self.monitor and info.may_have_had(block.topic_id)
                if is_ours and offsets.start < block.stop <= offsets.stop:
                    blocks.append(block)
        return offsets, sorted(blocks, key=lambda block: block.start)

    def _listings(self, offsets: range, blocks: list[Block]) -> Iterator[list[Listing]]:
        position = offsets.start
        for block in blocks:
            if block.stop > position and (listings := _unpack(block)) is not None:
                yield from self._read(range(position, block.start))
                yield listings
                position = block.stop
        yield from self._read(range(position, offsets.stop))

    def _read(self, offsets: range) -> Iterator[list[Listing]]:
        return map(self._listings_in, read_stretches(self._client, {self.tp: offsets}))

    def _listings_in(self, messages: Messages) -> list[Listing]:
        listings, problems = [], []
        for offset, value in zip(messages.offsets, messages.values, strict=True):
            try:
                if listing := Listing.of(value or b"", offset, self.monitor):
                    listings.append(listing)
            except MonitorError as error:
                problems.append(f"offset {offset} is {error}")
        if problems:
            log.warning("Skipped %d messages in %s: %s", len(problems), messages.topic, problems[0])
        return listings


def pack(listings: Iterable[Listing]) -> bytes:
    return zstandard.compress(
        msgspec.msgpack.encode(list({listing.id: listing for listing in listings}.values()))
    )


def _unpack(block: Block) -> list[Listing] | None:
    try:
        return msgspec.msgpack.decode(zstandard.decompress(block.listings), type=list[Listing])
    except (ValueError, zstandard.ZstdError):
        return None
