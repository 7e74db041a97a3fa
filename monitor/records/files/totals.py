"""Recognise a row of totals. Scored, it would be a gross outlier."""

import numpy as np
import polars as pl

from monitor.core.types import NO_TIME, Batch, Floats

_LABEL = r"(?i)^ *(grand total|(sub)?totals?|sum|average|mean):? *$"
_FOOTER_ROWS = 5


class Totals:
    """It has no time. Without a label it dwarfs the rows before and, if none has a time, is their sum."""

    def __init__(self, has_times: bool) -> None:
        self._has_times = has_times
        self._before: Floats | None = None
        self._sums: Floats | float = 0.0

    def find(self, batch: Batch, labels: pl.Series | None) -> list[int]:
        values, timeless, found = batch.values, np.flatnonzero(batch.time == NO_TIME), []
        if labels is not None and labels.dtype == pl.String and len(timeless):
            found = timeless[labels[timeless].str.contains(_LABEL).fill_null(False).to_numpy()].tolist()
        for row in timeless[-_FOOTER_ROWS:].tolist():
            before = values[:row] if row or self._before is None else self._before
            peak = np.fmax.reduce(np.abs(before[-1000:]), initial=0)
            if len(before) > 2 and (is_large := (np.abs(values[row]) > 2 * peak) & (peak > 0)).any():
                is_sum = np.isclose(values[row], self._sums + np.nansum(values[:row], axis=0), 1e-3, 0)
                found += [row] * bool(self._has_times or 2 * is_sum[is_large].sum() > is_large.sum())
        self._before = values[-1000:].copy()
        if not self._has_times:
            self._sums += np.nansum(values, axis=0)
        return found
