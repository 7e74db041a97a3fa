"""What the partitions of a monitor tell each other, through the commands topic.

Keys change partitions only while all partitions stand still. Any one of them may stop, and then all do.
Once none reads the input, each scores what is left for it in the repartition topic and seals its state. The
owner of partition 0 then moves the keys (`reshard.py`). Notices say when to look. The state has the facts.
"""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Literal

import msgspec

from monitor.core.types import Messages
from monitor.state.schema import Phase
from monitor.stream.client.port import CALL_SECONDS, Client, Outgoing, Writer
from monitor.stream.client.watchdog import discard, within

log = logging.getLogger(__name__)

_NOTICE_KEY = b"notice"
_REPEAT_SECONDS = 2.0
_KEYS_IN_A_NOTICE = 500
_MOST_CLAIMS = 50_000


class Status(msgspec.Struct, tag="status", frozen=True):
    """A partition that does not read the input."""

    partition: int
    route: int | None
    phase: Phase | Literal["empty"]
    """An empty partition has no record in the state topic, and so no route."""
    as_of: int = 0
    """How far its owner had read the commands topic."""


class Claim(msgspec.Struct, tag="claim"):
    """Keys that are new in a partition."""

    partition: int
    route: int
    keys: list[str]


class Resharded(msgspec.Struct, tag="resharded"):
    """Every partition has a new route."""


def notice(topic: str, content: Status | Claim | Resharded) -> Outgoing:
    return topic, 0, _NOTICE_KEY, msgspec.json.encode(content)


def claims_of(topic: str, partition: int, route: int, keys: list[str]) -> Iterator[Outgoing]:
    for start in range(0, len(keys), _KEYS_IN_A_NOTICE):
        yield notice(topic, Claim(partition, route, keys[start : start + _KEYS_IN_A_NOTICE]))


class Peers:
    def __init__(self, client: Client, topic: str, partitions: int) -> None:
        self.resharded_at = -1
        """The offset of the latest notice of a new route."""
        self.claims: dict[str, tuple[int, int]] = {}
        """The route and the partition of the newest keys."""
        self._client, self._topic, self._partitions = client, topic, partitions
        self._statuses: dict[int, Status] = {}
        self._read_to = 0
        self._told: tuple[float, Collection[Status]] = 0.0, ()
        self._writer: Writer | None = None

    def read(self, messages: Messages) -> list[Claim]:
        claims = []
        for offset, key, value in zip(messages.offsets, messages.keys, messages.values, strict=True):
            if key != _NOTICE_KEY:
                continue
            try:
                content = msgspec.json.decode(value or b"", type=Status | Claim | Resharded)
            except (ValueError, RecursionError) as error:
                log.warning("Offset %d of %s is not a notice: %s.", offset, messages.topic, error)
                continue
            if isinstance(content, Claim):
                claims.append(content)
                self.claims |= dict.fromkeys(content.keys, (content.route, content.partition))
            elif isinstance(content, Resharded):
                self.resharded_at, self._statuses = offset, {}
            elif content.as_of > self.resharded_at and content.partition < self._partitions:
                self._statuses[content.partition] = content
        if (excess := len(self.claims) - _MOST_CLAIMS) > 0:
            self.claims = dict(islice(self.claims.items(), excess + _MOST_CLAIMS // 4, None))
        self._read_to = messages.offsets[-1] + 1
        return claims

    def tell(self, own: Collection[Status], is_alone: bool) -> None:
        """Say where this worker's partitions stand. Call it on every turn."""
        self._statuses |= {status.partition: status for status in own}
        told_at, told = self._told
        if own and not is_alone and (own != told or time.monotonic() - told_at > _REPEAT_SECONDS):
            self._told = time.monotonic(), own
            dated = [notice(self._topic, msgspec.structs.replace(it, as_of=self._read_to)) for it in own]
            writer = self._writer = self._writer or within(2 * CALL_SECONDS, self._client.writer)
            within(2 * CALL_SECONDS, lambda: writer.write(dated))

    def phases(self, route: int | None) -> Mapping[int, str]:
        """Return the partitions that have stopped on a route, or have none."""
        return {p: it.phase for p, it in self._statuses.items() if it.route in (route, None)}

    def lacking(self, route: int | None, partitions: int, *phases: str) -> list[int]:
        """Return those of a route's partitions that are in none of the phases, and not empty."""
        known = self.phases(route)
        return [p for p in range(min(partitions, self._partitions)) if known.get(p) not in (*phases, "empty")]

    def close(self) -> None:
        discard(self._writer)
