"""How large a squared distance may be before it is an outlier.

A new Gaussian record, against the mean and covariance of n others in k dimensions, has
d² ~ k (n+1)(n-1) / (n (n-k)) · F(k, n-k). The chi-square limit holds only for very large n.
"""

from functools import lru_cache

import numpy as np
from scipy.special import fdtri

from monitor.core.types import Floats
from monitor.jit.compiled import inlined
from monitor.jit.lanes import Vector, at

STEPS = 64
"""A row of the table has F for n-k = 1..STEPS, then for as many steps in 1/(n-k) from there to infinity."""
_ROW = 2 * STEPS + 1
TYPICAL_SCORE = 0.2


@lru_cache(maxsize=16)
def quantile_table(size: int, false_alarm_rate: float) -> Floats:
    """Tabulate the F quantile for up to `size` dimensions, as one long row."""
    spare = np.r_[1 : STEPS + 1, STEPS**2 / np.arange(STEPS - 1, 0, -1), 1e9, 1e9]
    table: Floats = fdtri(np.arange(1, size + 1)[:, None], spare, 1 - false_alarm_rate)
    return table.reshape(1, size * _ROW)


@inlined
def typical(rank: float, count: float) -> float:
    """Return about the mean d² of a new record, in `rank` dimensions, for a model of `count` records."""
    return rank * max(count * count - 1, 1.0) / (max(count, 1.0) * max(count - rank, 1.0))


@inlined
def f_quantile(table: Vector, rank: float, count: float) -> float:
    """Return the limit on d², as a multiple of its typical value."""
    spare = max(count - rank, 1.0)
    place = spare - 1 if spare < STEPS else 2 * STEPS - 1 - STEPS**2 / spare
    step = int(place)
    pair = at(table, (int(rank) - 1) * _ROW + step)
    return float(pair[0] + (place - step) * (pair[1] - pair[0]))


@inlined
def contrast(value: float, limit: float) -> float:
    """Return value / limit, both in multiples of the typical value, stretched to put that at TYPICAL_SCORE.

    With 256 features a typical d² is already three quarters of its limit, and would look suspect.
    """
    offset = max((1 - TYPICAL_SCORE * limit) * (1 / (1 - TYPICAL_SCORE)), 0.0)
    return max(value - offset, 0.02 * value) / max(limit - offset, 1e-3)
