"""Name each row's operating mode. Where a record does not say, the key's last mode stands."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from monitor.core.types import NO_TIME, SECOND, Batch, Floats
from monitor.records.fields import members_of
from monitor.records.memory import Memory
from monitor.records.options import Mode
from monitor.records.steps import carry_forward
from monitor.records.windows import VALUE

DEFAULT_MODE = ""
"""That of a key which has not named one. It is also the only mode of a key without modes."""
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_QUARTER_HOUR = 900
"""Seconds. Every zone's offset is a multiple of it."""
_SPARE_NAMES = 1024


def mode_column(field: str) -> str:
    return f"$mode {field}"


def bin_names(edges: Sequence[float]) -> list[str]:
    inner = (f"{low:.12g} to {high:.12g}" for low, high in pairwise(edges))
    return [f"below {edges[0]:.12g}", *inner, f"from {edges[-1]:.12g}"]


class ModeNames:
    """A mode that is text travels as a number, its hash, to be assembled and held like a value."""

    def __init__(self, fields: list[str], memory: Memory) -> None:
        self.columns = tuple(map(mode_column, fields))
        """A batch's last."""
        self.name_of: dict[float, str] = {}
        self._fields, self._memory, self._sweep_at = fields, memory, _SPARE_NAMES

    def as_numbers(self, batch: Batch) -> Floats:
        """Return a column for each field."""
        if batch.mode is None:  # the rows were passed on before the config named a mode
            return np.full((len(batch), len(self._fields)), np.nan)
        if len(self.name_of) > self._sweep_at:  # a flood of one-off names must not stay
            self.name_of = {number: self.name_of[number] for number in self._in_use(slice(None))}
            self._sweep_at = 2 * len(self.name_of) + _SPARE_NAMES
        if len(self._fields) == 1:
            names = [[name] for name in batch.modes]
        else:
            names = [[each.get(field, "") for field in self._fields] for each in map(members_of, batch.modes)]
        table = [[self.learn(name) if name else np.nan for name in row] for row in names]
        numbers: Floats = np.array([*table, [np.nan] * len(self._fields)])[batch.mode]
        return numbers

    def learn(self, name: str) -> float:
        digest = hashlib.blake2b(name.encode(errors="backslashreplace"), digest_size=6).digest()
        self.name_of[number := float(int.from_bytes(digest))] = name
        return number

    def names_for(self, slot: int) -> list[str]:
        return [self.name_of[number] for number in self._in_use(slice(slot, slot + 1))]

    def _in_use(self, slots: slice) -> list[float]:
        stacks, own = self._memory.stacks, slice(-len(self.columns), None)
        parts = [stacks[column][slots] for column in self.columns]
        if parts and "cells" in stacks:
            parts += [stacks["cells"][slots, :, VALUE, own], stacks["held"][slots, 0, own]]
        return sorted(self.name_of.keys() & {number for part in parts for number in part.ravel().tolist()})


class Modes:
    def __init__(self, mode: Mode, timezone: str, memory: Memory, names: ModeNames) -> None:
        self._mode, self._memory, self._zone, self._names = mode, memory, ZoneInfo(timezone), names
        self._column = mode.field and (mode.field if mode.bins else mode_column(mode.field))
        self.stack = self._column and (f"$bins {mode.field}" if mode.bins else self._column)
        """Where each key's last mode is kept."""
        if self.stack:
            memory.declare(self.stack, (), np.float64, np.nan)

    def assign(self, batch: Batch) -> None:
        """Set `modes` and `mode`, from the clock or from the batch's columns."""
        if not (self._column and self.stack):
            self._by_clock(batch)
            return
        numbers = batch.values[:, batch.columns.index(self._column)].copy()
        slots = self._memory.slots_of(batch)
        carry_forward(self._memory.stacks[self.stack], slots, numbers)
        unknown = np.isnan(numbers)
        if edges := self._mode.bins:
            names = bin_names(edges)
            codes = np.searchsorted(edges, numbers, "right")
        else:
            distinct = np.unique(numbers[~unknown])
            names = [self._names.name_of[number] for number in distinct.tolist()]
            codes = distinct.searchsorted(numbers)
        batch.modes = [*names, DEFAULT_MODE]
        batch.mode = np.where(unknown, len(names), codes).astype(np.int32)

    def _by_clock(self, batch: Batch) -> None:
        timed = batch.time != NO_TIME
        quarters, places = np.unique(batch.time * timed // (_QUARTER_HOUR * SECOND), return_inverse=True)
        local = [datetime.fromtimestamp(quarter * _QUARTER_HOUR, self._zone) for quarter in quarters.tolist()]
        by_hour = self._mode.time == "hour"
        codes = np.array([each.hour if by_hour else each.weekday() for each in local], np.int32)
        batch.modes = [f"{hour:02}:00" for hour in range(24)] if by_hour else _WEEKDAYS
        batch.mode = np.where(timed, codes[places], np.int32(-1))
