"""Numpy arrays by name, in a form that says what it holds."""

import math
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import DamagedError

Named = dict[str, NDArray[Any]]
_Index = tuple[tuple[str, str, tuple[int, ...]], ...]


class Arrays(msgspec.Struct, array_like=True, frozen=True):
    """
    >>> Arrays.of({"count": np.int64(3), "mean": np.array([0.5, 2.0])}).read()
    {'count': array(3), 'mean': array([0.5, 2. ])}
    """

    index: bytes
    """Each array's name, numpy type and shape, as MessagePack under zlib."""
    data: bytes
    """Their cells, one array after the other, in C order."""

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any] | np.generic]) -> Self:
        index = tuple([(name, array.dtype, array.shape) for name, array in arrays.items()])
        return cls(encode_index(index), b"".join([array.tobytes() for array in arrays.values()]))

    def read(self) -> Named:
        """Return read-only arrays."""
        return {
            name: np.ndarray(shape, dtype, self.data, start)
            for name, dtype, shape, start in decode_index(self.index, len(self.data))
        }


# Most keys have the same index, so it is encoded and decoded once.
@lru_cache(1024)
def encode_index(index: tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode([(name, dtype.str, shape) for name, dtype, shape in index]))


@lru_cache(1024)
def decode_index(index: bytes, size: int) -> list[tuple[str, np.dtype[Any], tuple[int, ...], int]]:
    """Return each array's name, type, shape and first byte."""
    entries, start = [], 0
    try:
        for name, text, shape in msgspec.msgpack.decode(zlib.decompress(index), type=_Index):
            if (dtype := np.dtype(text)).kind not in "biuf" or min(shape, default=0) < 0:
                raise ValueError(f"{name} does not hold numbers")
            entries.append((name, dtype, shape, start))
            start += dtype.itemsize * math.prod(shape)
        if start != size:
            raise ValueError(f"they should take {start} bytes, and take {size}")
    except (ValueError, TypeError, zlib.error) as error:
        raise DamagedError(f"its arrays cannot be read: {error}") from None
    return entries
