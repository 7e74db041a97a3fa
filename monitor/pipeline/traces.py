"""Keep a bounded sample of each key's records, value against expected, for the evidence of its incidents.

Every key has a few of its latest records. An open incident has a trace, which starts with a copy of those and
then splits the records since the onset into equal stretches, and keeps the highest score of each. When it is
full, neighbouring stretches merge. What is kept depends on the key's records alone, not on their batches.

A point is a mark, which is the record's number from 1 and its time, and a row of cells: the score, and then
each sensor's value and deviation. In single precision, a large value and its expectation could be equal.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.slots import with_room
from monitor.core.types import Codes, Floats, Longs
from monitor.jit.compiled import entry, inlined

Cells = NDArray[np.float32]

LEAD_IN = 16
"""The latest 8 records, 4 that are 8 apart, and 4 that are 64 apart."""
STRETCHES = 64
# The columns of a trace's head.
_COLUMN, _NEXT, _ONSET, _STRIDE, _USED = range(5)


class Rows(NamedTuple):
    """A scored batch, as the kernels take it."""

    slot: Codes
    """The slot of each row's key, or -1 to leave the row out."""
    time: Longs
    score: Floats
    values: Floats
    expected: Floats
    number: Longs
    """Filled by `Recent.add`."""


class Points(NamedTuple):
    marks: Longs
    cells: Cells


@inlined
def _put(marks: Longs, cells: Cells, place: int, point: int, rows: Rows, row: int, column: int) -> None:
    marks[place, point, 0], marks[place, point, 1] = rows.number[row], rows.time[row]
    cells[place, point, 0, 0] = rows.score[row]
    for i in range(cells.shape[2] - 1):
        value = rows.values[row, column + i]
        cells[place, point, 1 + i, 0] = value
        cells[place, point, 1 + i, 1] = value - rows.expected[row, column + i]


@entry
def _add_recent(counts: Longs, marks: Longs, cells: Cells, rows: Rows, start: int, stop: int) -> None:
    for row in range(start, stop):
        slot = rows.slot[row]
        if slot >= 0:
            counts[slot] = rows.number[row] = number = counts[slot] + 1
            _put(marks, cells, slot, number & 7, rows, row, 0)
            if number & 7 == 0:
                _put(marks, cells, slot, 8 + (number >> 3 & 3), rows, row, 0)
            if number & 63 == 0:
                _put(marks, cells, slot, 12 + (number >> 6 & 3), rows, row, 0)


@inlined
def _merge_stretches(marks: Longs, cells: Cells, trace: int) -> None:
    for stretch in range(STRETCHES // 2):
        source, target = LEAD_IN + 2 * stretch, LEAD_IN + stretch
        source += cells[trace, source + 1, 0, 0] > cells[trace, source, 0, 0]
        for j in range(2):
            marks[trace, target, j] = marks[trace, source, j]
            for i in range(cells.shape[2]):
                cells[trace, target, i, j] = cells[trace, source, i, j]


@entry
def _add_to_traces(
    first: Longs, heads: Longs, marks: Longs, cells: Cells, rows: Rows, start: int, stop: int
) -> None:
    for row in range(start, stop):
        trace = first[rows.slot[row]] if rows.slot[row] >= 0 else 0
        while trace:
            stretch = (rows.number[row] - heads[trace, _ONSET] - 1) // heads[trace, _STRIDE]
            if stretch >= STRETCHES:
                _merge_stretches(marks, cells, trace)
                heads[trace, _STRIDE] *= 2
                heads[trace, _USED] = stretch = STRETCHES // 2
            if stretch >= heads[trace, _USED] or rows.score[row] > cells[trace, LEAD_IN + stretch, 0, 0]:
                _put(marks, cells, trace, LEAD_IN + stretch, rows, row, heads[trace, _COLUMN])
                heads[trace, _USED] = stretch + 1
            trace = heads[trace, _NEXT]


class Recent:
    """The latest records of every key, by slot."""

    def __init__(self, sensors: int) -> None:
        self.counts: Longs = np.zeros(1, np.int64)
        self._marks: Longs = np.zeros((1, LEAD_IN, 2), np.int64)
        self._cells: Cells = np.zeros((1, LEAD_IN, 1 + sensors, 2), np.float32)

    def make_room(self, slots: int) -> None:
        self.counts, self._marks, self._cells = (
            with_room(stack, slots) for stack in (self.counts, self._marks, self._cells)
        )

    def add(self, rows: Rows, start: int, stop: int) -> None:
        _add_recent(self.counts, self._marks, self._cells, rows, start, stop)

    def last_times(self, slots: int) -> Longs:
        return np.asarray(self._marks[np.arange(slots), self.counts[:slots] & 7, 1])

    def of(self, slot: int) -> Points:
        return Points(self._marks[slot], self._cells[slot])

    def set(self, slot: int, points: Points | None) -> None:
        self._marks[slot], self._cells[slot] = points or (0, 0)
        self.counts[slot] = self._marks[slot, :, 0].max()


class Traces:
    """Traces of so many neighbouring sensors. Those of one key are chained, and number 0 is none."""

    def __init__(self, sensors: int) -> None:
        self._first: Longs = np.zeros(1, np.int64)
        self._heads: Longs = np.zeros((1, 5), np.int64)
        self._marks: Longs = np.zeros((1, LEAD_IN + STRETCHES, 2), np.int64)
        self._cells: Cells = np.zeros((1, LEAD_IN + STRETCHES, 1 + sensors, 2), np.float32)
        self._free: list[int] = []
        self._made = 0

    def make_room(self, slots: int) -> None:
        self._first = with_room(self._first, slots)

    def add(self, rows: Rows, start: int, stop: int) -> None:
        if self._made > len(self._free):
            _add_to_traces(self._first, self._heads, self._marks, self._cells, rows, start, stop)

    def open(self, slot: int, column: int, points: Points, onset: int, stride: int = 1) -> int:
        """Start a trace with a lead-in and any stretches. `onset` numbers the lead-in's last record."""
        if not self._free:
            self._made += 1
            self._free.append(self._made)
            self._heads, self._marks, self._cells = (
                with_room(stack, self._made + 1) for stack in (self._heads, self._marks, self._cells)
            )
        trace, used = self._free.pop(), len(points.marks)
        self._marks[trace, :used], self._cells[trace, :used] = points
        self._heads[trace] = column, self._first[slot], onset, stride, used - LEAD_IN
        self._first[slot] = trace
        return trace

    def close(self, slot: int, trace: int) -> None:
        links: NDArray[Any] = self._first[slot : slot + 1]
        while links[0] != trace:
            links = self._heads[links[0], _NEXT : _NEXT + 1]
        links[0] = self._heads[trace, _NEXT]
        self._free.append(trace)

    def of(self, trace: int) -> tuple[Points, int, int]:
        """Return the points, the onset and the stride."""
        _, _, onset, stride, used = self._heads[trace].tolist()
        return (
            Points(self._marks[trace, : LEAD_IN + used], self._cells[trace, : LEAD_IN + used]),
            onset,
            stride,
        )
