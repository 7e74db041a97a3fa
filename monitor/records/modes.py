"""Name each row's operating mode. Where a record does not say, the key's last mode stands."""

import hashlib
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from monitor.core.types import NO_TIME, SECOND, Batch, Floats, Status
from monitor.records.memory import Memory
from monitor.records.settings import RecordsSettings
from monitor.records.steps import carry_forward
from monitor.records.windows import VALUE

MODE_COLUMN = "$mode"
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_QUARTER_HOUR = 900
"""Seconds. Every zone's offset is a multiple of it."""
_SPARE_NAMES = 1024


class Modes:
    """A mode that is text travels as a number, its hash, to be assembled and held like a value."""

    def __init__(self, settings: RecordsSettings, memory: Memory) -> None:
        assert settings.mode
        self._mode, self._memory, self._zone = settings.mode, memory, ZoneInfo(settings.timezone)
        self._names: dict[float, str] = {}
        self._sweep_at = _SPARE_NAMES
        if self._mode.field:
            memory.declare("mode", (), np.float64, np.nan)

    def as_numbers(self, batch: Batch) -> Floats:
        assert batch.mode is not None
        if len(self._names) > self._sweep_at:  # a flood of one-off names must not stay
            self._names = {number: self._names[number] for number in self._in_use(slice(None))}
            self._sweep_at = 2 * len(self._names) + _SPARE_NAMES
        numbers: Floats = np.array([*map(self.learn, batch.modes), np.nan])[batch.mode]
        return numbers

    def learn(self, name: str) -> float:
        digest = hashlib.blake2b(name.encode(errors="backslashreplace"), digest_size=6).digest()
        self._names[number := float(int.from_bytes(digest))] = name
        return number

    def names_for(self, slot: int) -> list[str]:
        return [self._names[number] for number in self._in_use(slice(slot, slot + 1))]

    def _in_use(self, slots: slice) -> list[float]:
        stacks = self._memory.stacks
        numbers = stacks["mode"][slots].tolist()
        if "cells" in stacks:
            numbers += (
                stacks["cells"][slots, :, VALUE, -1].ravel().tolist() + stacks["held"][slots, 0, -1].tolist()
            )
        return sorted(self._names.keys() & numbers)

    def assign(self, batch: Batch) -> None:
        """Set `modes` and `mode`, from the clock or from the batch's columns."""
        if not (field := self._mode.field):
            self._by_clock(batch)
            return
        numbers = batch.values[:, batch.columns.index(field if self._mode.bins else MODE_COLUMN)].copy()
        slots = self._memory.slots_of(batch)
        carry_forward(self._memory.stacks["mode"], slots, numbers)
        unknown = np.isnan(numbers)
        if edges := self._mode.bins:
            inner = (f"{low:.12g} to {high:.12g}" for low, high in pairwise(edges))
            batch.modes = [f"below {edges[0]:.12g}", *inner, f"from {edges[-1]:.12g}"]
            codes = np.searchsorted(edges, numbers, "right")
        else:
            distinct = np.unique(numbers[~unknown])
            batch.modes = [self._names[number] for number in distinct.tolist()]
            codes = distinct.searchsorted(numbers)
        batch.mode = np.where(unknown, -1, codes).astype(np.int32)

    def refuse_unknown(self, batch: Batch) -> None:
        assert batch.mode is not None
        rows = np.flatnonzero((batch.mode < 0) & (batch.status == Status.SCORED))
        batch.reject(
            rows, Status.BAD_MODE, f"{self._mode.field}: the key has not yet said which mode it is in"
        )

    def _by_clock(self, batch: Batch) -> None:
        timed = batch.time != NO_TIME
        quarters, places = np.unique(batch.time * timed // (_QUARTER_HOUR * SECOND), return_inverse=True)
        local = [datetime.fromtimestamp(quarter * _QUARTER_HOUR, self._zone) for quarter in quarters.tolist()]
        by_hour = self._mode.time == "hour"
        codes = np.array([each.hour if by_hour else each.weekday() for each in local], np.int32)
        batch.modes = [f"{hour:02}:00" for hour in range(24)] if by_hour else _WEEKDAYS
        batch.mode = np.where(timed, codes[places], np.int32(-1))
