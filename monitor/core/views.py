"""Read-only views of a running monitor, for metrics, the status page and `ctl`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from monitor.core.types import Alert, Batch, Blame, Bytes, Floats, Labels, Longs, Result, Status

ModelState = Literal["warming", "ready", "pinned"]
MODEL_STATES: tuple[ModelState, ...] = ("warming", "ready", "pinned")


@dataclass(frozen=True, slots=True)
class Overview:
    """Every key of a pipeline, as columns, so that 100,000 keys cost no Python loop."""

    keys: Sequence[str]
    state: Bytes
    """Index into MODEL_STATES."""
    records: Longs


@dataclass(frozen=True, slots=True)
class KeyDetail:
    key: str
    state: ModelState
    mode: str | None
    records: int
    warmup: int
    """Records that a model needs before it scores."""
    last_time: int
    score: float | None
    distance: float | None
    features: tuple[Blame, ...]
    """The latest record against what the model expected, for every feature in order."""
    incidents: tuple[Alert, ...]
    labels: Labels = field(default_factory=dict)


class Sample(NamedTuple):
    """Some of a key's records, for its charts."""

    sensors: tuple[str, ...]
    time: Longs
    score: Floats
    values: Floats
    expected: Floats


class View(Protocol):
    """One pipeline. Read it only while holding the observer's lock."""

    @property
    def max_keys(self) -> int: ...

    def overview(self) -> Overview: ...

    def describe(self, key: str) -> KeyDetail | None: ...

    @property
    def label_names(self) -> Sequence[str]: ...

    def labels(self, key: str) -> Labels: ...

    def latest_records(self, key: str) -> Sample:
        """Return the few records that are stored with a key, in the order of their arrival."""

    def open_incidents(self) -> list[Alert]:
        """Return incidents of every kind, each with its present severity."""

    def mutes(self) -> Mapping[str, int]:
        """Return the time at which each muted key's mute ends."""


@dataclass(slots=True)
class Tally:
    """Input records by status, and rejections by reason."""

    records: Longs = field(default_factory=lambda: np.zeros(len(Status), np.int64))
    rejections: Counter[Status] = field(default_factory=Counter)
    bad_readings: int = 0
    rejected_lately: Counter[Status] = field(default_factory=Counter)
    """Of the tallies added since the last that had a record for a model."""

    def count(self, batch: Batch, status: Bytes) -> None:
        self.records += np.bincount(status, batch.weight, len(Status)).astype(np.int64)
        self.rejections.update(rejection.status for rejection in batch.rejections)

    def __iadd__(self, other: Self) -> Self:
        self.records += other.records
        self.rejections += other.rejections
        self.bad_readings += other.bad_readings
        is_used = other.records[: Status.WARMING + 1].any()
        self.rejected_lately = Counter() if is_used else self.rejected_lately + other.rejections
        return self


@dataclass(slots=True)
class Vitals:
    """How the loop is doing. The loop writes, under the observer's lock where it changes a container."""

    progress_at: float
    """The `time.monotonic()` of the loop's latest turn that went well."""
    consuming: bool = False
    problem: str | None = None
    """Why it is not consuming, in words for an operator."""
    tally: Tally = field(default_factory=Tally)
    """Committed records only, so that a replay counts nothing twice."""
    lag: dict[tuple[str, int], int] = field(default_factory=dict)
    """Records not yet read, by topic and partition."""
    commits: int = 0
    commit_failures: int = 0
    timed_out_after: float = 0.0
    """The seconds that were last too few for a large transaction."""
    state_bytes_written: int = 0
    records_lost: int = 0
    """Deleted by retention before they were read."""
    keys_expired: int = 0
    key_memory: int = 0
    key_memory_limit: int = 0


class Observer(Protocol):
    """What the loop tells the outside. It makes each call, and changes a pipeline, only under `lock`."""

    @property
    def lock(self) -> AbstractContextManager[Any]:
        """Re-entrant."""

    @property
    def vitals(self) -> Vitals: ...

    def attach(self, partition: int, view: View) -> None: ...

    def detach(self, partition: int) -> None:
        """Drop a partition that this worker gave up, with the series of its keys."""

    def observe(self, partition: int, result: Result, seconds: float) -> None:
        """Take note of a batch, which took `seconds` to decode and score."""

    def forget(self, partition: int, keys: Sequence[str]) -> None: ...

    def key_status(self, key: str, most_sensors: int) -> dict[str, Any] | None:
        """Return what a status page shows of a key, as JSON, with charts of at most so many sensors."""
