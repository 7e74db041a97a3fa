"""One regime of a machine: a Gaussian, learned by Welford's and Sherman-Morrison's updates.

Each sensor has a count of its own, so that one which joins late is learned as fast as it would be in a new
model. With D = diag(count), the covariance is D^-½ S D^-½. Measuring therefore scales the error by √count.
"""

import math

from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import LANES, Matrix, Vector, larger, load, root, spread, store, total, where
from monitor.jit.layout import Layout
from monitor.model import tuning
from monitor.model.matrix import add_outer, copy, dot, invert, log_determinant, mirror, multiply, scale
from monitor.model.moments import Deviation, add_uncertainty_of_gaps, solve

_FEWEST_READINGS = 10
_HALF_NORMAL_MEAN = 0.8
"""How far from the middle each half of a Gaussian has its mean, in standard deviations."""


class Regime(Layout):
    weight: float
    """Its records, less what has been forgotten."""
    log_determinant: float
    cost: float
    """-2 ln of its prior probability and of its density's height, up to a constant."""
    visited_on: float
    """The model's age in days when it last learned a record."""
    unsettled: int
    """Records left in which its mean moves to the present, after `accept`."""
    visits: int
    shown: int
    """The records of the open incident that belong here, and how many of them showed the fault."""
    count: Vector
    root_count: Vector
    mean: Vector
    step_variance: Vector
    """The mean square of the difference between one reading and the next."""
    step_unit: Vector
    """1 over its root, with a floor."""
    spread: Vector
    """Each sensor's variance across this regime and those that compare with it."""
    diagonal: Vector
    """Of the inverse. 0 for a sensor that has too few readings here to be scored."""
    scatter: Matrix
    """Only the lower triangle is kept up."""
    inverse: Matrix
    """Of the scatter, with floors under its variances."""


class Scales(Layout):
    """What is known of each sensor apart from any regime."""

    member: Vector
    """Marks those that are past their own warm-up."""
    step: Vector
    """The square of its typical step, or 0 if it has hardly ever moved."""
    least_variance: Vector


@inlined
def measure(regime: Regime, x: Vector, seen: Deviation) -> None:
    """Leave d² in `seen.leverage`."""
    gaps = spread(0.0)
    for j in range(0, regime.width, LANES):
        value = load(x, j)
        gaps += value != value
        error = (value - load(regime.mean, j)) * load(regime.root_count, j)
        store(seen.error, j, where(value == value, error, 0.0))
    solve(regime.inverse, x, seen, total(gaps) > 0)


@kernel
def cost_of_gaps(regime: Regime, seen: Deviation) -> float:
    """Return what turns the regime's cost into that of the sensors present, just after `measure`."""
    cost = log_determinant(seen.root, seen.gaps, regime.width)
    for gap in range(seen.gaps):
        cost += math.log(regime.count[int(seen.gap_index[gap])])
    return cost


@inlined
def learn(regime: Regime, x: Vector, counted: Vector, seen: Deviation) -> None:
    """Add the record last measured, for the sensors that `counted` marks. A gap is as expected."""
    size, width, change = regime.size, regime.width, seen.spare
    regime.weight += 1
    if seen.gaps:
        add_uncertainty_of_gaps(regime.scatter, seen, 1 / regime.weight)
    even = spread(0.0)
    for j in range(0, width, LANES):
        value, mean, before = load(x, j), load(regime.mean, j), load(regime.root_count, j)
        error = where(value == value, value - mean, load(seen.error, j) / before)
        error, count = where(load(counted, j), error, 0.0), load(regime.count, j) + load(counted, j)
        after = root(count)
        share = 1 / larger(after, 1.0)
        store(regime.count, j, count)
        store(regime.root_count, j, after)
        store(regime.mean, j, where(before, mean + error * share * share, mean + error))
        store(change, j, error * before * share)
        store(seen.pull, j, load(seen.pull, j) * share)
        even += count == regime.weight
    if total(even) < size:
        multiply(regime.inverse, change, seen.pull, size, width)
    gain = -1 / (1 + dot(change, seen.pull, width))
    add_outer(regime.scatter, change, 1.0, size, width, False)
    add_outer(regime.inverse, seen.pull, gain, size, width, True)
    for j in range(0, width, LANES):
        store(regime.diagonal, j, load(regime.diagonal, j) + load(seen.pull, j) * load(seen.pull, j) * gain)


@inlined
def variance(regime: Regime, sensor: int) -> float:
    return float(regime.scatter[sensor * regime.width + sensor] / max(regime.count[sensor], 1e-9))


@inlined
def squared_step(regime: Regime, scales: Scales, sensor: int) -> float:
    """A sensor that has never moved has no scale. It is given 4% of its value, or of 1 if that is 0."""
    return float(scales.step[sensor] or (0.04 * (regime.mean[sensor] or 1.0)) ** 2)


@kernel
def refit(regime: Regime, scales: Scales, seen: Deviation) -> None:
    """Invert the scatter afresh, by Cholesky."""
    size, width, floors, log_units = regime.size, regime.width, seen.spare, 0.0
    for i in range(size):
        count, own, step = regime.count[i], variance(regime, i), squared_step(regime, scales, i)
        regime.root_count[i] = math.sqrt(count)
        regime.step_unit[i] = (regime.step_variance[i] + step + 1e-300) ** -0.5
        if not scales.member[i] or count < min(_FEWEST_READINGS, regime.weight / 2):
            floors[i] = -regime.scatter[i * width + i]
            log_units += math.log(regime.spread[i] + 1e-300) + 1
            continue
        # Rounding to a step adds a twelfth of its square.
        least = max(step / 12 if scales.step[i] else step, scales.least_variance[i])
        floor = tuning.VARIANCE_FLOOR * regime.spread[i] + max(least - own, 0.0)
        floors[i] = count * floor + tuning.SHRINKAGE * size * max(own, step)
        log_units -= math.log(count)
    invert(regime.scatter, floors, regime.inverse, seen.root, size, width)
    regime.log_determinant = log_determinant(seen.root, size, width) + log_units
    regime.cost = regime.log_determinant - 2 * math.log(regime.weight)
    for i in range(size):
        regime.diagonal[i] = regime.inverse[i * width + i]


@kernel
def fade(regime: Regime, factor: float) -> None:
    """Let its records count for less. The inverse is stale until the next `refit`."""
    regime.weight *= factor
    scale(regime.count, regime.width, factor)
    scale(regime.scatter, regime.size * regime.width, factor)


@kernel
def merge(regime: Regime, other: Regime, shift: Vector) -> None:
    """Welford's update for a group of records (Chan, Golub and LeVeque)."""
    regime.weight += other.weight
    regime.visited_on = max(regime.visited_on, other.visited_on)
    for i in range(regime.size):
        share = other.count[i] / max(regime.count[i] + other.count[i], 1e-9)
        apart = other.mean[i] - regime.mean[i]
        shift[i] = apart * math.sqrt(regime.count[i] * share)
        regime.mean[i] += apart * share
        regime.count[i] += other.count[i]
        regime.step_variance[i] += (other.step_variance[i] - regime.step_variance[i]) * share
        regime.spread[i] = max(regime.spread[i], other.spread[i])
    for j in range(0, regime.size * regime.width, LANES):
        store(regime.scatter, j, load(regime.scatter, j) + load(other.scatter, j))
    add_outer(regime.scatter, shift, 1.0, regime.size, regime.width, False)


@kernel
def split(regime: Regime, twin: Regime, seen: Deviation) -> None:
    """Cut a regime across its main axis, which power iteration finds, and put one half in `twin`."""
    size, width, axis, offset = regime.size, regime.width, seen.error, seen.pull
    mirror(regime.scatter, size, width)
    for i in range(size):
        axis[i] = (1 + i % 3) / math.sqrt(regime.count[i] * regime.spread[i] + 1e-300)
    for _ in range(20):
        multiply(regime.scatter, axis, offset, size, width)
        scale(offset, width, 1 / math.sqrt(dot(axis, offset, width) + 1e-300))
        for i in range(size):
            axis[i] = offset[i] / (regime.count[i] * regime.spread[i] + 1e-300)
    add_outer(regime.scatter, offset, -(_HALF_NORMAL_MEAN**2), size, width, False)
    # Each half keeps only half of its records' weight, so that it can move to where its records really are.
    fade(regime, 0.25)
    copy(regime.row, twin.row, regime.cells)
    for i in range(size):
        move = _HALF_NORMAL_MEAN * offset[i] / max(regime.root_count[i], 1e-9)
        twin.mean[i] += move
        regime.mean[i] -= move
