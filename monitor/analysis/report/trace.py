"""A key's sensors against their expected values, from before an incident or a fault until after it."""

import warnings
from typing import Any

import numpy as np

from monitor.analysis.backtest.rows import Rows
from monitor.analysis.bounds import bounded
from monitor.analysis.report.series import Peaks, numbers
from monitor.analysis.report.windows import Window
from monitor.core.types import NO_TIME, Bools, Floats, Longs

_LEAST_MARGIN = 60
_PAUSE = 20
"""So many usual gaps between records make a pause."""


class Trace:
    def __init__(self, window: Window, rows_of_key: int, features: list[int], points: int) -> None:
        self.window, self._features = window, features
        first, last = window.first, window.last
        margin = max(_LEAST_MARGIN, (last - first) // 2)
        start, stop = max(first - margin, 0), min(last + 1 + margin, rows_of_key)
        # The first and the last record are points of their own, so the marks stand where they belong.
        edges = [*np.linspace(start, stop, min(points, stop - start) + 1), first, first + 1, last, last + 1]
        self._edges = np.unique(np.array(edges).round().astype(np.int64))
        self._peaks = Peaks(len(self._edges) - 1)
        self._values, self._expected = np.full((2, len(self._edges) - 1, len(features)), np.nan)

    def add(self, own: Rows) -> None:
        """Take some rows of the window's key."""
        if own.nth[0] >= self._edges[-1] or own.nth[-1] < self._edges[0]:
            return
        rows = own.take(slice(*own.nth.searchsorted(self._edges[[0, -1]])))
        bucket = self._edges.searchsorted(rows.nth, "right") - 1
        top = self._peaks.add(bucket, rows)
        self._values[bucket[top]] = rows.values[top][:, self._features]
        self._expected[bucket[top]] = rows.expected_values[top][:, self._features]

    def chart(self, most_sensors: int, is_ranked: bool) -> dict[str, Any]:
        """Give the first sensors or, unless they are ranked already, those that moved the most."""
        nth = self._peaks.nth
        inside = (nth >= self.window.first) & (nth <= self.window.last)
        kept = self._without_pauses(*np.flatnonzero(inside)[[0, -1]])
        columns = np.flatnonzero(~np.isnan(self._values).all(axis=0) | is_ranked)
        if not is_ranked:
            columns = columns[np.argsort(-self._movement(inside)[columns], kind="stable")]
        within = np.flatnonzero(inside[kept])
        # A sensor that has the blame for a whole incident may be quite normal at its highest score.
        off = np.abs(bounded(self._values[kept, 0]) - bounded(self._expected[kept, 0]))[within]
        is_told = is_ranked and not np.isnan(off).all()
        worst = within[np.nanargmax(off if is_told else self._peaks.score[kept][within])]
        lines = []
        for place, column in enumerate(columns.tolist()):
            value, expected = self._values[kept, column], self._expected[kept, column]
            digits, points = _digits(value), slice(None) if place < most_sensors else [worst]
            lines.append([self._features[column], *(numbers(it[points], digits) for it in (value, expected))])
        return self._peaks.chart(kept) | {
            "first": int(within[0]),
            "last": int(within[-1]),
            "worst": int(worst),
            "isThinned": bool(np.diff(self._edges).max() > 1),
            "sensors": lines[:most_sensors],
            "others": lines[most_sensors:] if is_ranked else [],
            "sensorCount": len(columns),
        }

    def _without_pauses(self, first: int, last: int) -> Longs:
        """Leave out what lies beyond a pause or a step back, which would squeeze the rest on a time axis."""
        time = self._peaks.time
        if (time == NO_TIME).any() or len(time) < 3:
            return np.arange(len(time))
        gaps = np.diff(time.astype(np.float64))
        longest = max(_PAUSE * np.median(gaps), float(time[last]) - float(time[first]))
        breaks = np.flatnonzero((gaps < 0) | (gaps > longest)) + 1 if longest > 0 else np.zeros(0, int)
        return np.arange(breaks[breaks <= first].max(initial=0), breaks[breaks > last].min(initial=len(time)))

    def _movement(self, inside: Bools) -> Floats:
        """Return how far each sensor strays inside the window, in units of how far it does outside."""

        def strayed(lines: Floats) -> Floats:
            off = np.abs(bounded(lines) - np.nanmedian(bounded(lines[~inside]), axis=0))
            return np.asarray(np.nanmean(off[inside], axis=0) / np.nanmean(off[~inside], axis=0))

        with warnings.catch_warnings(action="ignore"):
            return np.nan_to_num(np.fmax(strayed(self._values - self._expected), strayed(self._values)))


def _digits(values: Floats) -> int:
    """Return enough digits to show the changes of a large value too."""
    known = bounded(values[np.isfinite(values)])
    if not len(known) or not np.ptp(known):
        return 7
    return int(np.clip(5 + np.log10(np.abs(known).max() / np.ptp(known)), 6, 17))
