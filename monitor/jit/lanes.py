"""Eight floats at a time, for kernels.

A vector is a bare pointer to floats, padded with zeros to a multiple of LANES. `load` and `store` move eight
of them, and the usual operators work on the result, lane by lane. A comparison gives 1.0 or 0.0.

Loops over a handful of features are too short for the compiler's own vectoriser, and numba's array views cost
more than the arithmetic. Spelling the lanes out also fixes the order of every sum, whatever the processor.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

Vector: TypeAlias = Annotated[Any, "one float for each feature"]
Matrix: TypeAlias = Annotated[Any, "symmetric, one vector for each feature"]
Lanes: TypeAlias = Any

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INDEXES = ir.VectorType(ir.IntType(32), LANES)
POINTER = types.CPointer(types.float64)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _DOUBLES)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Return lanes as they are, and a number in every lane."""
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_DOUBLES(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDEXES(None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, value, kind) for value, kind in pairs))

    return generate


def _define(functions: list[Any], emit: Callable[..., Any]) -> None:
    """Teach numba a function of two arguments, of which one may be a plain number."""
    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
            lower_builtin(function, *kinds)(_lanewise(emit))


def _comparison(symbol: str) -> Callable[..., Any]:
    # As in Python, NaN differs from everything and fails every other comparison.
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: builder.uitofp(compare(builder, symbol, a, b), _DOUBLES)


_define([operator.add, operator.iadd], ir.IRBuilder.fadd)
_define([operator.sub, operator.isub], ir.IRBuilder.fsub)
_define([operator.mul, operator.imul], ir.IRBuilder.fmul)
_define([operator.truediv], ir.IRBuilder.fdiv)
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define([getattr(operator, _name)], _comparison(_symbol))


@_intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane."""

    def emit(builder: Any, condition: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", condition, _DOUBLES(None)), yes, no)

    return _LANES(condition, yes, no), _lanewise(emit)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


@_intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Return the larger in each lane, or `a` where either is NaN."""
    return _LANES(a, b), _lanewise(_larger)


@_intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    """Return the smaller in each lane, or `a` where either is NaN."""
    return _LANES(a, b), _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered("<", b, a), b, a))


@_intrinsic
def spread(_: Any, number: Any) -> Any:
    """Put a number in every lane."""
    return _LANES(number), _lanewise(lambda _, lanes: lanes)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(function, [lanes])

    return _lanewise(emit)


@_intrinsic
def root(_: Any, lanes: Any) -> Any:
    """Return the square root."""
    return _LANES(lanes), _llvm("sqrt")


@_intrinsic
def magnitude(_: Any, lanes: Any) -> Any:
    return _LANES(lanes), _llvm("fabs")


def _pairwise(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        for step in range(1, LANES.bit_length()):
            partners = _INDEXES([lane ^ (LANES >> step) for lane in range(LANES)])
            lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, partners))
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return _lanewise(emit)


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Add the lanes up."""
    return types.float64(lanes), _pairwise(ir.IRBuilder.fadd)


@_intrinsic
def highest(_: Any, lanes: Any) -> Any:
    """Return the largest of the lanes, none of which is NaN."""
    return types.float64(lanes), _pairwise(_larger)


def _lanes_at(builder: Any, vector: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(vector, [index]), _DOUBLES.as_pointer())


@_intrinsic
def load(_: Any, vector: Any, index: Any) -> Any:
    """Return vector[index : index + LANES]."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.load(_lanes_at(builder, *arguments), align=8)

    return _LANES(vector, types.intp), generate


@_intrinsic
def store(_: Any, vector: Any, index: Any, lanes: Any) -> Any:
    """Set vector[index : index + LANES] to lanes, or to one number."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = _spread(context, builder, arguments[2], lanes)
        builder.store(value, _lanes_at(builder, *arguments[:2]), align=8)

    return types.void(vector, types.intp, lanes), generate


@_intrinsic
def at(_: Any, vector: Any, index: Any) -> Any:
    """Return vector[index:]."""
    return POINTER(vector, types.intp), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@_intrinsic
def vector_at(_: Any, address: Any) -> Any:
    """Return the vector at a memory address. Whoever owns that memory must keep it alive."""
    doubles = ir.DoubleType().as_pointer()
    return POINTER(types.int64), lambda _, builder, __, args: builder.inttoptr(args[0], doubles)


@_intrinsic
def row_of(_: Any, array: Any, row: Any) -> Any:
    """Return a row of a contiguous matrix of floats, as a vector."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        parts = context.make_array(array)(context, builder, arguments[0])
        columns = cgutils.unpack_tuple(builder, parts.shape)[1]
        return builder.gep(parts.data, [builder.mul(arguments[1], columns)])

    return POINTER(array, types.intp), generate
