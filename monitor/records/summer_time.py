"""Tell apart the two passes of the local hour that repeats when summer time ends."""

import numpy as np

from monitor.core.types import NO_TIME, Batch
from monitor.records.fields import Texts


class RepeatedHour:
    def __init__(self) -> None:
        self._latest: dict[tuple[str, str | None], tuple[int, bool]] = {}
        """For each series of a file, its last local time in such an hour and whether that was the second."""

    def settle(self, batch: Batch, tags: Texts | None, shifts: dict[int, int]) -> None:
        """Move rows to the second pass. `shifts` has the times that occur twice, with the time between."""
        for row in np.flatnonzero(np.isin(batch.time, list(shifts)) & (batch.key >= 0)).tolist():
            shift = shifts[time := int(batch.time[row])]
            if batch.arrived[row] != NO_TIME:
                is_second = shift // 2 <= batch.arrived[row] - time < 2 * shift
            else:
                series = batch.keys[batch.key[row]], tags.at(row) if tags else None
                latest, was_second = self._latest.get(series, (NO_TIME, False))
                steps_back = shift // 2 <= latest - time or (
                    latest == time and _is_slow(batch, tags, row, shift)
                )
                is_second = abs(time - latest) < shift and (was_second or steps_back)
                self._latest[series] = time, is_second
            batch.time[row] += shift * is_second


def _is_slow(batch: Batch, tags: Texts | None, row: int, shift: int) -> bool:
    """Say whether a series has so few rows that it only repeats a time, and never steps back."""
    near = slice(max(row - 20_000, 0), row + 20_000)
    same = (batch.key[near] == batch.key[row]) & (tags.codes[near] == tags.codes[row] if tags else True)
    gaps = np.diff(batch.time[near][same])
    return bool(2 * np.count_nonzero(gaps >= shift) > len(gaps))
