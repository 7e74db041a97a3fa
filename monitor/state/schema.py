"""What is stored, in today's format. A field added later needs a default."""

import hashlib
from functools import cached_property
from typing import Any

import msgspec

from monitor.state.detector import DetectorState


class Shape(msgspec.Struct, frozen=True, dict=True):
    """The settings that give a stored model its meaning. Any other setting may change between runs."""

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

    def change_to(self, new: "Shape") -> str:
        """Say how the settings now differ from these, which were stored."""
        before = {"features": list(self.features), "method": self.method} | self.records
        after = {"features": list(new.features), "method": new.method} | new.records
        changed = [name for name in before | after if before.get(name) != after.get(name)]
        return "; ".join(f"{name}: was {before.get(name)!r}, is now {after.get(name)!r}" for name in changed)


class Controls(msgspec.Struct, omit_defaults=True):
    """What operators have said about a key. A new field is stored, restored and forgotten with the rest."""

    muted_until: int = 0
    undo: DetectorState | None = None
    """The key's models as they stood before an operator last replaced them."""


class KeySnapshot(msgspec.Struct, omit_defaults=True, tag="key"):
    fingerprint: bytes
    detector: DetectorState | None = None
    """None before the key's first row."""
    rows: bytes = b""
    """Half-built rows and the memory of transforms, as `RowBuilder.dump` writes them."""
    heartbeat: dict[str, int] = {}
    controls: Controls | None = None


class PartitionRecord(msgspec.Struct, tag="partition"):
    """What one partition's snapshots belong to, and how far into the input they reach."""

    shape: Shape
    topic: str
    topic_id: str
    partitions: int
    routing: str
    """Where keys come from, which decides the partition that holds each."""
    offset: int
    """The next input record."""
    repartition_offset: int
    topic_heartbeat: dict[str, int]
    last_outage: tuple[int, int]
    """How long the whole topic was last silent, and when it came back."""
    commands: dict[str, int]
    """The ids of applied commands, each with the time after which it can no longer arrive."""


class Archive(msgspec.Struct, tag="archive"):
    """Snapshots in a file."""

    shape: Shape
    keys: dict[str, bytes]
    """A sealed KeySnapshot for each key."""
    rows: int = 0
    """How many rows of input files have been read."""
