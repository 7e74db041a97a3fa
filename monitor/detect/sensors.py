"""Tell a broken sensor from a broken machine, and leave it out until it recovers.

A sensor is frozen, or missing, when it has repeated itself, or been absent, for several times as long as it
ever did before. One that has hardly ever changed is a constant, and one that never reported does not exist.
"""

import math

from monitor.detect.layouts import FROZEN, MISSING, OUT_OF_RANGE, Key, Model, Rules, Work
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import LANES, Lanes, larger, load, smaller, spread, store, total, where
from monitor.model.moments import variance

SHORTEST_FAULT = 50
"""Records. Also the changes that a sensor must have shown before it can be called frozen."""
TIMES_THE_HABIT = 4
GOOD_READINGS = 5
FEWEST_FLICKERS = 3
LARGEST_VALUE = 1e70
"""Readings are cut to this, so that no square overflows."""


@inlined
def _too_long(longest: Lanes) -> Lanes:
    return larger(TIMES_THE_HABIT * longest, SHORTEST_FAULT)


@inlined
def _habit(longest: Lanes, run: Lanes, fault: Lanes) -> Lanes:
    """Take in a run that just ended. A fault is no habit, however often it comes back."""
    return where(fault, longest, larger(longest, run))


@inlined
def screen(rules: Rules, key: Key, model: Model, work: Work) -> bool:
    """Set `work.usable` from `work.reading`. Return whether a sensor broke or recovered."""
    habits = model.habits
    may_freeze = model.ready * rules.adaptive
    news = broken = spread(0.0)
    for j in range(0, key.width, LANES):
        value, last, before = load(work.reading, j), load(key.last_reading, j), load(key.fault, j)
        present = value == value
        changed = present * (value != last)
        store(key.last_reading, j, where(present, value, last))

        changes, repeats, gap = load(habits.changes, j), load(habits.repeats, j), load(habits.gap, j)
        flickered = changed * (repeats == 0) * (changes > 0)
        flickers, smallest = load(habits.flickers, j), load(habits.smallest_flicker, j)
        step = larger(value - last, last - value)
        store(habits.flickers, j, flickers + flickered)
        store(
            habits.smallest_flicker,
            j,
            where(flickered, where(flickers, smaller(smallest, step), step), smallest),
        )
        longest_repeats = _habit(load(habits.longest_repeats, j), changed * repeats, before)
        longest_gap = _habit(load(habits.longest_gap, j), present * gap, before)
        repeats = where(changed, 0.0, repeats + present * (1 - load(work.held, j)))
        gap = where(present, 0.0, gap + (changes + repeats > 0))
        store(habits.changes, j, changes + changed)
        store(habits.repeats, j, repeats)
        store(habits.gap, j, gap)
        store(habits.longest_repeats, j, longest_repeats)
        store(habits.longest_gap, j, longest_gap)

        bad = (repeats >= _too_long(longest_repeats)) * (changes >= SHORTEST_FAULT) * (FROZEN * may_freeze)
        bad = where(gap >= _too_long(longest_gap), MISSING * model.ready, bad)
        bad = where((value < load(rules.lowest, j)) + (value > load(rules.highest, j)), OUT_OF_RANGE, bad)
        good = where(before == FROZEN, changed, present)
        good_run = where(bad, 0.0, where(before, load(key.good_run, j) + good, 0.0))
        fault = where(good_run >= GOOD_READINGS, 0.0, where(before, before, bad))
        store(key.good_run, j, good_run)
        store(key.fault, j, fault)
        news += fault != before
        broken += fault != 0
        store(work.usable, j, where(fault, math.nan, smaller(larger(value, -LARGEST_VALUE), LARGEST_VALUE)))
    if total(news) == 0:
        return False
    key.broken = int(total(broken))
    return True


@kernel
def least_variance(rules: Rules, model: Model, feature: int) -> float:
    """Return what a sensor's resolution explains. One that mostly stands still shows it by flickering."""
    shown = min(model.habits.smallest_flicker[feature], LARGEST_VALUE) ** 2 / 4
    is_coarse = model.habits.flickers[feature] >= FEWEST_FLICKERS and variance(model.level, feature) < shown
    return float(rules.least_variance[feature] or shown * is_coarse)
