"""Entropy, mutual information and the maximal information coefficient. Each is in bits, or a share."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from monitor.core.types import Floats, Longs

MIC_SAMPLE = 1000
_CUTS_PER_COLUMN = 5
_GRID = 8


def entropy(values: Floats, bins: int = 64) -> float:
    """Return the entropy of a column, counting its distinct values or, if many, bins of equal frequency.

    >>> entropy(np.array([1.0, 2.0, 3.0, 4.0]))
    2.0
    """
    counts = np.unique(values, return_counts=True)[1]
    if len(counts) > bins:
        counts = np.bincount(_equal_frequency(values, bins))
    return float(_surprise(counts) / len(values))


def mutual_information(table: Floats) -> tuple[Floats, Floats]:
    """Return the mutual information of each pair of columns, and the part of it that lasts.

    Two sensors that wander trace a curve by chance, and a different one later. So the lasting part is
    what a grid learned from one half of the rows tells about the other half.
    """
    cells = np.column_stack([_equal_frequency(column, _GRID) for column in table.T])
    first, second = (_joint_counts(half) for half in np.array_split(cells, 2))
    whole = first + second
    lasting = _information(first, second, 0.5) + _information(second, first, 0.5)
    return _information(whole, whole, 1e-9), lasting / 2


def mic(x: Floats, y: Floats) -> float:
    """Return the maximal information coefficient (Reshef et al., Science 2011), on a bounded sample.

    It is the largest I(X;Y) / log min(columns, rows) over grids of at most n^0.6 cells: near 1 for any
    noiseless function and near 0 for noise.
    """
    if len(x) > MIC_SAMPLE:
        chosen = np.random.default_rng(0).choice(len(x), MIC_SAMPLE, replace=False)
        x, y = x[chosen], y[chosen]
    cells = max(int(len(x) ** 0.6), 4)
    return max(
        _best_grid(across, _equal_frequency(down, rows), cells // rows)
        for across, down in ((x, y), (y, x))
        for rows in range(2, cells // 2 + 1)
    )


def _equal_frequency(values: Floats, bins: int) -> Longs:
    """Number the values' bins from 0. Equal values share a bin, so there may be fewer than asked."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    middle_rank = np.cumsum(counts) - counts / 2
    return np.unique((middle_rank * bins / len(values)).astype(np.int64), return_inverse=True)[1][level]


def _surprise(counts: NDArray[np.number]) -> Floats:
    """Return the entropy of the counts along the last axis, times their sum."""
    total = counts.sum(-1)
    return np.asarray((xlogy(total, total) - xlogy(counts, counts).sum(-1)) / np.log(2))


def _joint_counts(cells: Longs) -> Floats:
    """Return every pair's contingency table, as [column, bin, column, bin]."""
    rows, columns = cells.shape
    one_hot = np.eye(_GRID, dtype=np.float32)[cells].reshape(rows, columns * _GRID)
    return (one_hot.T @ one_hot).astype(np.float64).reshape(columns, _GRID, columns, _GRID)


def _information(learned: Floats, seen: Floats, prior: float) -> Floats:
    """Return the mean of log p(x, y) / (p(x) p(y)) over the rows `seen`, with p from the rows `learned`.

    `prior` is added to both counts, so a cell about which nothing was learned tells nothing.
    """
    independent = learned.sum(1, keepdims=True) * learned.sum(3, keepdims=True)
    ratio = (learned + prior) / (independent / np.maximum(learned.sum((1, 3), keepdims=True), 1) + prior)
    return np.asarray((seen * np.log2(ratio)).sum((1, 3)) / np.maximum(seen.sum((1, 3)), 1))


def _best_grid(x: Floats, row: Longs, most_columns: int) -> float:
    """Return the best normalised information over all ways to cut x, given each point's row."""
    rows = int(row.max()) + 1
    if rows < 2:
        return 0.0
    below = _counts_below_cuts(x, row, rows, _CUTS_PER_COLUMN * most_columns)
    # Conditional entropy adds up over columns, so the best cuts follow by dynamic programming.
    start, stop = np.triu_indices(len(below))
    cost = np.full((len(below), len(below)), np.inf)
    cost[start, stop] = _surprise(below[stop] - below[start])
    least, best = cost[0], 0.0
    for columns in range(2, most_columns + 1):
        least = (least[:, None] + cost).min(0)
        best = max(best, (cost[0, -1] - least[-1]) / len(x) / np.log2(min(columns, rows)))
    return min(float(best), 1.0)


def _counts_below_cuts(x: Floats, row: Longs, rows: int, most_cuts: int) -> Longs:
    """Return how many points of each row lie below each cut of x worth trying, from none to all."""
    level = np.unique(x, return_inverse=True)[1]
    counts = np.bincount(level * rows + row, minlength=(level.max() + 1) * rows).reshape(-1, rows)
    # A cut inside a run of points that all lie in one row is never the best.
    only_row = np.where(np.count_nonzero(counts, axis=1) == 1, counts.argmax(1), -1)
    worth = np.r_[(only_row[:-1] != only_row[1:]) | (only_row[:-1] < 0), True]
    below = np.cumsum(counts, axis=0)[worth]
    if len(below) > most_cuts:
        targets = np.linspace(0, len(x), most_cuts + 1)[1:]
        below = below[np.unique(np.searchsorted(below.sum(1), targets))]
    return np.vstack([np.zeros(rows, np.int64), below])
