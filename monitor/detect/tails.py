"""A view's limit: that for Gaussian records, raised as far as the key's healthy records need.

Each excursion above the limit raises it by a step, and every other record lowers it by `false_alarm_rate` of
a step, so it settles where excursions start at that rate. A fault is one excursion however long it lasts.
"""

from monitor.detect.layouts import Limit
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import Vector
from monitor.model.limits import f_quantile, typical

STEP = 0.13


@kernel
def calibrate(limit: Limit, table: Vector, rank: float, count: float) -> None:
    limit.rank, limit.unit, limit.gaussian = rank, 1 / typical(rank, count), f_quantile(table, rank, count)


@inlined
def height(limit: Limit) -> float:
    return limit.gaussian * (1 + limit.raised)


@inlined
def follow(limit: Limit, score: float, rate: float, free: bool) -> None:
    """Take in a view's score. The limit moves only if it is `free`."""
    if free and score > 1 and not limit.above:
        limit.raised += STEP * (1 + limit.raised)
    elif free:
        limit.raised = max(limit.raised - STEP * rate * (1 + limit.raised), 0.0)
    limit.above = score > 1
