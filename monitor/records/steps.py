"""The steps that look back at a key's earlier rows. Each skips rows whose slot is -1."""

import math

import numpy as np

from monitor.core.types import NO_TIME, SECOND, Batch, Bools, Bytes, Codes, Floats, Longs, Status
from monitor.jit.compiled import entry

RECENT_ROWS = 128
"""How far back a duplicate is recognised, for each key."""
_RECORDS_IN_A_DIP = 5
_DUPLICATE, _SAMPLED_OUT = int(Status.DUPLICATE), int(Status.SAMPLED_OUT)
_STOPPED, _SETTLING = int(Status.STOPPED), int(Status.SETTLING)


def fingerprints(batch: Batch, modes: Floats | None) -> Longs:
    """Return a 64-bit hash of each row's time, mode and values. It is never 0."""
    values = np.where(np.isnan(batch.values), np.inf, batch.values + 0.0)
    if batch.unsent is not None:
        values[batch.unsent] = -np.inf
    mixed = batch.time.view(np.uint64).copy()
    for column in (*values.T, *([] if modes is None else modes.T)):
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed = (mixed ^ (mixed >> 29)) * np.uint64(multiplier)
        mixed += column.view(np.uint64)
    return np.where(mixed == 0, 1, mixed.view(np.int64))


@entry
def mark_duplicates(recent: Longs, slots: Codes, times: Longs, prints: Longs, status: Bytes) -> None:
    """`recent` holds a ring of fingerprints, then its next place. Rows without a time may rightly repeat."""
    for row, slot in enumerate(slots):
        if slot < 0 or times[row] == NO_TIME:
            continue
        seen = 0
        for at in range(RECENT_ROWS):
            seen += recent[slot, at] == prints[row]
        if seen:
            status[row] = _DUPLICATE
        else:
            recent[slot, recent[slot, RECENT_ROWS]] = prints[row]
            recent[slot, RECENT_ROWS] = (recent[slot, RECENT_ROWS] + 1) % RECENT_ROWS


@entry
def differentiate(
    last: Floats, fall: Floats, since: Longs, slots: Codes, times: Longs, held: Bools, counts: Floats
) -> None:
    """Replace a counter by its rise each second or, without times, each record.

    `last` is the previous count and rate. Where the count is held or no time has passed, that rate stands.
    A fall gives a missing value. It may be a reset, or a dip while a meter restarts. So do the first records
    in which the counter stays down, and a leap that makes up most of the fall. `fall` is the count before it,
    its depth, and the records since.
    """
    for row, slot in enumerate(slots):
        count, time = counts[row], times[row]
        if slot < 0 or not math.isfinite(count):
            continue
        has_times = time != NO_TIME and since[slot] != NO_TIME
        if not (held[row] or (has_times and time == since[slot])):
            seconds, rise = (time - since[slot]) / SECOND if has_times else 1.0, count - last[slot, 0]
            fall[slot, 2] += 1
            if rise < 0:
                peak = fall[slot, 0] if fall[slot, 2] == 1 else last[slot, 0]
                fall[slot, 0], fall[slot, 1], fall[slot, 2] = peak, peak - count, 0
            is_back, is_down = rise > fall[slot, 1] / 2, rise == 0 and fall[slot, 2] < _RECORDS_IN_A_DIP
            if is_back or count >= fall[slot, 0]:
                fall[slot] = math.nan
            is_sound = rise >= 0 and seconds > 0 and (has_times or time == since[slot])
            last[slot, 1] = rise / seconds if is_sound and not (is_back or is_down) else math.nan
            last[slot, 0], since[slot] = count, time
        counts[row] = last[slot, 1]


@entry
def mark_stops(
    run: Longs, slots: Codes, times: Longs, running: Floats, settle: int, timed: bool, status: Bytes
) -> None:
    """`run` is the rows since the start, and its time. Where `running` is missing, the last state stands."""
    for row, slot in enumerate(slots):
        if slot < 0:
            continue
        if running[row] == 0 or (math.isnan(running[row]) and run[slot, 0] == 0):
            run[slot, 0] = 0
            status[row] = _STOPPED
            continue
        if run[slot, 0] == 0 or times[row] < run[slot, 1]:
            run[slot, 1] = times[row]
        run[slot, 0] += 1
        if (times[row] - run[slot, 1] if timed else run[slot, 0] - 1) < settle:
            status[row] = _SETTLING


@entry
def mark_unsampled(mark: Longs, slots: Codes, times: Longs, every: int, timed: bool, status: Bytes) -> None:
    """Keep the first row of each period, or of so many. `mark` is the last period, and the rows so far."""
    for row, slot in enumerate(slots):
        if slot < 0:
            continue
        period = (times[row] if timed else mark[slot, 1]) // every
        if mark[slot, 1] and period == mark[slot, 0]:
            status[row] = _SAMPLED_OUT
        mark[slot, 0] = period
        mark[slot, 1] += 1


@entry
def carry_forward(last: Floats, slots: Codes, values: Floats) -> None:
    for row, slot in enumerate(slots):
        if slot >= 0:
            if math.isnan(values[row]):
                values[row] = last[slot]
            last[slot] = values[row]
