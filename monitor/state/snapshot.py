"""The envelope of everything that is stored. Every later release must read what this one writes.

    3 bytes  "OMS"
    u32      CRC-32 of all that follows, little-endian
    u8       the format version
    ...      a MessagePack map: one of the structs in `schema.py`

A new field or array with a default keeps the version. Any other change needs a step in `migrations.py`.
"""

import struct
import zlib
from collections.abc import Callable
from typing import TypeVar

import msgspec

from monitor.core.errors import DamagedError, MonitorError
from monitor.state.migrations import key_from_format_1, partition_from_format_1
from monitor.state.schema import Archive, KeySnapshot, PartitionRecord, Shape

VERSION = 2
_MAGIC = b"OMS"
_HEAD = struct.Struct("<3sIB")
_CHECKED_FROM = _HEAD.size - 1

Stored = TypeVar("Stored")


def seal(content: KeySnapshot | PartitionRecord | Archive) -> bytes:
    body = msgspec.msgpack.encode(content)
    return _HEAD.pack(_MAGIC, zlib.crc32(body, zlib.crc32(bytes([VERSION]))), VERSION) + body


def is_current(data: bytes) -> bool:
    """Tell whether a sound snapshot is in today's format."""
    return data[_CHECKED_FROM] == VERSION


def unseal_key(data: bytes, key: str, shape: Shape) -> KeySnapshot:
    """`shape` is that of the archive or the partition that holds the key."""
    what = f"the snapshot of key {key!r}"
    snapshot = _unseal(data, what, KeySnapshot, lambda body: key_from_format_1(body, shape))
    if not is_current(data) and snapshot.fingerprint != shape.fingerprint:
        raise DamagedError(f"{what} is for other features or settings")
    for model in (snapshot.detector, snapshot.controls and snapshot.controls.undo):
        if model and model.settings is None:
            model.settings = shape.records
    return snapshot


def unseal_partition(data: bytes, partition: int) -> PartitionRecord:
    return _unseal(
        data, "the partition record", PartitionRecord, lambda body: partition_from_format_1(body, partition)
    )


def unseal_archive(data: bytes, what: str) -> Archive:
    # Each of its keys has a version of its own.
    return _unseal(data, what, Archive, lambda body: msgspec.msgpack.decode(body, type=Archive))


def _unseal(
    data: bytes, what: str, kind: type[Stored], from_format_1: Callable[[memoryview], Stored]
) -> Stored:
    magic, checksum, version = _HEAD.unpack(data[: _HEAD.size].ljust(_HEAD.size))
    if magic != _MAGIC:
        raise DamagedError(f"{what} is not a snapshot of outlier-monitor")
    if checksum != zlib.crc32(memoryview(data)[_CHECKED_FROM:]):
        raise DamagedError(f"{what} is damaged: its checksum does not match")
    if version > VERSION:
        raise MonitorError(
            f"{what} has format {version}, and this release reads up to {VERSION}. Upgrade outlier-monitor."
        )
    body = memoryview(data)[_HEAD.size :]
    try:
        return from_format_1(body) if version == 1 else msgspec.msgpack.decode(body, type=kind)
    except ValueError as error:
        raise DamagedError(f"{what} is damaged: {error}") from None
