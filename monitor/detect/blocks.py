"""Rows of a layout, each in memory of its own, and their way to and from named arrays."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Self

import numpy as np

from monitor.core.errors import DamagedError
from monitor.core.types import Codes, Longs
from monitor.jit.lanes import Matrix, Vector
from monitor.jit.layout import Layout, padded
from monitor.state.arrays import Arrays, decode_index, encode_index

Places = tuple[int, ...]
"""For each sensor, its place among the stored ones, or -1 if it is new."""
_OVERHEAD = 400
"""The bytes of the Python objects around a block's cells."""


class Block:
    """One row, for `size` sensors and with room for `count` regimes."""

    __slots__ = ("address", "cells", "count", "layout", "size")
    layout: Any

    def __init__(self, layout: type[Layout], size: int, count: int = 0) -> None:
        self.layout, self.size, self.count = layout, size, count
        self.cells = layout.zeros(size, count)
        self.address: int = self.cells.ctypes.data

    @staticmethod
    def bytes_for(layout: type[Layout], size: int, count: int = 0) -> int:
        return 8 * layout.length(size, count) + _OVERHEAD

    @property
    def fields(self) -> Any:
        """The same memory, by field name."""
        return self.cells.view(self.layout.dtype(self.size, self.count))[0]

    def copy(self, count: int) -> Self:
        """The regimes in use must fit in `count`."""
        block = type(self)(self.layout, self.size, count)
        length = min(len(self.cells), len(block.cells))
        block.cells[:length] = self.cells[:length]
        return block

    def pack(self, count: int = 0) -> Arrays:
        """Store it with its first `count` regimes. A matrix is stored as its lower triangle."""
        index, cells = _packing(self.layout, self.size, count)
        return Arrays(index, self.cells.take(cells).tobytes())

    @classmethod
    def unpack(cls, layout: Any, arrays: Arrays, stored_size: int, places: Places) -> Self:
        """What is not stored stays 0, which is every field's default."""
        count, source, target, mirror = _unpacking(
            layout, arrays.index, len(arrays.data), stored_size, places
        )
        block = cls(layout, len(places), count)
        block.cells[mirror] = block.cells[target] = np.frombuffer(arrays.data).take(source)
        return block


def _shape(kind: Any, size: int) -> tuple[int, ...]:
    return (size,) if kind is Vector else (size * (size + 1) // 2,) if kind is Matrix else ()


def _dtype(kind: Any) -> np.dtype[Any]:
    return np.dtype("<i8" if kind is int else "<f8")


def _cells(kind: Any, places: Longs) -> tuple[Longs, Longs, Longs]:
    """Return where a field's numbers are when stored, where they go, and their mirror images."""
    if kind in (int, float):
        return (np.zeros(1, np.int64),) * 3
    kept = np.flatnonzero(places >= 0)
    if kind is Vector:
        return places[kept], kept, kept
    rows, columns = (kept[each] for each in np.tril_indices(len(kept)))
    later, earlier = np.maximum(places[rows], places[columns]), np.minimum(places[rows], places[columns])
    width = padded(len(places))
    return later * (later + 1) // 2 + earlier, rows * width + columns, columns * width + rows


@lru_cache(64)
def _packing(layout: Any, size: int, count: int) -> tuple[bytes, Codes]:
    leaves = list(layout.leaves(size, count))
    cells = {kind: _cells(kind, np.arange(size))[1] for kind in (int, float, Vector, Matrix)}
    index = encode_index(tuple((name, _dtype(kind), _shape(kind, size)) for name, kind, _ in leaves))
    return index, np.concatenate([first + cells[kind] for _, kind, first in leaves], dtype=np.int32)


@lru_cache(64)
def _unpacking(
    layout: Any, index: bytes, length: int, stored_size: int, places: Places
) -> tuple[int, Codes, Codes, Codes]:
    stored = {name: (dtype, shape, start) for name, dtype, shape, start in decode_index(index, length)}
    count = sum(".regimes." in name and name.endswith(".weight") for name in stored)
    cells = {kind: _cells(kind, np.array(places, np.int64)) for kind in (int, float, Vector, Matrix)}

    def moves() -> Iterator[Longs]:
        yield np.zeros((3, 0), np.int64)
        for name, kind, first in layout.leaves(len(places), count):
            if name in stored:
                dtype, shape, start = stored[name]
                if (dtype, math.prod(shape), start % 8) != (
                    _dtype(kind),
                    math.prod(_shape(kind, stored_size)),
                    0,
                ):
                    raise DamagedError(f"{name} is {dtype} of the shape {shape}, which does not fit")
                yield np.array(cells[kind]) + np.array([[start // 8], [first], [first]])

    source, target, mirror = np.hstack(list(moves()), dtype=np.int32)
    return count, source, target, mirror
