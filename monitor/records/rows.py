"""Decoded rows to rows of features. The order of the steps is written out in `build` and `_transform`.

The result depends on a key's own records alone: not on batches, other keys, or a dump and load in between.
"""

from collections.abc import Collection
from dataclasses import replace

import msgspec
import numpy as np

from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, Batch, Status
from monitor.records import steps
from monitor.records.assembly import Assembler
from monitor.records.expression import Input, parse
from monitor.records.formulas import Formulas, held
from monitor.records.memory import Memory
from monitor.records.modes import MODE_COLUMN, Modes
from monitor.records.settings import RecordsSettings

DUMP_VERSION = 1
_NOT_DUMPED = ("heads", "cells", "idle_since")


class _Dump(msgspec.Struct, array_like=True):
    """In MessagePack. Arrays are little-endian. A step that was switched on since starts fresh."""

    version: int
    stacks: dict[str, bytes]
    windows: tuple[bytes, bytes] | None
    modes: list[str]


class RowBuilder:
    def __init__(self, settings: RecordsSettings) -> None:
        self._settings, self._memory = settings, Memory()
        formulas, inputs, memory = settings.formulas(), settings.inputs(), self._memory
        self.features, self._nodes = tuple(formulas), list(formulas.values())
        self._columns = tuple(each.column for each in inputs) + (MODE_COLUMN,) * bool(settings.mode_field)
        self._condition = parse(settings.running.when) if settings.running else None
        self._is_direct = self._columns == self.features and self._nodes == list(map(Input, self.features))
        self._formulas = Formulas(
            ([] if self._is_direct else self._nodes) + ([self._condition] if self._condition else []), memory
        )
        self._assembler = Assembler(settings, memory, self._columns) if settings.assemble else None
        self._modes = Modes(settings, memory) if settings.mode else None
        if settings.drop_duplicates:
            memory.declare("recent", (steps.RECENT_ROWS + 1,), np.int64)
        if settings.running:
            memory.declare("run", (2,), np.int64)
        if settings.sample:
            memory.declare("sample", (2,), np.int64)
        self._needs_time = settings.needs_time()

    def build(self, batch: Batch) -> Batch:
        """Return the rows for the detector. The given batch is used up."""
        settings, memory = self._settings, self._memory
        if not (memory.stacks or settings.valid or self._modes) and self._is_direct:
            return batch
        if self._needs_time:
            timeless = np.flatnonzero((batch.time == NO_TIME) & (batch.status == Status.SCORED))
            field = settings.time or "records.time (--time)"
            batch.reject(
                timeless, Status.BAD_TIME, f"{field} is missing, and {self._needs_time} needs a time"
            )
        self._drop_invalid(batch, derived=False)
        modes = self._modes.as_numbers(batch) if self._modes and settings.mode_field else None
        if settings.drop_duplicates:
            slots, prints = memory.slots_of(batch), steps.fingerprints(batch, modes)
            steps.mark_duplicates(memory.stacks["recent"], slots, batch.time, prints, batch.status)
        if modes is not None:
            unsent = None if batch.unsent is None else np.column_stack((batch.unsent, np.isnan(modes)))
            values = np.column_stack((batch.values, modes))
            batch = replace(batch, columns=self._columns, values=values, unsent=unsent, mode=None)
        return self._transform(self._assembler.add(batch) if self._assembler else batch)

    def close_idle(self, now: int, stalled: Collection[str] = ()) -> Batch:
        """Return the half-built rows of keys that have been quiet, over earlier calls, for a whole window.

        `stalled` keys are not quiet, but their time stands still.
        """
        return self._transform(self._assembler.close_idle(now, stalled)) if self._assembler else self.finish()

    def finish(self) -> Batch:
        if self._assembler:
            return self._transform(self._assembler.finish())
        return Batch.of(self.features, np.empty((0, len(self.features))), [], np.empty(0, np.int32))

    def _transform(self, batch: Batch) -> Batch:
        settings, memory = self._settings, self._memory
        columns = self._formulas.evaluate(batch)
        if self._modes:
            self._modes.assign(batch)
        if settings.running and self._condition:
            slots, running = memory.slots_of(batch), np.ascontiguousarray(columns[self._condition])
            settle, timed = settings.running.settle
            steps.mark_stops(memory.stacks["run"], slots, batch.time, running, settle, timed, batch.status)
        if settings.sample:
            slots, (every, timed) = memory.slots_of(batch), settings.sample
            steps.mark_unsampled(
                memory.stacks["sample"], slots, batch.time, max(every, 1), timed, batch.status
            )
        if self._modes:
            self._modes.refuse_unknown(batch)
        if not self._is_direct:
            values = np.column_stack([columns[node] for node in self._nodes])
            unsent = (
                None if batch.unsent is None else np.column_stack([held(node, batch) for node in self._nodes])
            )
            batch = replace(batch, columns=self.features, values=values, unsent=unsent)
            self._drop_invalid(batch, derived=True)
        return batch

    def _drop_invalid(self, batch: Batch, derived: bool) -> None:
        for name, valid in self._settings.valid.items():
            if name in batch.columns and (name in self._settings.derive) == derived:
                column = batch.values[:, batch.columns.index(name)]
                column[(column < valid.min) | (column > valid.max)] = np.nan

    def dump(self, key: str) -> bytes:
        if (slot := self._memory.slots.of.get(key)) is None:
            return b""
        stacks = self._memory.stacks
        return msgspec.msgpack.encode(
            _Dump(
                DUMP_VERSION,
                {name: stack[slot].tobytes() for name, stack in stacks.items() if name not in _NOT_DUMPED},
                self._assembler.dump(slot) if self._assembler else None,
                self._modes.names_for(slot) if self._modes and self._settings.mode_field else [],
            )
        )

    def load(self, key: str, data: bytes) -> None:
        self.forget(key)
        if not data:
            return
        stacks = self._memory.stacks
        try:
            dump = msgspec.msgpack.decode(data, type=_Dump)
            if dump.version != DUMP_VERSION:
                raise ValueError(f"its format is {dump.version}, and this release reads {DUMP_VERSION}")
            [slot] = self._memory.add([key])
            for name in dump.stacks.keys() & stacks.keys():
                stacks[name][slot] = np.frombuffer(dump.stacks[name], stacks[name].dtype).reshape(
                    stacks[name].shape[1:]
                )
            if self._assembler and dump.windows:
                self._assembler.load(slot, *dump.windows)
        except ValueError as error:
            raise MonitorError(f"cannot read the half-built rows of key {key!r}: {error}") from None
        if self._modes:
            for name in dump.modes:
                self._modes.learn(name)

    def forget(self, key: str) -> None:
        if key in self._memory.slots.of:
            self._memory.remove(key)
