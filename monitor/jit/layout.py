"""Give names to the cells of a row of floats, once, for kernels, for numpy and for storage.

A layout is a class with nothing but annotations: `int`, `float`, `Vector`, `Matrix` or another layout.
Kernels use the fields as attributes, which compile to offsets. A row of zeros is a fresh one.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model

from monitor.core.types import Floats
from monitor.jit.lanes import LANES, POINTER, Matrix, Vector

Extent = tuple[int, int, int]
"""Cells, vectors and matrices: an offset or a length, for any number of features."""


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def _cells(extent: Extent, size: int) -> int:
    return extent[0] + (extent[1] + extent[2] * size) * padded(size)


class Layout:
    size: int
    """The number of features."""
    width: int
    """The same, padded to whole lanes."""

    fields: ClassVar[dict[str, tuple[Any, Extent]]]
    extent: ClassVar[Extent]

    def __init_subclass__(cls) -> None:
        cls.fields = {}
        cells = vectors = matrices = 0
        for name, kind in cls.__annotations__.items():
            if kind in (int, float):
                step = (1, 0, 0)
            else:
                cells = padded(cells)
                step = (0, 1, 0) if kind is Vector else (0, 0, 1) if kind is Matrix else kind.extent
            cls.fields[name] = kind, (cells, vectors, matrices)
            cells, vectors, matrices = cells + step[0], vectors + step[1], matrices + step[2]
        cls.extent = padded(cells), vectors, matrices

    @classmethod
    def reader(cls) -> Callable[[Vector, int], Self]:
        """Make the kernel that sees a row, of so many features, through this layout."""
        seen = _LayoutType(cls)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return cgutils.make_anonymous_struct(builder, arguments)

        reader: Callable[[Vector, int], Self] = intrinsic(
            lambda _, row, size: (seen(row, types.intp), generate)
        )
        return reader

    @classmethod
    def zeros(cls, rows: int, size: int) -> Floats:
        """Make fresh rows. They start on a cache line, so that no load of lanes straddles two."""
        cells = _cells(cls.extent, size)
        memory = np.zeros(rows * cells + LANES)
        start = -memory.ctypes.data // memory.itemsize % LANES
        return memory[start : start + rows * cells].reshape(rows, cells)

    @classmethod
    @cache
    def dtype(cls, size: int) -> np.dtype[Any]:
        """Return the same layout for numpy."""
        plain = {int: "i8", float: "f8", Vector: ("f8", (size,)), Matrix: ("f8", (size, padded(size)))}
        return np.dtype(
            {
                "names": list(cls.fields),
                "formats": [plain.get(kind) or kind.dtype(size) for kind, _ in cls.fields.values()],
                "offsets": [8 * _cells(offset, size) for _, offset in cls.fields.values()],
                "itemsize": 8 * _cells(cls.extent, size),
            }
        )

    @classmethod
    def named(cls, row: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Yield a view of each field of a row of `dtype`, with its dotted name."""
        for name, (kind, _) in cls.fields.items():
            if kind in (int, float, Vector, Matrix):
                yield prefix + name, row[name]
            else:
                yield from kind.named(row[name], f"{prefix}{name}.")


class _LayoutType(types.Type):
    def __init__(self, layout: type[Layout]) -> None:
        self.layout = layout
        super().__init__(layout.__name__)

    def type_of(self, name: str) -> Any:
        kind: Any = int if name in ("size", "width") else self.layout.fields[name][0]
        plain = {int: types.int64, float: types.float64, Vector: POINTER, Matrix: POINTER}
        return plain.get(kind) or _LayoutType(kind)


@register_model(_LayoutType)
class _LayoutModel(models.StructModel):
    def __init__(self, manager: Any, seen: Any) -> None:
        super().__init__(manager, seen, [("row", POINTER), ("size", types.intp)])


@infer_getattr
class _Fields(AttributeTemplate):
    key = _LayoutType

    def generic_resolve(self, seen: _LayoutType, name: str) -> Any:
        return seen.type_of(name)


def _width(builder: Any, size: Any) -> Any:
    return builder.and_(builder.add(size, size.type(LANES - 1)), size.type(-LANES))


def _address(builder: Any, seen: _LayoutType, value: Any, name: str) -> Any:
    row, size = cgutils.unpack_tuple(builder, value, 2)
    cells, vectors, matrices = map(size.type, seen.layout.fields[name][1])
    vectors = builder.add(vectors, builder.mul(matrices, size))
    return builder.gep(row, [builder.add(cells, builder.mul(vectors, _width(builder, size)))])


@lower_getattr_generic(_LayoutType)
def _get(context: Any, builder: Any, seen: _LayoutType, value: Any, name: str) -> Any:
    size = builder.extract_value(value, 1)
    if name in ("size", "width"):
        return size if name == "size" else _width(builder, size)
    kind, address = seen.type_of(name), _address(builder, seen, value, name)
    if isinstance(kind, _LayoutType):
        return cgutils.make_anonymous_struct(builder, [address, size])
    if kind == POINTER:
        return address
    return builder.load(builder.bitcast(address, context.get_value_type(kind).as_pointer()))


@lower_setattr_generic(_LayoutType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    seen, given = signature.args
    number = context.cast(builder, arguments[1], given, seen.type_of(name))
    address = _address(builder, seen, arguments[0], name)
    builder.store(number, builder.bitcast(address, number.type.as_pointer()))
