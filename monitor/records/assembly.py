"""Gather each key's readings into one row for each window of event time. `windows.py` has the rules."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from monitor.core.types import NO_TIME, SECOND, Batch, Codes, Status
from monitor.records import windows
from monitor.records.memory import Memory
from monitor.records.settings import RecordsSettings

_AGGREGATES = {"last": windows.LAST, "mean": windows.MEAN, "min": windows.MIN, "max": windows.MAX}
_STRAY_WINDOWS = 3
_LEAST_IDLE = SECOND
_NO_LABEL = np.empty(0)
_LATE = (
    "the reading is late: its window has closed. Raise records.assemble.lateness, sort a file by time, "
    "or see whether the machine's clock has stopped"
)


class Assembler:
    def __init__(self, settings: RecordsSettings, memory: Memory, columns: tuple[str, ...]) -> None:
        """Any `columns` past the settings' inputs take their last value."""
        assert settings.assemble
        self._memory, self._columns, self._labelled = memory, columns, False
        window, lateness, hold = (
            round(seconds * SECOND)
            for seconds in (settings.assemble.window, settings.assemble.lateness, settings.assemble.hold_for)
        )
        named = settings.aggregates()
        aggregates = [named.get(column, "last") for column in columns]
        self._rules = windows.Rules(
            window, lateness, hold // window, np.array([*map(_AGGREGATES.get, aggregates)])
        )
        self.layout = window, [f"{how} {column}" for how, column in zip(aggregates, columns, strict=True)]
        """What gives a dump its meaning: the window, and each column with its aggregate."""
        self._patience = max(window + lateness, _LEAST_IDLE)
        places = math.ceil(lateness / window) + 1 + _STRAY_WINDOWS
        memory.declare("clock", (windows.CLOCK_FIELDS,), np.int64, NO_TIME)
        memory.declare("held", (2, len(columns)), np.float64, np.nan)
        memory.declare("heads", (places, windows.HEAD_FIELDS), np.int64)
        memory.declare("cells", (places, windows.CELL_FIELDS, len(columns)), np.float64)
        memory.declare("idle_since", (), np.int64, NO_TIME)

    def add(self, batch: Batch) -> Batch:
        """Return the rows that these readings complete, among the records that join none, in order."""
        assert batch.unsent is not None
        self._labelled |= batch.label is not None
        slots = self._memory.slots_of(batch)
        state, heard = self._state(), np.unique(slots[slots >= 0])
        self._memory.stacks["idle_since"][heard] = NO_TIME
        closed, late = self._room_for(len(batch), heard), np.zeros(len(batch), np.uint8)
        readings = windows.Readings(
            slots, batch.time, batch.values, batch.unsent, _NO_LABEL if batch.label is None else batch.label,
            batch.weight, batch.partition, batch.position, batch.index, batch.arrived,
        )  # fmt: skip
        windows.take_in(self._rules, state, readings, closed, late)
        batch.reject(np.flatnonzero(late), Status.LATE, _LATE)

        code_of = np.empty(len(state.clocks), np.int32)
        code_of[slots[slots >= 0]] = batch.key[slots >= 0]
        heads = closed.heads[: closed.rows[0]]
        rows = self._batch(closed, batch.keys, code_of[heads[:, windows.SLOT]])
        if len(others := np.flatnonzero(batch.status)):
            outside = replace(batch.take(others), index=np.full(len(others), -1, np.int32)).arrays()
            places = heads[:, windows.ROW].searchsorted(others)
            merged = {
                name: np.insert(array, places, outside[name], 0) for name, array in rows.arrays().items()
            }
            rows = replace(rows, **merged)  # type: ignore[arg-type]
        rows.rejections = batch.rejections
        return rows

    def close_idle(self, now: int, stalled: Collection[str]) -> Batch:
        """Close the windows of keys that have sent nothing since a call that is long enough ago."""
        since = self._memory.stacks["idle_since"]
        waiting = self._waiting()
        since[waiting[since[waiting] == NO_TIME]] = now
        is_stalled = np.isin(waiting, self._memory.slots.find(list(stalled)))
        return self._flush(waiting[(now - since[waiting] >= self._patience) | is_stalled])

    def finish(self) -> Batch:
        return self._flush(self._waiting())

    def _waiting(self) -> Codes:
        heads = self._memory.stacks["heads"][: len(self._memory.slots.keys)]
        return np.flatnonzero(heads[:, :, windows.READINGS].any(axis=1)).astype(np.int32)

    def _flush(self, slots: Codes) -> Batch:
        closed = self._room_for(0, slots)
        if len(slots):
            windows.flush(self._rules, self._state(), slots, closed)
        heads = closed.heads[: closed.rows[0]]
        keys = [self._memory.slots.keys[slot] for slot in slots.tolist()]
        rows = self._batch(closed, keys, slots.searchsorted(heads[:, windows.SLOT]).astype(np.int32))
        return rows.take(np.lexsort((rows.index, rows.position, rows.time)))

    def dump(self, slot: int) -> tuple[bytes, bytes]:
        """Return the heads and the cells of a key's open windows."""
        state = self._state()
        is_open = state.heads[slot, :, windows.READINGS] > 0
        return state.heads[slot, is_open].tobytes(), state.cells[slot, is_open].tobytes()

    def load(
        self, slot: int, layout: tuple[int, list[str]], clock: bytes, held: bytes, heads: bytes, cells: bytes
    ) -> None:
        """Take the columns that are still assembled in the same way. With another window, none is."""
        stacks, (window, columns) = self._memory.stacks, layout
        if window != self._rules.window:
            return
        stored = np.frombuffer(heads, stacks["heads"].dtype).reshape(-1, windows.HEAD_FIELDS)
        if (lacking := len(stored) - stacks["heads"].shape[1]) > 0:  # the lateness has been lowered
            for name in ("heads", "cells"):
                stacks[name] = np.pad(
                    stacks[name], [(0, lacking * (axis == 1)) for axis in range(stacks[name].ndim)]
                )
        stacks["clock"][slot] = np.frombuffer(clock, stacks["clock"].dtype)
        stacks["heads"][slot, : len(stored)] = stored
        place_of = {column: at for at, column in enumerate(columns)}
        here = [at for at, column in enumerate(self.layout[1]) if column in place_of]
        there = [place_of[self.layout[1][at]] for at in here]
        for target, data in ((stacks["held"][slot], held), (stacks["cells"][slot, : len(stored)], cells)):
            target[..., here] = np.frombuffer(data, target.dtype).reshape(*target.shape[:-1], len(columns))[
                ..., there
            ]

    def _state(self) -> windows.Open:
        return windows.Open(*(self._memory.stacks[name] for name in ("clock", "heads", "cells", "held")))

    def _room_for(self, readings: int, slots: Codes) -> windows.Closed:
        rows = readings + np.count_nonzero(self._memory.stacks["heads"][slots, :, windows.READINGS])
        shape = rows, len(self._columns)
        heads = np.empty((rows, windows.HEAD_FIELDS), np.int64)
        return windows.Closed(
            np.zeros(1, np.int64), heads, np.empty(shape), np.empty(shape, bool), np.empty(rows)
        )

    def _batch(self, closed: windows.Closed, keys: list[str], key: Codes) -> Batch:
        count = len(key)
        head = closed.heads[:count].T.copy()
        return Batch.of(
            self._columns,
            closed.values[:count].copy(),
            keys,
            key,
            time=head[windows.WINDOW] * self._rules.window,
            arrived=head[windows.ARRIVED],
            partition=head[windows.PARTITION].astype(np.int32),
            position=head[windows.POSITION],
            index=head[windows.INDEX].astype(np.int32),
            weight=head[windows.WEIGHT].astype(np.int32),
            unsent=closed.unsent[:count].copy(),
            label=closed.label[:count].copy() if self._labelled else None,
        )
