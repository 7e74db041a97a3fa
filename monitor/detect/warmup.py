"""Give each feature a warm-up of its own, so that one that turns up late is no outlier.

A feature is a member of the model once it has readings for half of the warm-up, or for half of what has
passed of it. Until then it gathers a mean and a variance alone, and the model sees it at its mean. These
leave out its highest and its lowest reading, so they give a scale that no single wild value can spoil.
"""

from monitor.detect.layouts import AdaptiveModel, Model, Rules, Work, as_adaptive, as_model
from monitor.model.compiled import inlined, kernel
from monitor.model.lanes import LANES, Vector, larger, load, smaller, store, where
from monitor.model.moments import restart_feature

FIRST_READINGS = 8
"""The adaptive method learns nothing before it has these, to tell a wild value by."""
LATECOMER_READINGS = 200.0
"""As K in `allowance.py`."""


@kernel
def gather(model: Model, work: Work) -> None:
    for j in range(0, model.width, LANES):
        value, mean, readings = load(work.usable, j), load(model.own_mean, j), load(model.readings, j)
        highest = where(readings, load(model.highest, j), value)
        lowest = where(readings, load(model.lowest, j), value)
        store(model.highest, j, larger(highest, value))
        store(model.lowest, j, smaller(lowest, value))
        readings += value == value
        middle = smaller(larger(value, lowest), highest)
        error = where(value == value, middle - mean, 0.0)
        first = (readings <= 3) * (value == value)
        mean = where(first, middle, mean + error / larger(readings - 2, 1.0))
        store(model.readings, j, readings)
        store(model.own_mean, j, mean)
        added = where(value == value, error * (middle - mean), 0.0)
        store(model.own_scatter, j, load(model.own_scatter, j) + added)
        step = where((readings > 3) * (value == value), middle - load(model.own_last, j), 0.0)
        store(model.own_steps, j, load(model.own_steps, j) + step * step)
        store(model.own_last, j, where(value == value, middle, load(model.own_last, j)))


@inlined
def own_variance(model: Model, feature: int) -> float:
    return float(model.own_scatter[feature] / max(model.readings[feature] - 3, 1.0))


@kernel
def _restart_views(model: AdaptiveModel, feature: int) -> None:
    base = model.base
    mean, variance = base.own_mean[feature], own_variance(base, feature) * base.member[feature]
    steps = max(base.readings[feature] - 3, 1.0)
    step_variance = base.own_steps[feature] / steps
    restart_feature(model.change, feature, 0.0, min(variance, step_variance))
    model.steps[feature], model.step_variance[feature] = steps, step_variance
    model.smoothed[feature], model.previous[feature] = mean, base.own_last[feature]
    if base.ready and step_variance:
        # The model's allowance goes by the model's age, so a latecomer brings its own.
        variance *= 1 + (LATECOMER_READINGS * variance / step_variance / steps) ** 2
    restart_feature(base.level, feature, mean, variance)
    restart_feature(model.drift, feature, mean, variance)


@kernel
def admit(rules: Rules, row: Vector, work: Work) -> bool:
    """Hide the features that are not members from `work.usable`. Return whether a member has a reading."""
    model = as_model(row, rules.size)
    needed = min(model.count + 1, rules.warmup) / 2
    if rules.adaptive:
        needed = max(needed, min(FIRST_READINGS, rules.warmup / 2))
    model.waiting = 0
    heard = False
    for i in range(model.size):
        member = model.readings[i] >= needed or (model.ready and model.member[i] > 0)
        if member != (model.member[i] > 0):
            model.member[i] = member
            if rules.adaptive:
                _restart_views(as_adaptive(row, rules.size), i)
            else:
                restart_feature(model.level, i, model.own_mean[i], own_variance(model, i) * member)
        if not member:
            model.waiting += 1
            work.usable[i] = model.level.mean[i]
        elif work.usable[i] == work.usable[i]:
            heard = True
            if rules.adaptive and not model.ready and model.own_scatter[i] == 0:
                # One reading apart, it is a constant so far, with no scale to hold a wild value back by.
                work.usable[i] = model.own_mean[i]
    return heard
