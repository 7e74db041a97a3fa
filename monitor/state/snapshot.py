"""The snapshot format. Every later release must read what this one writes.

    3 bytes  "OMS"
    u32      CRC-32 of all that follows, little-endian
    u8       the format version
    ...      a MessagePack map: one of the structs below

A field added later needs a default. Any other change needs a new version, and a migration.
"""

import hashlib
import struct
import zlib
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from monitor.core.errors import MonitorError

VERSION = 1
_MAGIC = b"OMS"
_HEAD = struct.Struct("<3sIB")
_CHECKED_FROM = _HEAD.size - 1


class DamagedError(MonitorError):
    """The bytes are not a snapshot, or no longer the one that was written."""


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


class KeySnapshot(msgspec.Struct, omit_defaults=True, tag="key"):
    fingerprint: bytes
    detector: bytes = b""
    """The models and incidents, as `detect/dump.py` describes them. Empty before the key's first row."""
    records: bytes = b""
    """Half-built rows and the memory of transforms."""
    pulse: list[int] = []
    muted_until: int | None = None
    before_command: bytes = b""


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
    topic_pulse: list[int]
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


Stored = TypeVar("Stored", KeySnapshot, PartitionRecord, Archive)


def seal(content: KeySnapshot | PartitionRecord | Archive) -> bytes:
    body = msgspec.msgpack.encode(content)
    return _HEAD.pack(_MAGIC, zlib.crc32(body, zlib.crc32(bytes([VERSION]))), VERSION) + body


def unseal(data: bytes, kind: type[Stored], what: str) -> Stored:
    """Check and decode a snapshot. `what` names it in an error."""
    magic, checksum, version = _HEAD.unpack(data[: _HEAD.size].ljust(_HEAD.size))
    if magic != _MAGIC:
        raise DamagedError(f"{what} is not a snapshot of outlier-monitor")
    if checksum != zlib.crc32(memoryview(data)[_CHECKED_FROM:]):
        raise DamagedError(f"{what} is damaged: its checksum does not match")
    if version > VERSION:
        raise MonitorError(
            f"{what} has format {version}, and this release reads up to {VERSION}. Upgrade outlier-monitor."
        )
    try:
        return msgspec.msgpack.decode(memoryview(data)[_HEAD.size :], type=kind)
    except msgspec.DecodeError as error:
        raise DamagedError(f"{what} is damaged: {error}") from None
