"""Shorten long series for charts. A bucket keeps its extremes, so no peak is lost."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.analysis.backtest.incidents import Incident
from monitor.analysis.backtest.rows import Rows
from monitor.core.types import NO_TIME, Floats, Longs

IN_INCIDENT, IN_FAULT, SENSOR_BROKEN = 1, 2, 4
_WARMING, _EMPTY = -1.0, -2.0
_TRACE_BUCKETS = 120
_TRACED_FEATURES = 3


def numbers(values: Floats, digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values.tolist()]


def milliseconds(time: int | None) -> int | None:
    return None if time is None or time == NO_TIME else time // 1_000_000


class Peaks:
    """The record with the highest score in each bucket, and what else happened there."""

    def __init__(self, buckets: int) -> None:
        self._score = np.full(buckets, _EMPTY)
        self._marks = np.zeros(buckets, np.uint8)
        self._time, self._position = np.zeros((2, buckets), np.int64)
        self.key = np.zeros(buckets, np.int32)

    def add(self, bucket: Longs, rows: Rows) -> None:
        score = np.fmax(rows.score, _WARMING)
        np.maximum.at(self._score, bucket, score)
        top = np.flatnonzero(score == self._score[bucket])
        for kept, column in ((self._time, rows.time), (self._position, rows.position), (self.key, rows.key)):
            kept[bucket[top]] = column[top]
        for mark, where in (
            (IN_INCIDENT, rows.incident >= 0),
            (IN_FAULT, rows.truth),
            (SENSOR_BROKEN, rows.broken),
        ):
            self._marks[bucket[where]] |= mark

    def filled(self) -> Longs:
        return np.flatnonzero(self._score > _EMPTY)

    def chart(self, buckets: Longs | slice) -> dict[str, Any]:
        """Times and positions are steps from the one before, which is shorter. A missing time is null."""
        score, time = self._score[buckets], self._time[buckets]
        # Rounding must not move an outlier down onto the limit.
        score = np.where(score > 1, np.maximum(score, 1.001), np.where(score < 0, np.nan, score))
        steps = np.full(len(time), None)
        steps[time != NO_TIME] = np.diff(time[time != NO_TIME] // 1_000_000, prepend=0)
        return {
            "score": numbers(score, 4),
            "marks": self._marks[buckets].tolist(),
            "timeSteps": steps.tolist(),
            "positionSteps": np.diff(self._position[buckets], prepend=0).tolist(),
        }


class Trace:
    """The features most to blame for an incident, from a while before it to a while after."""

    def __init__(self, incident: Incident, rows_of_key: int) -> None:
        margin = max(40, (incident.last - incident.first) // 2)
        self._incident, self._features = incident, incident.blamed()[:_TRACED_FEATURES]
        self._start, self._stop = (
            max(incident.first - margin, 0),
            min(incident.last + 1 + margin, rows_of_key),
        )
        self._buckets = min(self._stop - self._start, _TRACE_BUCKETS)
        shape = len(self._features), self._buckets
        self._low, self._high = np.full(shape, np.nan), np.full(shape, np.nan)
        self._expected, self._outliers = np.zeros(shape), np.zeros(shape)

    def _bucket(self, nth: Any) -> Any:
        return (nth - self._start) * self._buckets // (self._stop - self._start)

    def add(self, own: Rows) -> None:
        """Take some rows of the incident's key."""
        if own.nth[0] >= self._stop or own.nth[-1] < self._start:
            return
        rows = own.take(slice(*own.nth.searchsorted([self._start, self._stop])))
        bucket, outlier = self._bucket(rows.nth), rows.blame >= 0
        for at, feature in enumerate(self._features):
            np.fmin.at(self._low[at], bucket, rows.values[:, feature])
            np.fmax.at(self._high[at], bucket, rows.values[:, feature])
            expected = rows.expected[rows.blame[outlier], feature]
            known = np.isfinite(expected)
            self._expected[at] += np.bincount(bucket[outlier][known], expected[known], self._buckets)
            self._outliers[at] += np.bincount(bucket[outlier][known], minlength=self._buckets)

    def chart(self) -> dict[str, Any]:
        expected = self._expected / np.where(self._outliers > 0, self._outliers, np.nan)
        lines: Sequence[tuple[str, Floats]] = ("low", self._low), ("high", self._high), ("expected", expected)
        return {
            "records": self._stop - self._start,
            "first": self._bucket(self._incident.first),
            "last": self._bucket(self._incident.last),
            "features": [
                {"feature": feature} | {name: numbers(line[at], 6) for name, line in lines}
                for at, feature in enumerate(self._features)
            ],
        }
