"""Give each feature a warm-up of its own, so that one that turns up late is no outlier.

A feature is a member of the model once it has readings for half of the warm-up, or for half of what has
passed of it. Until then it gathers a mean and a variance alone, and the model sees it at its mean.
"""

from monitor.detect.layouts import Model, Rules, Work
from monitor.model.compiled import inlined, kernel
from monitor.model.lanes import LANES, larger, load, store, where
from monitor.model.moments import restart_feature


@inlined
def _gather(model: Model, work: Work) -> None:
    for j in range(0, model.width, LANES):
        value, mean = load(work.usable, j), load(model.own_mean, j)
        readings = load(model.readings, j) + (value == value)
        error = where(value == value, value - mean, 0.0)
        step = error / larger(readings, 1.0)
        store(model.readings, j, readings)
        store(model.own_mean, j, mean + step)
        store(model.own_scatter, j, load(model.own_scatter, j) + error * (error - step))


@kernel
def admit(rules: Rules, model: Model, work: Work) -> bool:
    """Hide the features that are not members from `work.usable`. Return whether a member has a reading."""
    _gather(model, work)
    needed = min(model.count + 1, rules.warmup) / 2
    model.waiting = 0
    heard = False
    for i in range(model.size):
        member = model.readings[i] >= needed or (model.ready and model.member[i] > 0)
        if member != (model.member[i] > 0):
            model.member[i] = member
            variance = model.own_scatter[i] / max(model.readings[i] - 1, 1.0)
            restart_feature(model.level, i, model.own_mean[i], variance * member)
        if member:
            heard |= work.usable[i] == work.usable[i]
        else:
            model.waiting += 1
            work.usable[i] = model.level.mean[i]
    return heard
