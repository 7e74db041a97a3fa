"""What the monitor needs of a Kafka client. An adapter only translates: no policy lives behind this port."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal, NamedTuple, Protocol

from monitor.core.errors import MonitorError, UnavailableError
from monitor.core.types import Messages

CALL_SECONDS = 10.0
"""The longest that one request may take."""
FETCH_WAIT_MS = 100
"""A fetch gathers records for this long, because few large batches cost less than many small ones."""
FETCH_BYTES = 4 << 20
POLL_RECORDS = 20_000
LARGEST_MESSAGE = 90 << 20
LARGEST_REQUEST = 900_000
"""Unless one message is larger. Event Hubs hangs up on a request of 1 MB."""

TopicPartition = tuple[str, int]
"""A topic and one of its partitions."""
Outgoing = tuple[str, int | None, bytes | None, bytes | None]
"""Topic, partition (None to go by the key), key and value."""
Edge = Literal["first", "end", "committed_end"]
"""`committed_end` is where a reader stops for now: before the oldest open transaction."""


class KafkaTrouble(UnavailableError):
    """Trying again, with new connections, may help."""


class KafkaRefusal(MonitorError):
    """The broker said no, and will again: credentials, an ACL, a policy or a limit."""


class CommittedOffset(NamedTuple):
    """A group's committed offset."""

    offset: int
    metadata: str = ""


class TopicInfo(NamedTuple):
    id: str
    """Empty on a broker that gives topics none."""
    partitions: int

    def may_have_had(self, id: str) -> bool:
        """Return False if a topic with that id was another one. An upgrade gives a topic its first id."""
        return id == self.id or not id.strip("0") or not self.id


def topic_id(digits: str) -> str:
    """Clients report a missing id as zeros."""
    return digits if digits.strip("0") else ""


class Admin(Protocol):
    def describe(self, topic: str) -> TopicInfo | None: ...

    def configs(self, topic: str) -> dict[str, str]: ...

    def brokers(self) -> int: ...

    def create(self, topic: str, partitions: int, replicas: int, configs: Mapping[str, str]) -> None:
        """Do nothing if it exists."""

    def grow(self, topic: str, partitions: int) -> None: ...

    def offsets(self, tps: Collection[TopicPartition], at: Edge | int) -> dict[TopicPartition, int]:
        """An integer is a time in milliseconds: find the first record from then on, or -1."""

    def committed_offsets(
        self, group: str, tps: Collection[TopicPartition]
    ) -> dict[TopicPartition, CommittedOffset] | None:
        """Leave out places that have none. Return None while a transaction may still change one."""

    def group_topics(self, group: str) -> set[str] | None:
        """Return the topics that a group's live members hold, or None during a rebalance."""

    def close(self) -> None: ...


class Reader(Protocol):
    """Reads committed records of the partitions that it is told to. It belongs to no group."""

    def follow(self, starts: Mapping[TopicPartition, int]) -> None:
        """Add partitions that are not being read."""

    def drop(self, tps: Collection[TopicPartition]) -> None: ...

    def poll(self, seconds: float) -> list[Messages]:
        """Raise KafkaTrouble if a position is no longer in the log: nothing is skipped unasked."""

    def position(self, tp: TopicPartition) -> int:
        """Return the offset after all that was returned, and after the markers and aborted records there."""

    def close(self) -> None: ...


class Member(Protocol):
    """Holds partitions in a group, and reads none of them. `group.Group` drives it."""

    def poll(self) -> object | None:
        """Wait briefly. Return the proof of membership that a transaction needs, or None in a rebalance."""

    def commit(self, committed_offsets: Mapping[TopicPartition, CommittedOffset]) -> None: ...

    def close(self) -> None: ...


class Writer(Protocol):
    """Any call may block for good while the broker is gone: see `watchdog.within`."""

    def begin(self) -> None: ...

    def write(self, messages: Iterable[Outgoing]) -> None:
        """Return once the broker has them all."""

    def commit(self, offsets: Mapping[TopicPartition, int], group_metadata: object) -> None: ...

    def close(self) -> None: ...


OnPartitions = Callable[[Collection[int]], None]


class Client(Protocol):
    def admin(self) -> Admin: ...

    def reader(self) -> Reader: ...

    def member(self, group: str, topic: str, on_gain: OnPartitions, on_loss: OnPartitions) -> Member: ...

    def writer(self, transactional_id: str | None = None, timeout: float = CALL_SECONDS) -> Writer:
        """With an id, abort what an earlier writer of that id left open."""
