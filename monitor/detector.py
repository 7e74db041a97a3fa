"""The service's detector, for arrays and data frames."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from monitor.detect.engine import Engine
from monitor.detect.settings import DetectorSettings
from monitor.types import Batch, Scores


class Detector:
    """Scores each row against what its key did before, then learns from it."""

    def __init__(self, features: Sequence[str] | None = None, name: str = "monitor", **settings: Any) -> None:
        self.settings, self.name = DetectorSettings(**settings), name
        self._engine = None if features is None else Engine(self.settings, features, name)
        self._rows = 0

    def process(self, X: Any, keys: Any = None) -> Scores:
        values = np.asarray(X, np.float64)
        values = np.where(np.isinf(values), np.nan, values)
        rows, size = values.shape
        if self._engine is None:
            self._engine = Engine(self.settings, [f"x{i + 1}" for i in range(size)], self.name)
        codes: dict[Any, int] = defaultdict(count().__next__)
        key = np.fromiter(map(codes.__getitem__, [""] * rows if keys is None else keys), np.int32, rows)
        position = np.arange(self._rows, self._rows + rows)
        self._rows += rows
        batch = Batch.of(self._engine.features, values, list(map(str, codes)), key, position=position)
        return self._engine.process(batch)
