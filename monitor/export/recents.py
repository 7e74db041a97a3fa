"""Each key's recent peaks and the points of its charts, for one partition.

A point is the record with the highest score in a step of time. Scores take about 1 KB a key. The sensors'
readings take 650 bytes more for each sensor, so a key has them only if there was room when it came.

The kernel makes one pass over a batch, so noting it costs no Python per record.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.core.slots import Slots, with_room
from monitor.core.types import NO_TIME, Codes, Floats, Longs, Result
from monitor.core.views import Sample
from monitor.jit.compiled import entry

POINTS = 81
"""The newest is still open to a higher score."""
_LARGEST_POINT = float(np.finfo(np.float32).max)

_HEAD = np.dtype(
    [
        # The peaks of the window in which the key was last scored, and of the window before that.
        ("window", np.int64),
        ("score", np.float64),
        ("distance", np.float64),
        ("earlier_score", np.float64),
        ("earlier_distance", np.float64),
        ("last_score", np.float64),
        ("last_distance", np.float64),
        # Of the newest point, so that most records touch no other memory.
        ("points", np.int64),
        ("step_start", np.int64),
        ("point_score", np.float64),
    ]
)
_POINT = np.dtype([("time", np.int64), ("score", np.float32)])


@entry
def _note(
    heads: NDArray[np.void],
    charts: NDArray[np.void],
    readings: NDArray[np.float32],
    slots: Codes,
    key: Codes,
    time: Longs,
    score: Floats,
    distance: Floats,
    values: Floats,
    expected: Floats,
    now: int,
    window: int,
    step: int,
) -> None:
    for row in range(len(key)):
        if np.isnan(score[row]):
            continue
        slot = slots[key[row]]
        head = heads[slot]
        if head["window"] != window:
            adjacent = head["window"] == window - 1
            head["earlier_score"] = head["score"] if adjacent else 0.0
            head["earlier_distance"] = head["distance"] if adjacent else 0.0
            head["window"], head["score"], head["distance"] = window, 0.0, 0.0
        head["last_score"], head["last_distance"] = score[row], distance[row]
        head["score"] = max(head["score"], score[row])
        head["distance"] = max(head["distance"], distance[row])

        at = now if time[row] == NO_TIME else time[row]
        # A step back in time starts a point too, or one record dated tomorrow would freeze the chart.
        if head["points"] == 0 or abs(at - head["step_start"]) >= step:
            head["points"] += 1
            head["step_start"], head["point_score"] = at, -1.0
        if score[row] > head["point_score"]:
            head["point_score"], place = score[row], (head["points"] - 1) % POINTS
            point = charts[slot, place]
            point["time"], point["score"] = at, min(score[row], _LARGEST_POINT)
            if slot < len(readings):
                for i in range(values.shape[1]):
                    readings[slot, place, i, 0] = values[row, i]
                    readings[slot, place, i, 1] = (
                        values[row, i] - expected[row, i] if len(expected) else np.nan
                    )


@dataclass(frozen=True, slots=True)
class Peaks:
    """By slot. NaN where the slot is free."""

    score: Floats
    distance: Floats


class Recents:
    """`now` is the wall clock, `window` the span of a peak and `step` that of a chart's point."""

    def __init__(self, window: int, step: int, spare_bytes: Callable[[], int]) -> None:
        self._spare_bytes = spare_bytes
        self.slots = Slots()
        self._window = window
        self._step = step
        self._heads = np.zeros(0, _HEAD)
        self._charts = np.zeros((0, POINTS), _POINT)
        self._sensors: tuple[str, ...] = ()
        self._readings: NDArray[np.float32] = np.zeros((0, POINTS, 0, 2), np.float32)
        """Values and deviations: in single precision, a value could equal its expectation."""

    def note(self, result: Result, now: int) -> None:
        batch, scores = result.batch, result.scores
        slots = self.slots.find(batch.keys)
        if (slots < 0).any():
            # Only a key with a score gets a slot, so keys that are refused or never warm up cost nothing.
            scored = np.zeros(len(slots), np.bool_)
            scored[batch.key[~np.isnan(scores.score)]] = True
            new = np.flatnonzero(scored & (slots < 0))
            slots[new] = [self.slots.add(batch.keys[code]) for code in new.tolist()]
            self._heads = with_room(self._heads, len(self.slots.keys))
            self._charts = with_room(self._charts, len(self.slots.keys))
            self._make_room_for_readings(batch.columns)
        values, expected = np.require(batch.values, np.float64, ["C", "W"]), scores.expected_values
        columns = (slots, batch.key, batch.time, scores.score, scores.distance, values, expected)
        _note(self._heads, self._charts, self._readings, *columns, now, now // self._window, self._step)

    def _make_room_for_readings(self, sensors: tuple[str, ...]) -> None:
        if not self._sensors:
            self._sensors, self._readings = sensors, np.zeros((0, POINTS, len(sensors), 2), np.float32)
        held = len(self._readings)
        most = held + self._spare_bytes() // (POINTS * len(sensors) * 8)
        if held < min(len(self.slots.keys), most):
            added = min(max(len(self.slots.keys), 2 * held), most) - held
            self._readings = np.pad(self._readings, ((0, added), (0, 0), (0, 0), (0, 0)))

    @property
    def readings_bytes(self) -> int:
        return self._readings.nbytes

    def forget(self, key: str) -> None:
        if key in self.slots.of:
            self._heads[self.slots.remove(key)] = 0

    def peaks(self, now: int) -> Peaks:
        """Return the highest values of the last one to two windows, or the latest where a key is slower."""
        heads = self._heads[: len(self.slots.keys)]
        age = now // self._window - heads["window"]
        free = heads["points"] == 0

        def peak(name: str) -> Floats:
            recent = np.where(age == 0, np.maximum(heads[name], heads[f"earlier_{name}"]), heads[name])
            return np.where(free, np.nan, np.where(age > 1, heads[f"last_{name}"], recent))

        return Peaks(peak("score"), peak("distance"))

    def chart(self, key: str) -> Sample:
        """Return the key's points, oldest first. They have no sensors if there was no room."""
        slot = self.slots.of.get(key, -1)
        count = min(int(self._heads[slot]["points"]), POINTS) if slot >= 0 else 0
        points = self._charts[slot, :count] if count else np.zeros(0, _POINT)
        order, has_room = np.argsort(points["time"], kind="stable"), 0 <= slot < len(self._readings)
        cells = self._readings[slot, order].astype(np.float64) if has_room else np.zeros((count, 0, 2))
        values, deviations = cells[..., 0], cells[..., 1]
        time, score = points["time"][order], points["score"][order].astype(np.float64)
        return Sample(self._sensors if has_room else (), time, score, values, values - deviations)
