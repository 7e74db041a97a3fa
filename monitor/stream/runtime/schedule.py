"""Decide which keys a commit writes to the state topic.

A key's state follows from its last snapshot and the records since, which a restore reads again. So a key has
to be written at once only after an event: an alert, a command, or anything else that depends on more than its
records. The others take turns, stalest first, just fast enough to keep that replay short.
"""

import time
from collections.abc import Iterable, Set
from dataclasses import dataclass
from itertools import islice

REPLAY_CPU_SECONDS = 20.0
"""About the most that a worker's successor spends on its replay."""
_CHUNK_BYTES = 16 << 20


@dataclass(slots=True)
class Workload:
    """The CPU time that a worker has spent on what a replay would repeat."""

    seconds: float = 0.0


class SnapshotSchedule:
    def __init__(self, workload: Workload, keys: Set[str], longest_age: float, snapshot_size: int) -> None:
        """`keys` is a live view. A `longest_age` of 0 means that the source cannot be read again."""
        self.longest_age, self.snapshot_size = longest_age, snapshot_size
        self.dropped: set[bytes] = set()
        """Records of the state topic to delete."""
        self._workload, self._keys = workload, keys
        self._behind: dict[str, int] = {}
        """The first offset that each key's snapshot may lack, in ascending order."""
        self._pressing: set[str] = set()
        self._turns = 0.0
        self._counted_at = time.monotonic(), workload.seconds

    def note_records(self, keys: Iterable[str], offset: int) -> None:
        """Call for records from `offset` on. Keys that the pipeline does not hold are left out."""
        new = set(keys).difference(self._behind)
        self._behind.update((key, offset) for key in new if key in self._keys)

    def note_events(self, keys: Iterable[str]) -> None:
        self._pressing.update(key for key in keys if key in self._keys)

    def note_forgotten(self, key: str, name: bytes) -> None:
        self._behind.pop(key, None)
        self._pressing.discard(key)
        self.dropped.add(name)

    def catch_up(self) -> None:
        """Make every key due."""
        self._turns = len(self._behind)

    @property
    def replay_from(self) -> int | None:
        return next(iter(self._behind.values()), None)

    @property
    def has_news(self) -> bool:
        return bool(self._pressing or self.dropped or self._due())

    @property
    def is_full(self) -> bool:
        return self._due() * self.snapshot_size >= _CHUNK_BYTES

    @property
    def size(self) -> int:
        """About the bytes that `take` stands for."""
        return (len(self._pressing) + self._next_count()) * self.snapshot_size

    def take(self) -> tuple[set[str], set[bytes]]:
        """Return the keys to write now, and the records to delete."""
        stalest = list(islice(self._behind, self._next_count()))
        keys, dropped = self._pressing.union(stalest), self.dropped
        self._pressing, self.dropped, self._turns = set(), set(), max(0, self._turns - len(stalest))
        for key in keys:
            self._behind.pop(key, None)
        return keys, dropped

    def _next_count(self) -> int:
        if not self.longest_age:
            return len(self._behind)
        return min(self._due(), _CHUNK_BYTES // max(1, self.snapshot_size) + 1)

    def _due(self) -> int:
        if not self.longest_age:
            return len(self._behind)
        (then, work), self._counted_at = self._counted_at, (time.monotonic(), self._workload.seconds)
        rounds = max(
            (self._counted_at[0] - then) / self.longest_age, (self._counted_at[1] - work) / REPLAY_CPU_SECONDS
        )
        self._turns = min(self._turns + rounds * len(self._keys), len(self._behind))
        return int(self._turns)
