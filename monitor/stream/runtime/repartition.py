"""Send decoded rows to the partition that holds their key's model.

Rows travel as columns, thousands to a message, so the second pass through Kafka costs little. They keep their
first position and timestamp. Both the format and `home_of` outlive a release: records wait in the topic, and
models stay where they are.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import msgspec
import numpy as np

from monitor.core.errors import MonitorError
from monitor.core.types import Batch, Codes

_MESSAGE_BYTES = 600_000


class _RowMessage(msgspec.Struct):
    version: Literal[1]
    columns: tuple[str, ...]
    keys: list[str]
    modes: list[str]
    arrays: dict[str, tuple[str, list[int], memoryview]]
    """The type, shape and bytes of each per-row array of a Batch."""
    label_sets: list[str] = []
    features: list[str] = []
    """The fields that the sender watches, where its config lists none."""


class _Features(msgspec.Struct):
    features: list[str] = []


def features_in(data: bytes) -> list[str]:
    """Call it only for a message that `unpack_rows` has taken."""
    return msgspec.msgpack.decode(data, type=_Features).features


def home_of(key: str, partitions: int) -> int:
    return zlib.crc32(key.encode()) % partitions


def pack_rows(batch: Batch, partitions: int, features: Sequence[str] = ()) -> Iterator[tuple[int, bytes]]:
    """Yield messages, each with its partition. Rows with no key go to partition 0."""
    homes = np.array([*(home_of(key, partitions) for key in batch.keys), 0])[batch.key]
    names = 4 * sum(max(map(len, texts), default=0) for texts in (batch.keys, batch.modes))
    names += max(map(len, batch.label_sets), default=0)
    most = max(1, _MESSAGE_BYTES // (64 + 9 * len(batch.columns) + names))
    order = np.argsort(homes, kind="stable")
    edges = homes[order].searchsorted(np.arange(partitions + 1)).tolist()
    for partition in range(partitions):
        rows = order[edges[partition] : edges[partition + 1]]
        for start in range(0, len(rows), most):
            yield partition, _pack(batch.take(rows[start : start + most]), features)


def _pack(batch: Batch, features: Sequence[str]) -> bytes:
    for names, codes in batch.coded():
        used, recoded = _only_used(getattr(batch, names), getattr(batch, codes))
        batch = replace(batch, **{names: used, codes: recoded})  # type: ignore[arg-type]
    arrays = {
        name: (array.dtype.str, list(array.shape), np.ascontiguousarray(array).data)
        for name, array in batch.arrays().items()
    }
    return msgspec.msgpack.encode(
        _RowMessage(1, batch.columns, batch.keys, batch.modes, arrays, batch.label_sets, list(features))
    )


def _only_used(names: Sequence[str], codes: Codes) -> tuple[list[str], Codes]:
    used, recoded = np.unique(np.append(codes, -1), return_inverse=True)
    return [names[code] for code in used[1:].tolist()], (recoded[:-1] - 1).astype(np.int32)


def unpack_rows(data: bytes, columns: tuple[str, ...], what: str) -> Batch:
    """Return a message's rows with the given columns. `what` names the message in an error."""
    try:
        message = msgspec.msgpack.decode(data, type=_RowMessage)
        arrays = {
            name: np.frombuffer(cells, dtype).reshape(shape).copy()
            for name, (dtype, shape, cells) in message.arrays.items()
        }
        batch = Batch(columns=message.columns, keys=message.keys, modes=message.modes, **arrays)  # type: ignore[arg-type]
    except (ValueError, TypeError) as error:
        raise MonitorError(f"{what} was not written by this release of outlier-monitor: {error}") from None
    batch.label_sets = message.label_sets
    if batch.columns == columns:
        return batch
    # They were sent before the config changed. What they do not have is missing.
    source = [batch.columns.index(name) if name in batch.columns else -1 for name in columns]
    values = np.pad(batch.values, ((0, 0), (0, 1)), constant_values=np.nan).take(source, axis=1)
    if batch.unsent is not None:
        batch.unsent = np.pad(batch.unsent, ((0, 0), (0, 1)), constant_values=True).take(source, axis=1)
    return replace(batch, columns=columns, values=values)
