"""The kernel of row assembly: readings fall into windows of event time, and a window that closes is a row.

A key's clock follows its readings into the next window at once. It makes a longer jump only when a second
window bears the first out, so one row with a wrong date makes no other late. A window closes when the clock
is past its end by the allowed lateness.
"""

import math
from typing import NamedTuple

from monitor.core.types import NO_TIME, Bools, Bytes, Codes, Floats, Longs
from monitor.jit.compiled import entry, inlined, kernel

LAST, MEAN, MIN, MAX = range(4)
# A key's clock. FLOOR is the first window that still takes readings, and FLUSHED one beyond it that does not.
CLOCK, FLOOR, FLUSHED, LATEST, BEFORE, LATE_WINDOW, LATE_RUN = range(CLOCK_FIELDS := 7)
# The head of a window, or of a finished row. The last five describe its last reading.
READINGS, WINDOW, WEIGHT, SLOT, ROW, PARTITION, POSITION, INDEX, ARRIVED = range(HEAD_FIELDS := 9)
# A window's cells, for each column. OFFSET is 1 + the last reading's time in the window, and 0 without one.
TOTAL, COUNT, VALUE, OFFSET, LABEL = range(CELL_FIELDS := 5)
LATE_WINDOWS_TO_RESTART = 10
"""A live key that is late through so many windows in a row has had its clock set back."""


class Rules(NamedTuple):
    window: int
    lateness: int
    hold: int
    """In windows."""
    aggregates: Longs


class Open(NamedTuple):
    """By slot."""

    clocks: Longs
    heads: Longs
    cells: Floats
    held: Floats
    """Each column's last value, and the window that it came in."""


class Readings(NamedTuple):
    slots: Codes
    time: Longs
    values: Floats
    unsent: Bools
    label: Floats
    weight: Codes
    partition: Codes
    position: Longs
    row_of_message: Codes
    arrived: Longs


class Closed(NamedTuple):
    rows: Longs
    heads: Longs
    """ROW is the reading that closed each."""
    values: Floats
    unsent: Bools
    label: Floats


@entry
def take_in(rules: Rules, state: Open, readings: Readings, closed: Closed, late: Bytes) -> None:
    clocks, heads = state.clocks, state.heads
    for row, slot in enumerate(readings.slots):
        if slot < 0:
            continue
        time = readings.time[row]
        window = time // rules.window
        if window < clocks[slot, FLOOR] or window == clocks[slot, FLUSHED]:
            if readings.arrived[row] == NO_TIME or not _was_set_back(clocks, slot, window):
                late[row] = 1
                continue
            _close_all(rules, state, slot, row, closed)
            clocks[slot] = NO_TIME
            state.held[slot] = math.nan
        clocks[slot, LATE_RUN] = 0

        floor = clocks[slot, FLOOR]
        _advance(rules, clocks, slot, time)
        if clocks[slot, FLOOR] > floor:
            place = _earliest(heads, slot)
            while place >= 0 and heads[slot, place, WINDOW] < clocks[slot, FLOOR]:
                _close(rules, state, slot, place, row, True, closed)
                place = _earliest(heads, slot)

        place = _place_for(heads, slot, window)
        if heads[slot, place, READINGS] and heads[slot, place, WINDOW] != window:
            _close(rules, state, slot, place, row, False, closed)
        _add(rules, state, slot, place, window, readings, row)


@entry
def flush(rules: Rules, state: Open, slots: Codes, closed: Closed) -> None:
    for slot in slots:
        _close_all(rules, state, slot, -1, closed)


@inlined
def _was_set_back(clocks: Longs, slot: int, window: int) -> bool:
    if clocks[slot, LATE_RUN] <= 0 or window > clocks[slot, LATE_WINDOW]:
        clocks[slot, LATE_RUN] = max(clocks[slot, LATE_RUN], 0) + 1
    clocks[slot, LATE_WINDOW] = window
    return bool(clocks[slot, LATE_RUN] > LATE_WINDOWS_TO_RESTART)


@inlined
def _advance(rules: Rules, clocks: Longs, slot: int, time: int) -> None:
    window, clock = time // rules.window, clocks[slot, CLOCK]
    if window != clocks[slot, LATEST] // rules.window:
        clocks[slot, BEFORE] = clocks[slot, LATEST]
    clocks[slot, LATEST] = time
    clock = max(clock, min(time, clocks[slot, BEFORE]))
    if clock == NO_TIME:
        return
    if window <= clock // rules.window + 1:
        clock = max(clock, time)
    clocks[slot, CLOCK] = clock
    floor = max(clocks[slot, FLOOR], (clock - rules.lateness) // rules.window)
    if clocks[slot, FLUSHED] <= clock // rules.window:
        floor = max(floor, min(clocks[slot, FLUSHED] + 1, window))
    clocks[slot, FLOOR] = floor


@inlined
def _earliest(heads: Longs, slot: int) -> int:
    found = -1
    for place in range(heads.shape[1]):
        if heads[slot, place, READINGS] and (
            found < 0 or heads[slot, place, WINDOW] < heads[slot, found, WINDOW]
        ):
            found = place
    return found


@inlined
def _place_for(heads: Longs, slot: int, window: int) -> int:
    """Return the window's place, or a free one, or else that of the stray that is dated farthest ahead."""
    free, farthest = -1, 0
    for place in range(heads.shape[1]):
        if not heads[slot, place, READINGS]:
            free = place if free < 0 else free
        elif heads[slot, place, WINDOW] == window:
            return place
        elif heads[slot, place, WINDOW] > heads[slot, farthest, WINDOW]:
            farthest = place
    return farthest if free < 0 else free


@inlined
def _add(rules: Rules, state: Open, slot: int, place: int, window: int, readings: Readings, row: int) -> None:
    head, cells = state.heads[slot, place], state.cells[slot, place]
    if not head[READINGS]:
        cells[LABEL, 0] = math.nan
    head[READINGS] += 1
    head[WINDOW] = window
    head[WEIGHT] += readings.weight[row]
    head[PARTITION], head[POSITION] = readings.partition[row], readings.position[row]
    head[INDEX], head[ARRIVED] = readings.row_of_message[row], readings.arrived[row]
    if len(readings.label) and (math.isnan(cells[LABEL, 0]) or readings.label[row] > cells[LABEL, 0]):
        cells[LABEL, 0] = readings.label[row]
    offset = readings.time[row] - window * rules.window + 1
    for column, aggregate in enumerate(rules.aggregates):
        if readings.unsent[row, column]:
            continue
        value, total = readings.values[row, column], cells[TOTAL, column]
        if offset >= cells[OFFSET, column]:
            cells[VALUE, column], cells[OFFSET, column] = value, offset
        if aggregate == LAST or math.isnan(value):
            continue
        cells[COUNT, column] += 1
        if aggregate == MEAN:
            cells[TOTAL, column] = total + (value - total) / cells[COUNT, column]
        elif cells[COUNT, column] == 1 or (value < total if aggregate == MIN else value > total):
            cells[TOTAL, column] = value


@kernel
def _close(rules: Rules, state: Open, slot: int, place: int, row: int, hold: bool, closed: Closed) -> None:
    head, cells, held = state.heads[slot, place], state.cells[slot, place], state.held[slot]
    at = closed.rows[0]
    closed.rows[0] += 1
    head[SLOT], head[ROW] = slot, row
    for column in range(len(rules.aggregates)):
        closed.unsent[at, column] = cells[OFFSET, column] == 0
        if cells[OFFSET, column] == 0:
            is_fresh = 0 <= head[WINDOW] - held[1, column] <= rules.hold
            closed.values[at, column] = held[0, column] if is_fresh else math.nan
            continue
        closed.values[at, column] = cells[TOTAL if cells[COUNT, column] else VALUE, column]
        if hold:
            held[0, column], held[1, column] = cells[VALUE, column], head[WINDOW]
    closed.label[at] = cells[LABEL, 0]
    for field in range(HEAD_FIELDS):
        closed.heads[at, field], head[field] = head[field], 0
    cells[:] = 0


@kernel
def _close_all(rules: Rules, state: Open, slot: int, row: int, closed: Closed) -> None:
    clock = state.clocks[slot]
    for _ in range(state.heads.shape[1]):
        place = _earliest(state.heads, slot)
        if place < 0:
            break
        window = state.heads[slot, place, WINDOW]
        is_current = window == clock[LATEST] // rules.window
        is_trusted = clock[CLOCK] != NO_TIME and window <= clock[CLOCK] // rules.window + 1
        if is_trusted:
            clock[FLOOR] = max(clock[FLOOR], window + 1)
        elif is_current:
            clock[FLUSHED] = window
        _close(rules, state, slot, place, row, is_trusted or is_current, closed)
