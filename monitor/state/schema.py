"""What is stored, in today's format. A field added later needs a default."""

import hashlib
from functools import cached_property
from typing import Any, Literal

import msgspec

from monitor.state.detector import DetectorState
from monitor.state.incidents import IncidentState, StoredVerdict


class Shape(msgspec.Struct, frozen=True, dict=True):
    """The settings that give a stored model its meaning. `pipeline/edits.py` says what an edit keeps."""

    features: tuple[str, ...]
    """The detector's columns."""
    method: str
    records: dict[str, Any] = {}
    """`RecordsSettings.shape()`."""
    configured: tuple[str, ...] = ()
    """The features as `records.features` names them, where that differs: an angle makes two columns."""

    @cached_property
    def fingerprint(self) -> bytes:
        text = msgspec.json.encode([self.features, self.method, self.records], order="sorted")
        return hashlib.blake2b(text, digest_size=8).digest()


class Controls(msgspec.Struct, omit_defaults=True):
    """What operators have said about a key. A new field is stored, restored and forgotten with the rest."""

    muted_until: int = 0
    undo: DetectorState | None = None
    """The key's models as they stood before an operator last replaced them."""
    verdicts: list[StoredVerdict] = []
    """The oldest first."""
    maintenance: list[tuple[int, int]] = []
    """The start and end of each window, ascending."""

    def quiet_until(self, now: int) -> int:
        """Return the end of the latest mute, or of maintenance that has begun. It may have passed."""
        return max([self.muted_until, *(end for start, end in self.maintenance if start <= now)])


class KeySnapshot(msgspec.Struct, omit_defaults=True, tag="key"):
    fingerprint: bytes
    detector: DetectorState | None = None
    """None before the key's first row."""
    rows: bytes = b""
    """Half-built rows and the memory of transforms, as `RowBuilder.dump` writes them."""
    heartbeat: dict[str, int] = {}
    controls: Controls | None = None
    labels: dict[str, str] = {}
    incident_labels: dict[str, dict[str, str]] = {}
    """By id, those of open incidents, if the key's have changed since."""
    unscored: dict[str, int] = {}
    """The rhythm of the key's scored rows, and its records since the last."""
    young_records: int = 0
    """How many records it has had, until it is established."""
    epoch: int = 0
    offset: int = 0
    """In a state topic: the key has seen all records before this one, if `epoch` is still its partition's."""
    incidents: IncidentState | None = None


class Route(msgspec.Struct, frozen=True):
    """How records reach the partition that holds their key. All partitions change it together."""

    id: int
    partitions: int
    is_merged: bool
    """Whether all rows go through the repartition topic. If not, each is scored where it arrives."""


Phase = Literal["running", "stopped", "sealed"]
"""A stopped partition reads no input. A sealed one has also scored all its rows, and awaits a new route."""


class PartitionRecord(msgspec.Struct, omit_defaults=True, tag="partition"):
    """What one partition's snapshots belong to, and how far into the input its output reaches."""

    shape: Shape
    topic: str
    topic_id: str
    key_source: str
    route: Route
    phase: Phase = "running"
    allows_direct: bool = True
    """Whether the config expected each key to arrive in one partition."""
    is_spread: bool = False
    """Whether some key does not, or may not since partitions were added."""
    inputs: dict[int, int] = {}
    """The next record of each input partition that it reads."""
    repartition_offset: int = 0
    has_rows_waiting: bool = False
    """Format 1 sent records with no key through the repartition topic, on the direct route too."""
    epoch: int = 0
    """Changes whenever the offsets in the snapshots lose their meaning."""
    replay_from: int | None = None
    """The first offset that some snapshot lacks."""
    settings: bytes = b""
    """Those under which the records from `replay_from` on were scored, as `Settings.scoring` has them."""
    committed_at: int = 0
    history_until: int = 0
    """The time of the monitor's first start, until all before it has been read."""
    refusing_since: int = 0
    """When the alert about refused keys fired, if it is open."""
    topic_heartbeat: dict[str, int] = {}
    last_outage: tuple[int, int] = (0, 0)
    """How long the whole topic was last silent, and when it came back."""
    open_incidents: list[bytes] = []
    """The log's latest entries of those that are about no key."""
    commands: dict[str, int] = {}
    """The ids of applied commands, each with the time after which it can no longer arrive."""

    @property
    def reads_repartition(self) -> bool:
        return self.route.is_merged or self.has_rows_waiting

    def offset(self, partition: int) -> int:
        """Return the next offset to score, in the input or on the merged route in the repartition topic."""
        return self.repartition_offset if self.route.is_merged else self.inputs[partition]


class Archive(msgspec.Struct, tag="archive"):
    """Snapshots in a file."""

    shape: Shape
    keys: dict[str, bytes]
    """A sealed KeySnapshot for each key."""
    rows: int = 0
    """How many rows of input files have been read."""
