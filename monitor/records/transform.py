"""The steps after assembly, under the settings of one combination of groups."""

from dataclasses import replace

import numpy as np

from monitor.core.types import Batch, Bools, Status
from monitor.records import steps
from monitor.records.expression import Input
from monitor.records.formulas import Formulas, held, judged_by_what_is_known
from monitor.records.memory import Memory
from monitor.records.modes import ModeNames, Modes, mode_column
from monitor.records.settings import RecordsSettings


class Transform:
    def __init__(
        self, settings: RecordsSettings, columns: tuple[str, ...], memory: Memory, names: ModeNames
    ) -> None:
        self._settings, self._memory = settings, memory
        formulas = settings.formulas()
        self.features, self._nodes = tuple(formulas), list(formulas.values())
        self.is_direct = columns == self.features and self._nodes == list(map(Input, self.features))
        own = {*(each.column for each in settings.inputs()), *map(mode_column, settings.mode_fields)}
        self._used = [at for at, column in enumerate(columns) if column in own]
        self.modes = Modes(settings.mode, settings.timezone, memory, names) if settings.mode else None
        self._condition = settings.running and judged_by_what_is_known(
            settings.expression(settings.running.when)
        )
        self._formulas = Formulas(
            ([] if self.is_direct else self._nodes) + ([self._condition] if self._condition else []), memory
        )
        if settings.running:
            memory.declare("run", (2,), np.int64)
        if settings.sample:
            memory.declare("sample", (2,), np.int64)

    def apply(self, batch: Batch) -> Batch:
        settings, memory = self._settings, self._memory
        columns = self._formulas.evaluate(batch)
        if self.modes:
            self.modes.assign(batch)
        if settings.running and self._condition:
            slots, running = memory.slots_of(batch), np.ascontiguousarray(columns[self._condition])
            settle, timed = settings.running.settle
            steps.mark_stops(memory.stacks["run"], slots, batch.time, running, settle, timed, batch.status)
        if settings.sample:
            slots, (every, timed) = memory.slots_of(batch), settings.sample
            steps.mark_unsampled(
                memory.stacks["sample"], slots, batch.time, max(every, 1), timed, batch.status
            )
        if self.is_direct:
            return batch
        values = np.empty((len(batch), len(self._nodes)))
        unsent = None if batch.unsent is None else np.empty(values.shape, bool)
        for at, node in enumerate(self._nodes):
            values[:, at] = columns[node]
            if unsent is not None:
                unsent[:, at] = held(node, batch)
        batch = replace(batch, columns=self.features, values=values, unsent=unsent)
        self.drop_invalid(batch, derived=True)
        return batch

    def drop_invalid(self, batch: Batch, derived: bool, rows: Bools | bool = True) -> None:
        settings = self._settings
        for name, valid in settings.valid.items():
            for field in {name, settings.renamed.get(name, name)}.intersection(batch.columns):
                if (name in settings.derive) == derived:
                    column = batch.values[:, batch.columns.index(field)]
                    column[((column < valid.min) | (column > valid.max)) & rows] = np.nan

    def skip_the_silent(self, batch: Batch, rows: Bools) -> None:
        """A reading that only other groups use must not open a window."""
        assert batch.unsent is not None
        is_silent = rows & (batch.status == Status.SCORED) & batch.unsent[:, self._used].all(axis=1)
        batch.status[is_silent] = Status.FILTERED if self._settings.tag else Status.NO_VALUES
