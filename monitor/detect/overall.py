"""The mean and covariance of all that a mode has learned. Both methods take `distance` from them.

A sensor is a member once it has readings for half of the warm-up, or for half of what has passed of it. Until
then it gathers a mean and a variance alone, and is seen at its mean, so one that turns up late is no outlier.
"""

import math

from monitor.detect.layouts import Mode, Model, Rules, Work
from monitor.jit.compiled import inlined, kernel
from monitor.model.blame import MOVED_CONSTANT
from monitor.model.matrix import copy
from monitor.model.moments import fade, measure, rebuild, restart_feature, variance


@kernel
def admit(rules: Rules, mode: Mode, model: Model, work: Work) -> None:
    needed = min(mode.records, rules.warmup) / 2
    model.waiting = 0
    for i in range(model.size):
        if work.usable[i] == work.usable[i]:
            error = work.usable[i] - model.own_mean[i]
            model.own_count[i] += 1
            model.own_mean[i] += error / model.own_count[i]
            model.own_scatter[i] += error * (work.usable[i] - model.own_mean[i])
        has_enough = mode.readings[i] >= needed and model.own_count[i] > 0
        member = has_enough or (mode.ready > 0 and model.member[i] > 0)
        if member != (model.member[i] > 0):
            model.member[i] = member
            own_variance = model.own_scatter[i] / max(model.own_count[i] - 1, 1.0)
            restart_feature(model.overall, i, model.own_mean[i], own_variance * member)
        model.waiting |= not member


@kernel
def _rebuild(rules: Rules, mode: Mode, model: Model, work: Work) -> None:
    # A warm-up needs the inverse only for gaps, and few records predict those better when held back.
    shrinkage = 0.0 if mode.ready else (model.size / mode.records) ** 2
    model.next_rebuild = mode.records + mode.records // 16
    extra = work.overall.spare
    for i in range(model.size):
        own = variance(model.overall, i)
        extra[i] = max(rules.resolution[i] ** 2 / 4 - own, shrinkage * own) * model.member[i]
    fade(model.overall, 1.0)
    rebuild(model.overall, extra, work.overall.root)


@inlined
def measure_overall(rules: Rules, mode: Mode, model: Model, work: Work) -> None:
    """Measure `work.usable`, and rebuild the inverse if that is due."""
    x = work.usable
    if model.waiting:
        x = work.members
        copy(work.usable, x, model.width)
        for i in range(model.size):
            if not model.member[i]:
                x[i] = model.overall.mean[i]
    if model.overall.staleness >= 1 and (mode.ready or mode.records >= model.next_rebuild):
        _rebuild(rules, mode, model, work)
    measure(model.overall, x, work.overall)
    work.overall.squared += MOVED_CONSTANT * work.overall.moved
    work.distance = math.sqrt(work.overall.squared)
