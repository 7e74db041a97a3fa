"""Recognise a row of totals that has no label. Scored, it would be a gross outlier."""

import numpy as np

from monitor.core.types import NO_TIME, Batch, Floats

_FOOTER_ROWS = 5


class Totals:
    """Such a row has no time, and dwarfs the rows before it. Where none has a time, it is their sum."""

    def __init__(self, has_times: bool) -> None:
        self._has_times = has_times
        self._before: Floats | None = None
        self._sums: Floats | float = 0.0

    def find(self, batch: Batch) -> list[int]:
        values, found = batch.values, []
        timeless = np.flatnonzero((batch.time == NO_TIME) & (batch.status == 0))[-_FOOTER_ROWS:]
        for row in timeless.tolist():
            before = values[:row] if row or self._before is None else self._before
            peak = np.fmax.reduce(np.abs(before[-1000:]), initial=0)
            if len(before) > 2 and (is_large := (np.abs(values[row]) > 2 * peak) & (peak > 0)).any():
                is_sum = np.isclose(values[row], self._sums + np.nansum(values[:row], axis=0), 1e-3, 0)
                found += [row] * bool(self._has_times or 2 * is_sum[is_large].sum() > is_large.sum())
        self._before = values[-1000:].copy()
        if not self._has_times:
            self._sums += np.nansum(values, axis=0)
        return found
