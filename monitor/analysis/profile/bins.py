"""Three ways to cut a number into operating modes. Each returns the edges between the bins."""

import numpy as np

from monitor.core.types import Floats

_MOST_CLUSTERS = 5
_LEAST_SHARE = 0.03
_SEPARATION = 4.0
"""Neighbouring clusters stand this many times the sum of their standard deviations apart."""
_QUANTILES = 200


def equal_width(values: Floats, bins: int) -> list[float]:
    """
    >>> equal_width(np.array([0.0, 1.0, 9.0]), 3)
    [3.0, 6.0]
    """
    return _rounded(np.linspace(values.min(), values.max(), bins + 1)[1:-1], values)


def equal_frequency(values: Floats, bins: int) -> list[float]:
    return _rounded(np.quantile(values, np.arange(1, bins) / bins), values)


def clustered(values: Floats) -> list[float]:
    """Return edges in the gaps between distinct levels, or none if the values form one cloud.

    This is exact k-means in one dimension, on quantiles, for the largest k whose clusters stand apart.
    """
    points = np.quantile(values, (np.arange(_QUANTILES) + 0.5) / _QUANTILES, method="nearest")
    centred = points - points.mean()
    sums, squares = np.cumsum(np.r_[0, centred]), np.cumsum(np.r_[0, centred**2])
    start, stop = np.triu_indices(_QUANTILES + 1, round(_LEAST_SHARE * _QUANTILES))
    cost = np.full((_QUANTILES + 1, _QUANTILES + 1), np.inf)
    cost[start, stop] = squares[stop] - squares[start] - (sums[stop] - sums[start]) ** 2 / (stop - start)

    least, cuts, edges = cost[0], np.empty((_QUANTILES + 1, 0), np.int64), np.empty(0)
    for _ in range(1, _MOST_CLUSTERS):
        total = least[:, None] + cost
        least, last_cut = total.min(0), total.argmin(0)
        cuts = np.column_stack([cuts[last_cut], last_cut])
        clusters = np.split(points, cuts[-1])
        centres, spreads = (np.array([measure(part) for part in clusters]) for measure in (np.mean, np.std))
        needed = _SEPARATION * (spreads[1:] + spreads[:-1]) + 1e-9 * np.ptp(points)
        if (np.diff(centres) > needed).all():
            edges = (points[cuts[-1] - 1] + points[cuts[-1]]) / 2
    return _rounded(edges, values)


def _rounded(edges: Floats, values: Floats) -> list[float]:
    """Keep three digits of each edge, or as many more as it takes to leave the values in their bins."""

    def rounded(edge: float) -> float:
        below = np.mean(values < edge)
        shorter = (float(f"{edge:.{digits}g}") for digits in range(3, 18))
        return next(each for each in shorter if abs(np.mean(values < each) - below) < 0.005)

    return sorted({rounded(edge) for edge in edges if edge > values.min()})
