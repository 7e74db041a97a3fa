"""An engine for one key and one record at a time, with none of the cost of making a batch for each."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from monitor.core.types import Batch, Floats, Status
from monitor.detect import kernel
from monitor.detect.engine import Engine
from monitor.detect.settings import DetectorSettings
from monitor.state.detector import DetectorState

_KEY = ""
_FIT_TO_SCORE = int(Status.SCORED)


class OneKey:
    """Gives the scores of an `Engine` for a key with no modes and no times.

    To score a record, it is learned, and that is undone unless `learn` then gets the same record.
    """

    def __init__(self, settings: DetectorSettings, size: int, state: DetectorState | None = None) -> None:
        """Go on from `state`, if given. Its sensors are the first ones."""
        self._engine = Engine(settings, list(map(str, range(size))), "")
        self._batch = Batch.of(
            self._engine.features, np.full((1, size), np.nan), [_KEY], np.zeros(1, np.int32)
        )
        self._write = struct.Struct(f"{size}d").pack_into
        self._tried: list[float] | None = None
        self._undo: Callable[[], None] = self._restore_cells
        self._load(state)

    def score(self, readings: list[float]) -> float:
        """Return the score of the next record, or NaN."""
        if self._tried is not None:
            self._undo()
        for cells, saved in self._saved:
            saved[:] = cells
        self._write(self._batch.values.data, 0, *readings)
        self._tried, self._undo, scoring = readings, self._restore_cells, self._scoring
        scoring.status[0], scoring.outliers[0], scoring.cursors[0, 0] = _FIT_TO_SCORE, 0, 0
        if not kernel.run(1, *scoring.arguments):
            return scoring.numbers.item(0) if scoring.status[0] == _FIT_TO_SCORE else np.nan
        # This record changes more than cells, so it takes the long way.
        self._restore_cells()
        before = self._engine.dump(_KEY)
        score: float = self._engine.process(self._batch).score.item()
        self._undo = lambda: self._load(before)
        self._prepare()
        return score

    def learn(self, readings: list[float]) -> None:
        if readings != self._tried:
            self.score(readings)
        self._tried = None

    def dump(self) -> DetectorState:
        if self._tried is not None:
            self._undo()
        self._tried = None
        return self._engine.dump(_KEY)

    def _load(self, state: DetectorState | None) -> None:
        if state:
            self._engine.load(_KEY, state)
        self._prepare()

    def _prepare(self) -> None:
        self._scoring = self._engine.scoring(self._batch)
        self._scoring.link(0, 1)
        self._saved: list[tuple[Floats, Floats]] = [
            (it.cells, it.cells.copy()) for it in self._engine.blocks(_KEY)
        ]

    def _restore_cells(self) -> None:
        for cells, saved in self._saved:
            cells[:] = saved

    def __reduce__(self) -> tuple[Any, ...]:
        return OneKey, (self._engine.settings, len(self._engine.features), self.dump())
