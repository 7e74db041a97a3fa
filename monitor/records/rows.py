"""Decoded rows to rows of features. The order of the steps is written out in `build` and `Transform.apply`.

The result depends on a key's own records alone: not on batches, other keys, or a dump and load in between.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import msgspec
import numpy as np

from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, Batch, Bools, Status
from monitor.records import steps
from monitor.records.assembly import Assembler
from monitor.records.fields import Texts, factorize
from monitor.records.memory import Memory
from monitor.records.modes import DEFAULT_MODE, ModeNames
from monitor.records.settings import GroupNumbers, RecordsSettings
from monitor.records.transform import Transform

DUMP_VERSION = 1
_OF_THE_ASSEMBLER = ("clock", "held")
_NOT_DUMPED = ("heads", "cells", "idle_since")


class _Dump(msgspec.Struct, array_like=True):
    """In MessagePack. Arrays are little-endian. A step that was switched on since starts fresh."""

    version: int
    stacks: dict[str, bytes]
    windows: tuple[bytes, bytes] | None
    modes: list[str]
    assembly: tuple[int, list[str]] | None = None
    """`Assembler.layout`. Snapshot format 1 lacks it, and calls a key's last mode `mode`."""


class RowBuilder:
    def __init__(self, settings: RecordsSettings) -> None:
        self._settings, self._memory = settings, Memory()
        self.features = tuple(settings.formulas())
        self._mode_names = ModeNames(settings.mode_fields, self._memory)
        self._columns = tuple(each.column for each in settings.inputs()) + self._mode_names.columns
        self._assembler = Assembler(settings, self._memory, self._columns) if settings.assemble else None
        if settings.drop_duplicates:
            self._memory.declare("recent", (steps.RECENT_ROWS + 1,), np.int64)
        self._needs_time = settings.needs_time()
        self._groups_of: dict[str, GroupNumbers] = {}
        self._transforms: dict[GroupNumbers, Transform] = {}
        # Now, so that all that any group remembers has its place before a key is loaded.
        for groups in settings.single_groups():
            self._transform_for(groups)
        self._has_groups = len(self._transforms) > 1

    def assign(self, key: str, groups: GroupNumbers) -> None:
        """Give a key the settings of these groups, from its next row on."""
        self._groups_of[key] = tuple(at for at in groups if self._settings.groups[at].records)

    @property
    def bytes_per_key(self) -> int:
        return sum(stack.itemsize * math.prod(stack.shape[1:]) for stack in self._memory.stacks.values())

    def build(self, batch: Batch) -> Batch:
        """Return the rows for the detector. The given batch is used up."""
        settings, memory = self._settings, self._memory
        # Rows that were passed on before the config changed may have a mode too many, or lack `unsent`.
        if not self._mode_names.columns:
            batch.modes, batch.mode = [], None
        if self._assembler and batch.unsent is None:
            batch.unsent = np.isnan(batch.values)
        is_stateless = not (memory.stacks or settings.valid or settings.mode or self._has_groups)
        if is_stateless and self._transforms[()].is_direct:
            return batch
        if self._needs_time:
            timeless = np.flatnonzero((batch.time == NO_TIME) & (batch.status == Status.SCORED))
            field = settings.time or "records.time (--time)"
            batch.reject(
                timeless, Status.BAD_TIME, f"{field} is missing, and {self._needs_time} needs a time"
            )
        for transform, rows in self._by_group(batch) if self._has_groups else [(self._transforms[()], True)]:
            transform.drop_invalid(batch, False, rows)
        modes = self._mode_names.as_numbers(batch) if self._mode_names.columns else None
        if settings.drop_duplicates:
            slots, prints = memory.slots_of(batch), steps.fingerprints(batch, modes)
            steps.mark_duplicates(memory.stacks["recent"], slots, batch.time, prints, batch.status)
        if modes is not None:
            unsent = None if batch.unsent is None else np.column_stack((batch.unsent, np.isnan(modes)))
            values = np.column_stack((batch.values, modes))
            batch = replace(batch, columns=self._columns, values=values, unsent=unsent, mode=None)
        if self._assembler and self._has_groups:
            for transform, rows in self._by_group(batch):
                transform.skip_the_silent(batch, rows)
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

    def _transform_for(self, groups: GroupNumbers) -> Transform:
        if groups not in self._transforms:
            settings = self._settings.for_groups(groups)
            self._transforms[groups] = Transform(settings, self._columns, self._memory, self._mode_names)
        return self._transforms[groups]

    def _by_group(self, batch: Batch) -> Iterator[tuple[Transform, Bools]]:
        distinct, codes = factorize([*(self._groups_of.get(key, ()) for key in batch.keys), ()])
        codes = codes[batch.key]
        for code, groups in enumerate(distinct):
            if (rows := codes == code).any():
                yield self._transform_for(groups), rows

    def _transform(self, batch: Batch) -> Batch:
        if not self._has_groups:
            return self._transforms[()].apply(batch)
        values = np.full((len(batch), len(self.features)), np.nan)
        unsent = None if batch.unsent is None else np.zeros(values.shape, bool)
        modes, mode = [DEFAULT_MODE], np.zeros(len(batch), np.int32)
        column_of = {name: at for at, name in enumerate(self.features)}
        for transform, rows in self._by_group(batch):
            part = transform.apply(batch.take(rows))
            cells = (
                np.flatnonzero(rows)[:, None],
                np.array([column_of[name] for name in part.columns], np.int64),
            )
            values[cells], batch.status[rows] = part.values, part.status
            if unsent is not None:
                unsent[cells] = part.unsent
            if transform.modes and part.mode is not None:
                mode[rows] = np.where(part.mode < 0, 0, part.mode + len(modes))
                modes += part.modes
        named = Texts.of(modes, mode)
        return replace(
            batch, columns=self.features, values=values, unsent=unsent, modes=named.names, mode=named.codes
        )

    def dump(self, key: str) -> bytes:
        if (slot := self._memory.slots.of.get(key)) is None:
            return b""
        stacks, assembler = self._memory.stacks, self._assembler
        return msgspec.msgpack.encode(
            _Dump(
                DUMP_VERSION,
                {name: stack[slot].tobytes() for name, stack in stacks.items() if name not in _NOT_DUMPED},
                assembler.dump(slot) if assembler else None,
                self._mode_names.names_for(slot),
                assembler.layout if assembler else None,
            )
        )

    def load(self, key: str, data: bytes, has_same_shape: bool = True) -> None:
        """Keep all that still has a meaning. Of format 1, some can be read only under its own settings."""
        self._forget_rows(key)
        if not data:
            return
        stacks, assembler = self._memory.stacks, self._assembler
        try:
            dump = msgspec.msgpack.decode(data, type=_Dump)
            if dump.version != DUMP_VERSION:
                raise ValueError(f"its format is {dump.version}, and this release reads {DUMP_VERSION}")
            [slot] = self._memory.add([key])
            if has_same_shape and "mode" in dump.stacks and (modes := self._transforms[()].modes):
                dump.stacks[modes.stack or ""] = dump.stacks["mode"]
            for name in dump.stacks.keys() & stacks.keys() - {*_OF_THE_ASSEMBLER}:
                stack = stacks[name]
                stack[slot] = np.frombuffer(dump.stacks[name], stack.dtype).reshape(stack.shape[1:])
            if assembler and dump.windows and (dump.assembly or has_same_shape):
                clock, held = (dump.stacks[name] for name in _OF_THE_ASSEMBLER)
                assembler.load(slot, dump.assembly or assembler.layout, clock, held, *dump.windows)
        except (ValueError, KeyError) as error:
            raise MonitorError(f"cannot read the half-built rows of key {key!r}: {error}") from None
        for name in dump.modes:
            self._mode_names.learn(name)

    def forget(self, key: str) -> None:
        self._groups_of.pop(key, None)
        self._forget_rows(key)

    def _forget_rows(self, key: str) -> None:
        if key in self._memory.slots.of:
            self._memory.remove(key)
