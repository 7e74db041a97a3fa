"""Shorten long series for charts. A point is the record with the highest score in its bucket."""

import math
from typing import Any

import numpy as np

from monitor.analysis.backtest.rows import Rows
from monitor.core.types import NO_TIME, Floats, Longs

IN_INCIDENT, IN_FAULT, SENSOR_BROKEN = 1, 2, 4
_WARMING, _EMPTY = -1.0, -2.0


def numbers(values: Floats, digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values.tolist()]


class Peaks:
    """The first record with the highest score in each bucket, and what else happened there."""

    def __init__(self, buckets: int) -> None:
        self.score = np.full(buckets, _EMPTY)
        self._marks = np.zeros(buckets, np.uint8)
        self.time, self._position, self.nth = np.zeros((3, buckets), np.int64)
        self.key = np.zeros(buckets, np.int32)

    def add(self, bucket: Longs, rows: Rows) -> Longs:
        """Return the rows that are now their bucket's peak."""
        score = np.fmax(rows.score, _WARMING)
        is_higher = score > self.score[bucket]
        np.maximum.at(self.score, bucket, score)
        top = np.flatnonzero(is_higher & (score == self.score[bucket]))
        top = top[np.unique(bucket[top], return_index=True)[1]]
        places = bucket[top]
        self.time[places], self._position[places] = rows.time[top], rows.position[top]
        self.nth[places], self.key[places] = rows.nth[top], rows.key[top]
        for mark, where in (
            (IN_INCIDENT, rows.incident >= 0),
            (IN_FAULT, rows.truth),
            (SENSOR_BROKEN, rows.broken),
        ):
            self._marks[bucket[where]] |= mark
        return top

    def filled(self) -> Longs:
        return np.flatnonzero(self.score > _EMPTY)

    def chart(self, buckets: Longs | slice) -> dict[str, Any]:
        """Times and numbers are steps from the one before, which is shorter. A missing time is null."""
        score, time = self.score[buckets], self.time[buckets]
        # Rounding must not move an outlier down onto the limit.
        score = np.where(score > 1, np.maximum(score, 1.001), np.where(score < 0, np.nan, score))
        steps = np.full(len(time), None)
        steps[time != NO_TIME] = np.diff(time[time != NO_TIME] // 1_000_000, prepend=0)
        return {
            "score": numbers(score, 4),
            "marks": self._marks[buckets].tolist(),
            "timeSteps": steps.tolist(),
            "positionSteps": np.diff(self._position[buckets], prepend=0).tolist(),
            "recordSteps": np.diff(self.nth[buckets] + 1, prepend=0).tolist(),
        }
