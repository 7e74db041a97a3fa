"""What passes between the folders: messages in, batches of rows, scores and alerts out.

Every time is an integer of nanoseconds since 1970, UTC, unless its name says otherwise.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Codes = NDArray[np.int32]
Longs = NDArray[np.int64]
Bytes = NDArray[np.uint8]

SECOND = 1_000_000_000
NO_TIME = -(2**63)
MAX_FEATURES = 256
MAX_MODES = 32
"""Operating modes for one key. Each has a model of its own."""

BUILT_IN_LABELS = frozenset({"alertname", "monitor", "key", "kind", "sensor", "severity", "incident"})
"""Those of a notification."""

Outcome = Literal["scored", "warming", "skipped", "rejected"]
Kind = Literal["process", "sensor", "silence"]
UNSCORED = "unscored_"
"""Starts the reason of a `silence` alert about a key whose records still arrive."""
Severity = Literal["warning", "critical"]
Labels = dict[str, str]
Headers = Sequence[tuple[str, bytes | None]]


class Status(IntEnum):
    """What became of a row. Until the detector has seen it, SCORED means that it is fit to score."""

    SCORED = 0
    WARMING = 1
    # Left out on purpose.
    TOMBSTONE = 2
    FILTERED = 3
    NO_VALUES = 4
    DUPLICATE = 5
    SAMPLED_OUT = 6
    STOPPED = 7
    SETTLING = 8
    # Refused. Each has a Rejection that says why.
    UNDECODABLE = 9
    TOO_LARGE = 10
    TOO_DEEP = 11
    BAD_VALUE = 12
    BAD_KEY = 13
    BAD_TIME = 14
    BAD_MODE = 15
    LATE = 16
    WRONG_PARTITION = 17
    TOO_MANY_MODES = 18
    TOO_MANY_KEYS = 19
    # Left out on purpose too. The numbers are stored, so a new status goes last.
    MAINTENANCE = 20

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def outcome(self) -> Outcome:
        if Status.UNDECODABLE <= self <= Status.TOO_MANY_KEYS:
            return "rejected"
        if self >= Status.TOMBSTONE:
            return "skipped"
        return "warming" if self else "scored"


@dataclass(slots=True)
class Messages:
    """Consecutive Kafka messages of one partition, as columns."""

    topic: str
    partition: int
    offsets: Sequence[int]
    timestamps_ms: Sequence[int]
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Callable[[int], Headers] = lambda _: ()
    """The headers of the nth message, fetched on demand because few formats need them."""

    def __len__(self) -> int:
        return len(self.offsets)

    def take(self, places: Sequence[int]) -> "Messages":
        columns: tuple[Sequence[Any], ...] = (self.offsets, self.timestamps_ms, self.keys, self.values)
        offsets, stamps, keys, values = ([column[at] for at in places] for column in columns)
        return Messages(
            self.topic, self.partition, offsets, stamps, keys, values, lambda n: self.headers(places[n])
        )


@dataclass(frozen=True, slots=True)
class Rejection:
    """Why a record, or one row of it, was refused."""

    partition: int
    position: int
    status: Status
    detail: str
    """One line that names the field and the cause."""


@dataclass(slots=True)
class Batch:
    """Rows in arrival order. Each array is contiguous and has one entry per row.

    A decoder gives every record at least one row, so a refused or skipped record keeps its place.
    Decoded rows hold input fields; once assembled and transformed, they hold features.
    """

    columns: tuple[str, ...]
    values: Floats
    """Rows by columns. NaN is a missing value; there are no infinities."""
    keys: list[str]
    """Distinct keys. Some may have no row."""
    key: Codes
    """Index into `keys`; -1 where a row that is not fit to score has none."""
    time: Longs
    """Event time, or NO_TIME."""
    arrived: Longs
    """The Kafka timestamp, or NO_TIME."""
    status: Bytes
    partition: Codes
    """0 for files."""
    position: Longs
    """The Kafka offset, or the row of the file, from 0."""
    index: Codes
    """Which row of its message this is."""
    weight: Codes
    """The input records that the row stands for, so that each is counted once: 1 on one row of a message
    and 0 on its others, and the sum of its readings for an assembled row."""
    unsent: Bools | None = None
    """Like `values`: cells that the record did not mention. After assembly, those with a held value."""
    has_bad_reading: Bools | None = None
    """Decoded rows in which a reading was no number, and so is missing."""
    modes: list[str] = field(default_factory=list)
    mode: Codes | None = None
    """Index into `modes`; -1 where the row names none."""
    label_sets: list[str] = field(default_factory=list)
    """What rows say of `records.labels`, as JSON objects."""
    label_set: Codes | None = None
    """Index into `label_sets`, or -1."""
    label: Floats | None = None
    """The truth that a backtest compares with. The detector never reads it."""
    rejections: list[Rejection] = field(default_factory=list)

    @classmethod
    def of(cls, columns: Sequence[str], values: Floats, keys: list[str], key: Codes, **given: Any) -> Self:
        """Make a batch of rows that are fit to score, numbered from 0, with no times but those given."""
        rows = len(values)
        defaults: dict[str, Callable[[], NDArray[Any]]] = {
            "time": lambda: np.full(rows, NO_TIME),
            "arrived": lambda: np.full(rows, NO_TIME),
            "status": lambda: np.zeros(rows, np.uint8),
            "partition": lambda: np.zeros(rows, np.int32),
            "position": lambda: np.arange(rows),
            "index": lambda: np.zeros(rows, np.int32),
            "weight": lambda: np.ones(rows, np.int32),
        }
        given |= {name: make() for name, make in defaults.items() if name not in given}
        return cls(tuple(columns), values, keys, key, **given)

    def __len__(self) -> int:
        return len(self.status)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the per-row arrays by name."""
        members = ((member.name, getattr(self, member.name)) for member in fields(self))
        return {name: value for name, value in members if isinstance(value, np.ndarray)}

    def coded(self) -> list[tuple[str, str]]:
        """Name each list of texts that is in use, with the array that indexes it."""
        pairs = (("keys", "key"), ("modes", "mode"), ("label_sets", "label_set"))
        return [(names, codes) for names, codes in pairs if getattr(self, codes) is not None]

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """Return the given rows, without the rejections."""
        taken: dict[str, Any] = {name: array[rows] for name, array in self.arrays().items()}
        return replace(self, rejections=[], **taken)

    def keys_to_score(self) -> set[str]:
        """Return the keys that have a row that is fit to score."""
        return {self.keys[code] for code in np.unique(self.key[self.status == Status.SCORED]).tolist()}

    def reject(self, rows: NDArray[Any], status: Status, detail: str) -> None:
        """Refuse the given rows, all for one cause."""
        self.status[rows] = status
        places = zip(self.partition[rows].tolist(), self.position[rows].tolist(), strict=True)
        self.rejections += [Rejection(partition, position, status, detail) for partition, position in places]


@dataclass(frozen=True, slots=True)
class Blame:
    """One feature's part in an outlier."""

    name: str
    value: float | None
    expected: float | None
    share: float


@dataclass(frozen=True, slots=True)
class Alert:
    """An incident as it stands when it opens, while it is open, or when it resolves."""

    id: str
    monitor: str
    key: str
    kind: Kind
    status: Literal["firing", "resolved"]
    severity: Severity
    reason: str
    started_at: int
    """NO_TIME where the records have none."""
    ended_at: int | None = None
    score: float | None = None
    distance: float | None = None
    features: tuple[Blame, ...] = ()
    """The largest share first."""
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    """With `topic` and `partition`, the record that opened or resolved it. For a file, the row."""
    muted_until: int | None = None
    escalated: bool = False
    """It fired as a warning and has become critical since."""
    labels: Labels = field(default_factory=dict, hash=False)
    """Its key's, as they were when it fired."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What an operator said of an incident."""

    is_fault: bool
    deviations: dict[str, float]
    """Each blamed sensor's value less its expected one, at the incident's worst."""


def incident_id(monitor: str, key: str, kind: Kind, sensor: str, *position: int) -> str:
    """Name an incident by what opened it, so that a rerun gives the same name."""
    identity = json.dumps([monitor, key, kind, sensor, *map(int, position)])
    # The letter keeps spreadsheets and CSV readers from taking an id for a number.
    return kind[0] + hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()


def rfc3339(time: int | None) -> str | None:
    """Write a time in UTC, to the microsecond.

    >>> rfc3339(1_700_000_000 * SECOND)
    '2023-11-14T22:13:20Z'
    """
    if time is None or time == NO_TIME:
        return None
    instant = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time // 1000)
    return instant.isoformat().replace("+00:00", "Z")


@dataclass(slots=True)
class Scores:
    """The detector's answer for a batch, row for row."""

    status: Bytes
    distance: Floats
    score: Floats
    incident: Codes
    """Index into `incidents`, or -1."""
    incidents: list[str]
    sensor_fault: Codes
    """Index into `sensor_faults`, or -1."""
    sensor_faults: list[str]
    """Names of broken features, joined by `;`."""
    outlier_rows: Longs
    """The rows whose score is above 1, ascending. `expected` and `share` have one row for each."""
    expected: Floats
    share: Floats
    """Each row sums to 1. Its largest entry is the top feature."""
    alerts: list[Alert]
    """In the order of the rows that caused them."""
    severity: Bytes
    """Of the key's open process incident: 0 for none, 1 for a warning, 2 if it is critical."""
    changes: list[Alert]
    """Open incidents as they stood when they escalated or came to blame another sensor."""
    expected_values: Floats
    """Like the batch's values: what each reading should have been. It has no rows unless it was asked for."""

    @property
    def outlier(self) -> Bools:
        return self.score > 1


@dataclass(slots=True)
class Result:
    """What the pipeline made of some records. The refusals are in `batch.rejections`."""

    batch: Batch
    scores: Scores
    admitted: Sequence[str] = ()
    """Keys whose rows were scored only because there was room for them."""
    bad_readings: int = 0
    """How many of the records had a reading that was no number."""
