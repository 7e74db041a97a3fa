"""A machine's regimes: a Gaussian mixture in which each record is learned by the likeliest component.

It grows in two ways. A review merges the regimes that describe their records no better than one would, and
then splits the broadest. A lasting jump to somewhere far away starts a regime at once.
"""

import math

from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import Vector
from monitor.jit.layout import Layout
from monitor.model import tuning
from monitor.model.matrix import copy, fill
from monitor.model.moments import Deviation
from monitor.model.regime import (
    Regime,
    Scales,
    cost_of_gaps,
    measure,
    merge,
    refit,
    split,
    squared_step,
    variance,
)

_COMPARABLE, _CONTEMPORARY = 300.0**2, 10.0
"""A regime that is hundreds of deviations away, or was last used ten days apart, says nothing of a spread.
It is from before a change of units, or from an old normal."""
_COST_OF_DROPPING = 200.0
"""For each record. A few wild ones are thus dropped, where merging them would ruin another regime."""
_RECORDS_TO_SPLIT = 40
"""For each sensor."""


class Mixture(Layout):
    count: int
    current: int
    """The regime of the latest record."""
    regimes: list[Regime]


class Workspace(Layout):
    most: int
    """The regimes that the mixture may have."""
    scales: Scales
    seen: Deviation
    trial: Regime


@inlined
def _surprise(squared: float, size: int) -> float:
    return (tuning.TAILS + size) * math.log1p(max(squared, 0.0) / tuning.TAILS)


@kernel
def search(mixture: Mixture, x: Vector, seen: Deviation, ignored: int) -> int:
    """Measure x in the likeliest regime, and make that the current one.

    Return the regime that would be likeliest without the sensor `ignored`, if that is not -1.
    """
    least = least_without = math.inf
    mixture.current = home = 0
    for k in range(mixture.count):
        regime = mixture.regimes[k]
        measure(regime, x, seen)
        fixed = regime.cost + cost_of_gaps(regime, seen) if seen.gaps else regime.cost
        cost = fixed + _surprise(seen.leverage, mixture.size)
        if cost < least:
            least, mixture.current = cost, k
        if ignored >= 0 and x[ignored] == x[ignored] and regime.diagonal[ignored] > 0:
            rest = seen.leverage - seen.pull[ignored] ** 2 / regime.diagonal[ignored]
            cost = fixed + _surprise(rest, mixture.size)
            cost += math.log(regime.diagonal[ignored] * regime.count[ignored])
        if cost < least_without:
            least_without, home = cost, k
    if mixture.current < mixture.count - 1:
        measure(mixture.regimes[mixture.current], x, seen)
    return home


@inlined
def choose(mixture: Mixture, x: Vector, seen: Deviation) -> None:
    """As `search`, but stay in the current regime while it fits."""
    measure(mixture.regimes[mixture.current], x, seen)
    if mixture.count > 1 and not seen.leverage < tuning.STAY * (mixture.size - seen.gaps):
        search(mixture, x, seen, -1)


@kernel
def total_weight(mixture: Mixture) -> float:
    weight = 0.0
    for k in range(mixture.count):
        weight += mixture.regimes[k].weight
    return weight


@kernel
def refit_all(mixture: Mixture, space: Workspace) -> None:
    for k in range(mixture.count):
        regime = mixture.regimes[k]
        for i in range(mixture.size):
            step = squared_step(regime, space.scales, i)
            reach = _COMPARABLE * max(variance(regime, i), step) if regime.count[i] else math.inf
            count, shift, squares = 1e-9, 0.0, 0.0
            for other in range(mixture.count):
                it = mixture.regimes[other]
                apart = it.mean[i] - regime.mean[i]
                if (
                    apart**2 + variance(it, i) <= reach
                    and abs(it.visited_on - regime.visited_on) < _CONTEMPORARY
                ):
                    count += it.count[i]
                    shift += it.count[i] * apart
                    squares += it.count[i] * (apart**2 + variance(it, i))
            regime.spread[i] = max(squares / count - (shift / count) ** 2, step)
        refit(regime, space.scales, space.seen)


@kernel
def remove(mixture: Mixture, k: int) -> None:
    mixture.count, mixture.current = mixture.count - 1, 0
    copy(mixture.regimes[mixture.count].row, mixture.regimes[k].row, mixture.regimes[k].cells)


@kernel
def _reduce(mixture: Mixture, space: Workspace) -> bool:
    """Merge two regimes or drop one, whichever loses least likelihood, if that gains or makes room."""
    trial, least, kept, gone = space.trial, math.inf, 0, 0
    for a in range(mixture.count if mixture.count > 1 else 0):
        one = mixture.regimes[a]
        if one.weight * _COST_OF_DROPPING < least:
            least, kept, gone = one.weight * _COST_OF_DROPPING, a, a
        for b in range(a):
            other = mixture.regimes[b]
            copy(other.row, trial.row, trial.cells)
            merge(trial, one, space.seen.error)
            refit(trial, space.scales, space.seen)
            loss = trial.weight * trial.cost - one.weight * one.cost - other.weight * other.cost
            if loss < least:
                least, kept, gone = loss, b, a
    if least >= 0 and mixture.count < space.most:
        return False
    if kept != gone:
        merge(mixture.regimes[kept], mixture.regimes[gone], space.seen.error)
        refit(mixture.regimes[kept], space.scales, space.seen)
    remove(mixture, gone)
    return True


@kernel
def review(mixture: Mixture, space: Workspace) -> None:
    refit_all(mixture, space)
    while _reduce(mixture, space):
        pass
    broadest, most = -1, 0.0
    for k in range(mixture.count):
        regime, breadth = mixture.regimes[k], 0.0
        for i in range(mixture.size):
            breadth += regime.scatter[i * regime.width + i] / (regime.spread[i] + 1e-300)
        if breadth > most and regime.weight > _RECORDS_TO_SPLIT * mixture.size:
            broadest, most = k, breadth
    if broadest >= 0:
        split(mixture.regimes[broadest], mixture.regimes[mixture.count], space.seen)
        mixture.count += 1


@kernel
def start_regime(mixture: Mixture, x: Vector, space: Workspace) -> None:
    """Add a regime of one record. It can be measured after the next `refit_all`."""
    while mixture.count >= space.most:
        _reduce(mixture, space)
    regime = mixture.regimes[mixture.count]
    mixture.current, mixture.count = mixture.count, mixture.count + 1
    fill(regime.row, regime.cells, 0.0)
    regime.weight = 1.0
    for i in range(mixture.size):
        if x[i] == x[i]:
            regime.mean[i], regime.count[i] = x[i], 1.0
