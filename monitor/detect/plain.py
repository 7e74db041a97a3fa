"""The textbook method: score d² against the F limit, then learn the record, whatever it was."""

import math

from monitor.detect.layouts import Model, Rules, Work
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import Vector
from monitor.model.blame import MOVED_CONSTANT
from monitor.model.limits import contrast, f_quantile, typical
from monitor.model.moments import effective_count, measure, rebuild, rescale, variance


@kernel
def rebuild_level(rules: Rules, model: Model, work: Work, shrinkage: float) -> None:
    for i in range(model.size):
        own = variance(model.level, i)
        work.extra[i] = max(rules.least_variance[i] - own, shrinkage * own) * model.member[i]
    rescale(model.level)
    rebuild(model.level, model.level.scatter, work.extra, work.level.root)


@inlined
def measure_level(rules: Rules, model: Model, work: Work, complete: bool) -> None:
    """Measure the record itself, first rebuilding the inverse if that is due."""
    level = model.level
    due = level.wear >= 1 if model.ready else not complete and model.count >= model.next_rebuild
    if due:
        # A warm-up needs the inverse only for gaps, and few records predict those better when held back.
        model.next_rebuild = model.count + model.count // 16
        rebuild_level(rules, model, work, 0.0 if model.ready else (model.size / (model.count + 1)) ** 2)
    measure(level, work.usable, work.level)
    work.level.squared += MOVED_CONSTANT * work.level.moved
    work.distance = math.sqrt(work.level.squared)


@inlined
def score_level(rules: Rules, limits: Vector, model: Model, work: Work) -> float:
    """Set the score, and return its weight as evidence for an incident."""
    rank, count = work.level.rank, effective_count(model.level)
    value, limit = (
        rules.sensitivity * work.level.squared / typical(rank, count),
        f_quantile(limits, rank, count),
    )
    work.score = value / limit
    return contrast(value, limit)
