"""Give each feature a warm-up of its own, so that one that turns up late is no outlier.

A feature is a member of the model once it has readings for half of the warm-up, or for half of what has
passed of it. Until then it gathers a mean and a variance alone, and the model sees it at its mean. These
leave out its highest and its lowest reading, so they give a scale that no single wild value can spoil.
"""

from monitor.detect.layouts import AdaptiveModel, Model, Rules, Work, as_adaptive, as_model
from monitor.detect.smoothing import DRIFT_WEIGHT, WHITE_DRIFT
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import LANES, Vector, larger, load, smaller, store, where
from monitor.model.moments import restart_feature

FIRST_READINGS = 8
"""The adaptive method learns nothing before it has these, to tell a wild value by."""
WILD_SIGMAS = 50.0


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
        # Further wild values count for less, the wilder they are.
        room = WILD_SIGMAS**2 * load(model.own_scatter, j) / larger(readings - 4, 1.0)
        wild = (readings > FIRST_READINGS) * (room > 0) * (error * error > room)
        error = where(wild, error * (2 * room / (error * error + room)), error)
        middle = where(wild, mean + error, middle)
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
    model.joined[feature] = (model.learned - steps) * base.ready
    restart_feature(base.level, feature, mean, variance)
    carried = (1 - DRIFT_WEIGHT) * max(1 - step_variance / max(2 * variance, 1e-300), 0.0)
    restart_feature(model.drift, feature, mean, variance * WHITE_DRIFT * (1 + carried) / (1 - carried))


@kernel
def _drop_false_start(model: Model, feature: int) -> None:
    """Nothing holds the first readings back. Start again if they dwarf the steps of those that follow."""
    readings, steps = model.readings[feature], model.own_steps[feature]
    if not FIRST_READINGS < readings <= 4 * FIRST_READINGS:
        return
    if readings % FIRST_READINGS == 2:
        model.own_steps[feature] = 0.0
    elif readings % FIRST_READINGS == 0 and own_variance(model, feature) > 1000 * steps > 0:
        model.readings[feature] = model.own_scatter[feature] = model.own_steps[feature] = 0.0


@kernel
def _cannot_be_held_back(model: Model, feature: int, value: float) -> bool:
    """The covariance has no scale for a constant, and too rough a one while it rests on few records."""
    variance, error = own_variance(model, feature), value - model.own_mean[feature]
    return not variance or (model.count < 8 * FIRST_READINGS and error * error > WILD_SIGMAS**2 * variance)


@kernel
def admit(rules: Rules, row: Vector, work: Work, warming: bool) -> bool:
    """Hide the features that are not members from `work.usable`. Return whether a member has a reading."""
    model = as_model(row, rules.size)
    needed = min(model.count + 1, rules.warmup) / 2
    if rules.adaptive:
        needed = max(needed, min(FIRST_READINGS, rules.warmup / 2))
    model.waiting = 0
    heard = False
    for i in range(model.size):
        if rules.adaptive and work.usable[i] == work.usable[i]:
            _drop_false_start(model, i)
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
            if rules.adaptive and warming and _cannot_be_held_back(model, i, work.usable[i]):
                work.usable[i] = model.own_mean[i]
    return heard
