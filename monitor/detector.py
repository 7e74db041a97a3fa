"""The service's detector, for arrays and data frames."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from monitor.core.errors import MonitorError
from monitor.core.types import Batch, Result, Scores
from monitor.detect.engine import Engine
from monitor.detect.settings import DetectorSettings
from monitor.frames import Columns
from monitor.state.archive import archive_of, models_in, read_archive, write_archive
from monitor.state.schema import Archive, Shape

_Pickled = tuple[DetectorSettings, str, tuple[str, ...] | None, Archive | None]


class Detector:
    """Scores each row against what its key did before, then learns from it.

    `settings` are those of a config's `detector:` section. Without `features`, the first rows decide them:
    a frame's columns, or x1, x2 and so on.

    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> X[450, 1] = 12
    >>> scores = Detector(warmup=400).process(X)
    >>> bool(np.isnan(scores.score[399])), int(np.nanargmax(scores.score))
    (True, 450)
    """

    def __init__(self, features: Sequence[str] | None = None, name: str = "monitor", **settings: Any) -> None:
        self.settings, self.name = DetectorSettings(**settings), name
        self._engine = None if features is None else self._engine_for(features)
        self._shape: Shape | None = None
        self._rows = 0

    @property
    def features(self) -> tuple[str, ...] | None:
        return self._engine.features if self._engine else None

    def process(self, X: Any, keys: Any = None, times: Any = None, modes: Any = None) -> Scores:
        """Score the rows of an array or a frame, in order. A call that raises has learned nothing.

        `keys`, `times` and `modes` each give one entry for each row, or name a column of the frame.
        """
        return self._process(X, keys, times, modes).scores

    def process_table(self, X: Any, keys: Any = None, times: Any = None, modes: Any = None) -> Any:
        """Like `process`, but return the table of the `score` command: pandas for pandas, else polars."""
        from narwhals.dependencies import is_pandas_dataframe

        from monitor.export.scores import score_table

        table = score_table(self._process(X, keys, times, modes), "file", written_as="parquet")
        if not is_pandas_dataframe(X):
            return table
        # Polars' own conversion would need pyarrow.
        frame = type(X)({column.name: column.to_numpy() for column in table}, index=X.index)
        return frame.assign(time=frame["time"].dt.tz_localize("UTC"))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the models and open incidents, for `load`, `state.baseline` or `ctl import`."""
        write_archive(Path(path), self._archive())

    @classmethod
    def load(
        cls, path: str | PathLike[str], name: str = "monitor", derived: bool = False, **settings: Any
    ) -> Self:
        """Go on from a file of `save`, `ctl export`, `score --state` or `backtest --save-baseline`.

        The file holds the features and the method. Give any other setting again. `derived` promises that
        the rows will hold the results of the config's `records.derive`, which a Detector does not compute.
        """
        archive = read_archive(Path(path))
        stored = archive.shape
        if (formulas := stored.records.get("derive")) and not derived:
            raise ValueError(f"these models watch {formulas}. Compute those columns, and pass derived=True")
        detector = cls(stored.features, name, **{"method": stored.method} | settings)
        if (method := detector.settings.method) != stored.method:
            raise MonitorError(
                f"the models in {path} are for another method: was {stored.method!r}, is now {method!r}"
            )
        detector._restore(archive)
        return detector

    def __getstate__(self) -> _Pickled:
        # The engine's arrays are views of one another, which a pickle would part.
        return self.settings, self.name, self.features, self._archive() if self._shape else None

    def __setstate__(self, state: _Pickled) -> None:
        self.settings, self.name, features, archive = state
        self._engine, self._shape, self._rows = self._engine_for(features) if features else None, None, 0
        if archive:
            self._restore(archive)

    def _engine_for(self, features: Sequence[str]) -> Engine:
        if isinstance(features, str) or len(set(features)) < len(features):
            raise ValueError(f"features: expected a list of distinct names, got {features!r}")
        return Engine(self.settings, features, self.name)

    def _process(self, X: Any, keys: Any, times: Any, modes: Any) -> Result:
        columns = Columns(X)
        features = self.features or columns.names(besides=(keys, times, modes))
        values = columns.values(features)
        engine = self._engine or self._engine_for(features or [f"x{at + 1}" for at in range(values.shape[1])])
        position = np.arange(self._rows, self._rows + len(values))
        batch = Batch.of(engine.features, values, [""], np.zeros(len(values), np.int32), position=position)
        if keys is not None:
            texts = columns.texts(keys, "keys")
            batch.keys, batch.key = texts.names, texts.codes
        if times is not None:
            batch.time = columns.times(times)
        if modes is not None:
            texts = columns.texts(modes, "modes")
            batch.modes, batch.mode = texts.names, texts.codes
        self._shape = self._shape_for(engine, modes)
        self._engine, self._rows = engine, self._rows + len(values)
        return Result(batch, engine.process(batch))

    def _shape_for(self, engine: Engine, modes: Any) -> Shape:
        """Hold the caller to modes, or to none: a change would warm up new models without a word."""
        if self._shape is None:
            records = (
                {} if modes is None else {"mode": {"field": modes if isinstance(modes, str) else "mode"}}
            )
            return Shape(engine.features, self.settings.method, records)
        if (has_modes := "mode" in self._shape.records) != (modes is not None):
            raise ValueError(f"modes: these models were learned {'with' if has_modes else 'without'} them")
        return self._shape

    def _archive(self) -> Archive:
        if not (self._engine and self._shape):
            raise ValueError("there is nothing to save before the first rows")
        models = {key: self._engine.dump(key) for key in self._engine.overview().keys}
        return archive_of(self._shape, models, self._rows)

    def _restore(self, archive: Archive) -> None:
        assert self._engine
        for key, dump in models_in(archive).items():
            self._engine.load(key, dump)
        self._shape, self._rows = archive.shape, archive.rows
