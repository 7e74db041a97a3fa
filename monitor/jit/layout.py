"""Give names to the cells of a row of floats, once, for kernels and for numpy.

A layout is a class with nothing but annotations: `int`, `float`, `Vector`, `Matrix`, another layout, or a
list of one. `Annotated[list[X], names]` has one X for each name. A plain `list[X]` must come last, and is as
long as the row allows. Kernels use the fields as attributes, which compile to offsets. A row of zeros is a
fresh one.
"""

import operator
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, get_args, get_origin

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from monitor.core.types import Floats
from monitor.jit.lanes import LANES, POINTER, Matrix, Vector

Extent = tuple[int, int, int]
"""Cells, vectors and matrices: an offset or a length, for any number of features."""
_EXTENTS: dict[Any, Extent] = {int: (1, 0, 0), float: (1, 0, 0), Vector: (0, 1, 0), Matrix: (0, 0, 1)}


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def _cells(extent: Extent, size: int) -> int:
    return extent[0] + (extent[1] + extent[2] * size) * padded(size)


class _Field(NamedTuple):
    kind: Any
    offset: Extent
    names: tuple[str, ...] | None
    """Of a list's members: empty for the list at the end, and None for a field that is no list."""


class Layout:
    size: int
    """The number of features."""
    width: int
    """The same, padded to whole lanes."""
    row: Vector
    cells: int
    """The length of `row`, without a list at its end."""

    fields: ClassVar[dict[str, _Field]]
    extent: ClassVar[Extent]
    tail: ClassVar[Extent]
    """One member of the list at the end."""

    def __init_subclass__(cls) -> None:
        cls.fields, cls.tail = {}, (0, 0, 0)
        cells = vectors = matrices = 0
        for name, kind in cls.__annotations__.items():
            names = None
            if kind not in _EXTENTS and get_origin(kind):
                kind, names = get_args(kind) if len(get_args(kind)) == 2 else (kind, ())
                (kind,) = get_args(kind)
            cells = cells if kind in (int, float) else padded(cells)
            cls.fields[name] = _Field(kind, (cells, vectors, matrices), names)
            step, count = _EXTENTS.get(kind) or kind.extent, 1 if names is None else len(names)
            if kind not in _EXTENTS:
                cls.tail = kind.tail if count else step
            cells, vectors, matrices = (
                cells + count * step[0],
                vectors + count * step[1],
                matrices + count * step[2],
            )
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
    @cache
    def length(cls, size: int, count: int = 0) -> int:
        """Return the cells of a row whose last list has `count` members."""
        return _cells(cls.extent, size) + count * _cells(cls.tail, size)

    @classmethod
    def zeros(cls, size: int, count: int = 0) -> Floats:
        """Make a fresh row. It starts on a cache line, so that no load of lanes straddles two."""
        memory = np.zeros(cls.length(size, count) + LANES)
        start = -memory.ctypes.data // memory.itemsize % LANES
        return memory[start : start - LANES + len(memory)]

    @classmethod
    @cache
    def dtype(cls, size: int, count: int = 0) -> np.dtype[Any]:
        """Return the same layout for numpy."""
        plain = {int: "i8", float: "f8", Vector: ("f8", (size,)), Matrix: ("f8", (size, padded(size)))}

        def format_of(kind: Any, _: Extent, names: tuple[str, ...] | None) -> Any:
            one = plain.get(kind) or kind.dtype(size, count)
            return one if names is None else (one, (len(names) or count,))

        return np.dtype(
            {
                "names": list(cls.fields),
                "formats": [format_of(*field) for field in cls.fields.values()],
                "offsets": [8 * _cells(field.offset, size) for field in cls.fields.values()],
                "itemsize": 8 * cls.length(size, count),
            }
        )

    @classmethod
    def leaves(
        cls, size: int, count: int, prefix: str = "", start: int = 0
    ) -> Iterator[tuple[str, Any, int]]:
        """Yield each number, vector and matrix: its dotted name, its kind and its first cell."""
        for name, (kind, offset, names) in cls.fields.items():
            first = start + _cells(offset, size)
            if kind in _EXTENTS:
                yield prefix + name, kind, first
            elif names is None:
                yield from kind.leaves(size, count, f"{prefix}{name}.", first)
            else:
                for place, member in enumerate(names or range(count)):
                    inner = f"{prefix}{name}.{member}."
                    yield from kind.leaves(size, count, inner, first + place * kind.length(size))


class _LayoutType(types.Type):
    def __init__(self, layout: type[Layout]) -> None:
        self.layout = layout
        super().__init__(layout.__name__)

    def type_of(self, name: str) -> Any:
        own = {"size": int, "width": int, "cells": int, "row": Vector}
        kind: Any = own.get(name) or self.layout.fields[name].kind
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


def _count_cells(builder: Any, extent: Extent, size: Any) -> Any:
    cells, vectors, matrices = map(size.type, extent)
    vectors = builder.add(vectors, builder.mul(matrices, size))
    return builder.add(cells, builder.mul(vectors, _width(builder, size)))


def _address(builder: Any, seen: _LayoutType, value: Any, name: str) -> Any:
    row, size = cgutils.unpack_tuple(builder, value, 2)
    return builder.gep(row, [_count_cells(builder, seen.layout.fields[name].offset, size)])


# In a kernel, a list is its first member, and an index steps on from there.
type_callable(operator.getitem)(lambda _: lambda seen, index: seen if isinstance(seen, _LayoutType) else None)


@lower_builtin(operator.getitem, _LayoutType, types.Integer)
def _member(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    row, size = cgutils.unpack_tuple(builder, arguments[0], 2)
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    offset = builder.mul(index, _count_cells(builder, signature.args[0].layout.extent, size))
    return cgutils.make_anonymous_struct(builder, [builder.gep(row, [offset]), size])


@lower_getattr_generic(_LayoutType)
def _get(context: Any, builder: Any, seen: _LayoutType, value: Any, name: str) -> Any:
    row, size = cgutils.unpack_tuple(builder, value, 2)
    if name in ("row", "size"):
        return row if name == "row" else size
    if name in ("width", "cells"):
        return _width(builder, size) if name == "width" else _count_cells(builder, seen.layout.extent, size)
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
