"""Compute expressions over the columns of a batch. Whatever has no finite result is a missing value."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from monitor.core.types import NO_TIME, Batch, Bools, Floats
from monitor.records.expression import Call, Input, Node, inputs_of, walk
from monitor.records.memory import Memory
from monitor.records.steps import carry_forward, differentiate


def _truth(test: Callable[..., Any]) -> Callable[..., Floats]:
    return lambda *sides: np.where(np.isnan(sides[0]) | np.isnan(sides[-1]), np.nan, test(*sides))


def _both(one: Floats, other: Floats) -> Floats:
    """One false side decides, even if the other is missing."""
    return np.where((one == 0) | (other == 0), 0.0, _truth(np.logical_and)(one, other))


def _first(one: Floats, other: Floats) -> Floats:
    return np.where(np.isnan(one), other, one)


_negate = _truth(np.logical_not)
_FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.mod, "^": _truth(np.power),
    "negative": np.negative, "abs": np.abs, "min": np.minimum, "max": np.maximum, "sqrt": np.sqrt,
    "log": np.log, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "sin": np.sin, "cos": np.cos,
    "<": _truth(np.less), "<=": _truth(np.less_equal), ">": _truth(np.greater),
    ">=": _truth(np.greater_equal), "==": _truth(np.equal), "!=": _truth(np.not_equal),
    "not": _negate, "and": _both, "or": lambda one, other: _negate(_both(_negate(one), _negate(other))),
    "first": _first,
    "all": lambda one, other: np.fmin(np.sign(np.abs(one)), np.sign(np.abs(other))),
    "any": lambda one, other: np.fmax(np.sign(np.abs(one)), np.sign(np.abs(other))),
}  # fmt: skip


def judged_by_what_is_known(condition: Node) -> Node:
    """Let a side of `and` or `or` that is missing keep its last value, and not count if it never had one."""
    if not (isinstance(condition, Call) and condition.function in ("and", "or", "not")):
        return condition
    sides = tuple(map(judged_by_what_is_known, condition.arguments))
    if condition.function == "not":
        return Call("not", sides)
    return Call("all" if condition.function == "and" else "any", tuple(Call("last", (it,)) for it in sides))


def spelled(node: Node) -> str:
    if isinstance(node, Call):
        return f"{node.function}({','.join(map(spelled, node.arguments))})"
    return repr(node.column if isinstance(node, Input) else node)


class Formulas:
    def __init__(self, nodes: Iterable[Node], memory: Memory) -> None:
        self._memory = memory
        self._steps = list(dict.fromkeys(part for node in nodes for part in walk(node)))
        calls = [step for step in self._steps if isinstance(step, Call)]
        self._names = {step: spelled(step) for step in calls if step.function in ("rate", "last")}
        for step, name in self._names.items():
            if step.function == "last":
                memory.declare(name, (), np.float64, np.nan)
                continue
            memory.declare(name, (2,), np.float64, np.nan)
            memory.declare(f"{name} fall", (3,), np.float64, np.nan)
            memory.declare(f"{name} since", (), np.int64, NO_TIME)

    def evaluate(self, batch: Batch) -> dict[Node, Floats]:
        """Return the column of every node and of its parts. Call it once for each batch: rates move on."""
        results: dict[Node, Floats] = {}
        for step in self._steps:
            if isinstance(step, Input):
                results[step] = batch.values[:, batch.columns.index(step.column)]
            elif not isinstance(step, Call):
                results[step] = np.full(len(batch), step)
            elif step.function == "rate":
                results[step] = self._rate(step, results[step.arguments[0]].copy(), batch)
            elif step.function == "last":
                slots, results[step] = self._memory.slots_of(batch), results[step.arguments[0]].copy()
                carry_forward(self._memory.stacks[self._names[step]], slots, results[step])
            else:
                # numpy rounds a strided column differently, and a batch of one row is never strided.
                arguments = [np.ascontiguousarray(results[each]) for each in step.arguments]
                with np.errstate(all="ignore"):
                    results[step] = _FUNCTIONS[step.function](*arguments)
            if isinstance(step, Call):
                results[step][np.isinf(results[step])] = np.nan
        return results

    def _rate(self, step: Call, counts: Floats, batch: Batch) -> Floats:
        slots, name, stacks = self._memory.slots_of(batch), self._names[step], self._memory.stacks
        last, fall, since = stacks[name], stacks[f"{name} fall"], stacks[f"{name} since"]
        differentiate(last, fall, since, slots, batch.time, held(step, batch), counts)
        return counts


def held(node: Node, batch: Batch) -> Bools:
    """Return the rows in which no input of a formula is new."""
    if batch.unsent is None:
        return np.zeros(len(batch), bool)
    columns = [batch.columns.index(each.column) for each in inputs_of(node)]
    rows: Bools = np.all(batch.unsent[:, columns], axis=1)
    return rows
