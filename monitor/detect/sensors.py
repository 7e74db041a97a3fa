"""Tell a broken sensor from a broken machine, and leave it out until it recovers.

A sensor is frozen, or missing, when it has repeated itself, or been absent, for several times as long as it
ever did before. Resting at either end of its range, as a solar panel does at night, is not repeating. One
that has hardly ever changed is a constant, and one that never reported does not exist.
"""

import math

from monitor.detect.layouts import FROZEN, MISSING, OUT_OF_RANGE, Key, Mode, Rules, Work
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import (
    LANES,
    Lanes,
    highest,
    larger,
    load,
    magnitude,
    smaller,
    spread,
    store,
    total,
    where,
)

SHORTEST_FAULT = 50
"""Records. Also the changes that a sensor must have shown before it can be called frozen."""
TIMES_THE_HABIT = 4
GOOD_READINGS = 5
FIRST_STEPS = 3
"""The least of so many steps is a sensor's first scale, which no single wild value can spoil."""
LARGEST_VALUE = 1e70
"""Readings are cut to this, so that no square overflows."""


@inlined
def _too_long(longest: Lanes) -> Lanes:
    return larger(TIMES_THE_HABIT * longest, SHORTEST_FAULT)


@inlined
def _next_typical_step(typical: Lanes, step: Lanes, changes: Lanes) -> Lanes:
    """Follow the median, by a factor that shrinks to 1% a record."""
    factor = 1 + 1 / smaller(changes, 100.0)
    later = where(step > typical, typical * factor, typical / factor)
    return where(changes > FIRST_STEPS, later, where(changes, smaller(typical, step), step))


@inlined
def _is_at_rest(value: Lanes, lowest: Lanes, top: Lanes, step: Lanes) -> Lanes:
    """A sensor whose floor is 0 may dip a little below it."""
    at_zero = (value == 0) * (-20 * lowest < top)
    return (value <= lowest + step / 2) + (value >= top - step / 2) + at_zero


@kernel
def _judge_faults(rules: Rules, key: Key, mode: Mode, work: Work) -> bool:
    outage = spread(0.0)
    for j in range(0, key.width, LANES):
        gap = load(mode.gap, j)
        outage = larger(
            outage, gap * (gap >= _too_long(load(mode.longest_gap, j))) * (load(key.fault, j) == 0)
        )
    # Sensors that went missing together are reported together.
    went_together = highest(outage) or math.nan
    news = spread(0.0)
    for j in range(0, key.width, LANES):
        value, before, gap = load(work.reading, j), load(key.fault, j), load(mode.gap, j)
        repeats, longest = load(mode.repeats, j), load(mode.longest_repeats, j)
        may_freeze = (load(mode.changes, j) >= SHORTEST_FAULT) * (mode.ready * rules.adaptive)
        bad = (repeats >= _too_long(longest)) * may_freeze * FROZEN
        is_missing = (gap >= _too_long(load(mode.longest_gap, j))) + (gap == went_together)
        bad = where(is_missing, MISSING * mode.ready, bad)
        bad = where((value < load(rules.lowest, j)) + (value > load(rules.highest, j)), OUT_OF_RANGE, bad)
        good = (value == value) * where(before == FROZEN, repeats == 0, 1.0)
        good_run = where(bad, 0.0, where(before, load(key.good_run, j) + good, 0.0))
        fault = where(good_run >= GOOD_READINGS, 0.0, where(before, before, bad))
        store(key.good_run, j, good_run)
        store(key.fault, j, fault)
        news += fault != before
        # A sensor that looks stuck is left out before it is reported, or the machine would be blamed.
        left_out = fault + may_freeze * (repeats > 2 * longest + 3)
        store(work.usable, j, where(left_out, math.nan, load(work.usable, j)))
    return bool(total(news))


@inlined
def screen(rules: Rules, key: Key, mode: Mode, work: Work) -> bool:
    """Set `work.usable` from `work.reading`. Return whether a sensor broke or recovered."""
    suspect = spread(0.0)
    for j in range(0, key.width, LANES):
        value, last, fault = load(work.reading, j), load(mode.last_reading, j), load(key.fault, j)
        readings, changes = load(mode.readings, j), load(mode.changes, j)
        present = (value == value) * load(rules.ones, j)
        usable = smaller(larger(value, -LARGEST_VALUE), LARGEST_VALUE)
        step, typical = magnitude(usable - last), load(mode.typical_step, j)
        changed = (step > 0) * (readings > 0)
        store(work.usable, j, usable)
        store(mode.readings, j, readings + present)
        store(mode.last_reading, j, where(present, usable, last))
        store(mode.changes, j, changes + changed)
        store(mode.typical_step, j, where(changed, _next_typical_step(typical, step, changes), typical))

        # A fault is no habit, however often it comes back, unless a slow sensor was only slower than usual.
        repeats, longest = load(mode.repeats, j), load(mode.longest_repeats, j)
        is_habit = (fault == 0) + (step < 3 * typical) * (longest > GOOD_READINGS)
        store(mode.longest_repeats, j, where(changed * is_habit, larger(longest, repeats), longest))
        at_rest = _is_at_rest(value, load(mode.lowest, j), load(mode.highest, j), typical)
        repeats = where(changed, 0.0, repeats + present * (at_rest + load(work.held, j) == 0))
        store(mode.repeats, j, repeats)

        gap, longest = load(mode.gap, j), load(mode.longest_gap, j)
        store(mode.longest_gap, j, where(present * (fault == 0), larger(longest, gap), longest))
        gap = where(present, 0.0, gap + (readings > 0))
        store(mode.gap, j, gap)
        suspect += fault + (repeats > 3) + (gap >= SHORTEST_FAULT)
        suspect += (value < load(rules.lowest, j)) + (value > load(rules.highest, j))
    return total(suspect) > 0 and _judge_faults(rules, key, mode, work)


@inlined
def widen_range(mode: Mode, work: Work) -> None:
    for j in range(0, mode.width, LANES):
        value, lowest, top = load(work.usable, j), load(mode.lowest, j), load(mode.highest, j)
        is_first = (lowest == 0) * (top == 0) * (value == value) * (load(mode.changes, j) <= 2 * FIRST_STEPS)
        store(mode.lowest, j, where(is_first, value, smaller(lowest, value)))
        store(mode.highest, j, where(is_first, value, larger(top, value)))
