"""Each key's recent scores and peaks, for one partition, in about 700 bytes a key.

The kernel makes one pass over a batch, so noting it costs no Python per record.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.core.slots import Slots, with_room
from monitor.core.types import NO_TIME, SECOND, Codes, Floats, Longs, Result
from monitor.jit.compiled import entry

POINTS = 80
_LARGEST_POINT = float(np.finfo(np.float32).max)
_LAST_SECOND = 2**32 - 1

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
        # The chart's newest point stays here until it is complete, so most records touch no other memory.
        ("points", np.int64),
        ("point_time", np.int64),
        ("point_score", np.float64),
    ]
)
_POINT = np.dtype([("second", np.uint32), ("score", np.float32)])


@entry
def _note(
    heads: NDArray[np.void],
    charts: NDArray[np.void],
    slots: Codes,
    key: Codes,
    time: Longs,
    score: Floats,
    distance: Floats,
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
        if head["points"] == 0 or abs(at - head["point_time"]) >= step:
            if head["points"]:
                point = charts[slot, (head["points"] - 1) % POINTS]
                point["second"] = min(max(head["point_time"] // SECOND, 0), _LAST_SECOND)
                point["score"] = min(head["point_score"], _LARGEST_POINT)
            head["points"] += 1
            head["point_time"], head["point_score"] = at, 0.0
        head["point_score"] = max(head["point_score"], score[row])


@dataclass(frozen=True, slots=True)
class Peaks:
    """By slot. NaN where the slot is free."""

    score: Floats
    distance: Floats


class Recents:
    """`now` is the wall clock, `window` the span of a peak and `step` that of a chart's point."""

    def __init__(self, window: int, step: int) -> None:
        self.slots = Slots()
        self._window = window
        self._step = step
        self._heads = np.zeros(0, _HEAD)
        self._charts = np.zeros((0, POINTS), _POINT)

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
        columns = (batch.key, batch.time, scores.score, scores.distance)
        _note(self._heads, self._charts, slots, *columns, now, now // self._window, self._step)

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

    def chart(self, key: str) -> list[tuple[int, float]]:
        """Return the key's points as (seconds since 1970, highest score), oldest first."""
        if (slot := self.slots.of.get(key)) is None:
            return []
        head = self._heads[slot]
        complete = int(head["points"]) - 1
        points = self._charts[slot, np.arange(max(0, complete - POINTS), complete) % POINTS].tolist()
        return sorted([*points, (int(head["point_time"]) // SECOND, float(head["point_score"]))])
