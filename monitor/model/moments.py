"""A running mean and covariance (Welford) with its inverse (Sherman-Morrison), and the distance from them.

With weights w, the scatter is S = Σ w (x-μ)(x-μ)ᵀ and the sample covariance is S / (Σw - Σw²/Σw). To forget,
each record weighs a little more than the one before, which spares scaling the matrices at every step.

A missing value is NaN. The distance is that of the features present. Learning adds the scatter expected
given those features (the E step of EM), so a gap neither shrinks a variance nor invents a correlation.
"""

from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import LANES, Matrix, Vector, load, spread, store, total, where
from monitor.jit.layout import Layout
from monitor.model.matrix import add_outer, clear_feature, dot, fill, invert, multiply, scale

REBUILD_EVERY = 512
"""Updates between two Cholesky rebuilds, at most."""
LARGEST_GAIN = 1e3
"""An update that stretches the covariance more than this would cancel too many digits of the inverse."""


class Moments(Layout):
    weight: float
    """Σw, where the latest record has w = 1 + boost."""
    squared_weight: float
    boost: float
    staleness: float
    """How far `inverse` may have strayed. At 1 it is due for a rebuild."""
    rank: float
    mean: Vector
    scatter: Matrix
    """Only the lower triangle is kept up."""
    inverse: Matrix
    """Of the scatter. A feature that never varied has a row of zeros."""


class Deviation(Layout):
    """One record as seen from some moments."""

    squared: float
    """The squared Mahalanobis distance."""
    leverage: float
    """eᵀ S⁻¹ e."""
    rank: float
    """The degrees of freedom of `squared`."""
    moved: float
    """Features that never varied until this record. They have no scale, so `squared` leaves them out."""
    gaps: int
    error: Vector
    """e = x - μ. A gap holds its expected value."""
    pull: Vector
    """S⁻¹ e."""
    gap_index: Vector
    gap_inverse: Matrix
    """The scatter of the gaps, given the features present."""
    spare: Vector
    root: Matrix


@inlined
def divisor(moments: Moments) -> float:
    """Return what turns the scatter into the sample covariance: n - 1, without forgetting."""
    return max(moments.weight - moments.squared_weight / max(moments.weight, 1e-9), 1e-9)


@inlined
def effective_count(moments: Moments) -> float:
    return moments.weight**2 / max(moments.squared_weight, 1e-9)


@kernel
def _complete(inverse: Matrix, x: Vector, seen: Deviation) -> None:
    """Give the gaps the values that make the distance least, which makes it the marginal distance."""
    size, width, gaps = seen.size, seen.width, 0
    for i in range(size):
        if x[i] != x[i] and inverse[i * width + i] > 0:
            seen.gap_index[gaps] = i
            gaps += 1
    seen.gaps = gaps
    fill(seen.spare, width, 0.0)
    for a in range(gaps):
        for b in range(a + 1):
            seen.gap_inverse[a * width + b] = inverse[int(seen.gap_index[a]) * width + int(seen.gap_index[b])]
    invert(seen.gap_inverse, seen.spare, seen.gap_inverse, seen.root, gaps, width)
    for a in range(gaps):
        for b in range(gaps):
            pull = seen.pull[int(seen.gap_index[b])]
            seen.error[int(seen.gap_index[a])] -= seen.gap_inverse[a * width + b] * pull
    multiply(inverse, seen.error, seen.pull, size, width)


@inlined
def solve(inverse: Matrix, x: Vector, seen: Deviation, has_gaps: bool) -> None:
    """Go from `seen.error`, with 0 in the gaps, to the pull and the leverage."""
    multiply(inverse, seen.error, seen.pull, seen.size, seen.width)
    seen.gaps = 0
    if has_gaps:
        _complete(inverse, x, seen)
    seen.leverage = max(dot(seen.error, seen.pull, seen.width), 0.0)


@inlined
def measure(moments: Moments, x: Vector, seen: Deviation) -> None:
    """Find d² = (x-μ)ᵀ Σ⁻¹ (x-μ)."""
    width = moments.width
    gaps = spread(0.0)
    for j in range(0, width, LANES):
        value = load(x, j)
        gaps += value != value
        store(seen.error, j, where(value == value, value - load(moments.mean, j), 0.0))
    solve(moments.inverse, x, seen, total(gaps) > 0)
    seen.squared = seen.leverage * divisor(moments)
    seen.rank = max(moments.rank - seen.gaps, 1.0)
    seen.moved = 0.0
    if moments.rank < moments.size:
        for i in range(moments.size):
            seen.moved += (seen.error[i] != 0) & (moments.inverse[i * width + i] == 0)


@kernel
def add_uncertainty_of_gaps(scatter: Matrix, seen: Deviation, factor: float) -> None:
    for a in range(seen.gaps):
        for b in range(a + 1):
            cell = int(seen.gap_index[a]) * seen.width + int(seen.gap_index[b])
            scatter[cell] += factor * seen.gap_inverse[a * seen.width + b]


@inlined
def learn(moments: Moments, seen: Deviation, growth: float) -> None:
    """Add the record last measured, with `growth` times the weight of the one before.

    Welford: S += g e eᵀ with g = w W / (W + w). Sherman-Morrison: S⁻¹ -= g (S⁻¹e)(S⁻¹e)ᵀ / (1 + g eᵀS⁻¹e).
    """
    size, width = moments.size, moments.width
    weight = (1 + moments.boost) * growth
    if seen.gaps:
        add_uncertainty_of_gaps(moments.scatter, seen, weight / divisor(moments))
        # The inverse does not follow this part, so it goes stale sooner.
        moments.staleness += 16 * weight / moments.weight
    share = weight / (moments.weight + weight)
    gain = share * moments.weight
    moments.boost = weight - 1
    moments.weight += weight
    moments.squared_weight += weight * weight
    for j in range(0, width, LANES):
        store(moments.mean, j, load(moments.mean, j) + share * load(seen.error, j))
    add_outer(moments.scatter, seen.error, gain, size, width, False)
    stretch = 1 + gain * seen.leverage
    add_outer(moments.inverse, seen.pull, -gain / stretch, size, width, True)
    moments.staleness += 1.0 if stretch > LARGEST_GAIN or seen.moved or weight > 2 else 1 / REBUILD_EVERY


@kernel
def fade(moments: Moments, factor: float) -> None:
    """Give the latest record the weight `factor`. That changes no estimate, but spoils the inverse."""
    factor /= 1 + moments.boost
    moments.weight *= factor
    moments.squared_weight *= factor * factor
    moments.boost, moments.staleness = 0.0, 1.0
    scale(moments.scatter, moments.size * moments.width, factor)


@kernel
def rebuild(moments: Moments, extra: Vector, root: Matrix) -> None:
    """Invert the scatter afresh, with the variances `extra` added. Overwrites `extra`."""
    scale(extra, moments.width, divisor(moments))
    moments.rank = invert(moments.scatter, extra, moments.inverse, root, moments.size, moments.width)
    moments.staleness = 0.0


@inlined
def variance(moments: Moments, feature: int) -> float:
    return float(moments.scatter[feature * moments.width + feature] / divisor(moments))


@kernel
def restart_feature(moments: Moments, feature: int, mean: float, variance: float) -> None:
    """Replace what is known of one feature. It starts out uncorrelated with the others."""
    clear_feature(moments.scatter, feature, moments.size, moments.width)
    moments.scatter[feature * moments.width + feature] = variance * divisor(moments)
    moments.mean[feature] = mean
    moments.staleness = 1.0
