"""The time that a history covers.

A pause of more than a week in all the records does not count. Otherwise two exports a year apart, or one
record from a device whose clock was reset, would make any rate of incidents look small.
"""

import numpy as np

from monitor.core.types import NO_TIME, SECOND, Floats, Longs

DAY = 86_400 * SECOND
_LONGEST_PAUSE = 7 * DAY


class Period:
    def __init__(self) -> None:
        self.stretches: Longs = np.empty((0, 2), np.int64)
        """The first and last time of each run of records, ascending."""

    def cover(self, times: Longs) -> None:
        times = times[times != NO_TIME]
        if not len(times):
            return
        if int(times.max()) - int(times.min()) <= _LONGEST_PAUSE:
            times = np.array([[times.min(), times.max()]])
        else:
            times = np.column_stack([times, times])
        spans = np.vstack([self.stretches, times])
        starts, ends = np.sort(spans[:, 0]), np.sort(spans[:, 1])
        pause = starts[1:] - _LONGEST_PAUSE > ends[:-1]
        self.stretches = np.column_stack([starts[np.r_[True, pause]], ends[np.r_[pause, True]]])

    @property
    def days(self) -> float:
        return float(np.diff(self.stretches).sum() / DAY)

    def elapsed(self, times: Longs) -> Floats:
        """Return the covered nanoseconds that precede each time."""
        if not len(self.stretches):
            return np.zeros(len(times))
        lengths = np.diff(self.stretches)[:, 0]
        stretch = np.maximum(np.searchsorted(self.stretches[:, 0], times, side="right") - 1, 0)
        start, end = self.stretches[stretch].T
        before = np.cumsum(lengths) - lengths
        return np.asarray(before[stretch] + (np.clip(times, start, end) - start), np.float64)
