"""The default method: Mahalanobis distance on several views of a record. docs/detector.md has the reasons.

    level    x                            a value or a relation that is plainly wrong
    change   x - μ - φ (x₋₁ - μ)          a jump on a slow sensor
    drift    x, smoothed                  a small lasting shift, or wear
    energy   the change's d², smoothed    rising noise

The score is the largest of the four, each over its own limit. Only a record well below 1 is learned.
"""

import math

from monitor.detect.allowance import rebuild_views
from monitor.detect.layouts import AdaptiveModel, Limit, Rules, Work
from monitor.detect.smoothing import DRIFT_STRIDE, DRIFT_WEIGHT
from monitor.detect.tails import calibrate, follow, height
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import LANES, Vector, larger, load, smaller, store, where
from monitor.model.blame import MOVED_CONSTANT, blame, to_shares
from monitor.model.limits import contrast, f_quantile, typical
from monitor.model.matrix import copy, dot, multiply
from monitor.model.moments import Deviation, Moments, effective_count, learn, measure

HIGHEST_DRIFT = 30.0
"""The smoothed level is held within this score, so that it comes back soon after a gross fault."""
SPIKE_SCORE = 4.0
"""A change this large, out of the blue, is a spike."""
ENERGY_WEIGHT = 0.075
ENERGY_SIGMAS = 6.0
"""The energy's limit, in standard deviations of that of Gaussian records."""
ENERGY_SHARE = 0.35
"""One record counts in the energy for no more than this share of the way from typical to the limit."""


@inlined
def _count(view: Moments, seen: Deviation) -> float:
    """Return the records behind a view. Shrinkage steadies a young one as if it had a few more."""
    return max(effective_count(view), 2 * seen.rank + 20)


@inlined
def _relative(limits: Vector, limit: Limit, view: Moments, seen: Deviation) -> float:
    """Return d² as a multiple of its typical value. Limits change slowly, so they follow each rebuild."""
    if limit.rank != seen.rank:
        calibrate(limit, limits, seen.rank, _count(view, seen))
    return seen.squared * limit.unit


@kernel
def _hold_back(limits: Vector, model: AdaptiveModel, work: Work) -> None:
    """Pull a record in to the limit. A warm-up learns every record, and a wild one would blind it."""
    level, seen = model.base.level, work.level
    tails = 1 + max(model.level_limit.raised, model.change_limit.raised)
    count = _count(level, seen)
    limit = f_quantile(limits, seen.rank, count) * typical(seen.rank, count) * tails
    work.held_back = seen.squared > limit
    if work.held_back:
        scale = math.sqrt(limit / seen.squared)
        for j in range(0, model.width, LANES):
            mean = load(level.mean, j)
            store(work.usable, j, mean + scale * (load(work.usable, j) - mean))
        measure(level, work.usable, seen)


@inlined
def _score_level(limits: Vector, model: AdaptiveModel, work: Work, others: float) -> float:
    """With the allowance A, d² shrinks to that along the same direction p = S⁻¹e: d² · eᵀp / (eᵀp + pᵀAp)."""
    seen, limit = work.level, model.level_limit
    if limit.rank != seen.rank:
        calibrate(limit, limits, seen.rank, effective_count(model.base.level))
    moved = MOVED_CONSTANT * seen.moved
    score = contrast((seen.squared + moved) * limit.unit, height(limit))
    if score <= min(others, 1.0):
        # The allowance could only lower a score that counts for nothing as it is.
        return score
    multiply(model.allowance, seen.pull, work.derived, model.size, model.width)
    doubt = max(dot(work.derived, seen.pull, model.width), 0.0)
    squared = seen.squared * (seen.leverage / (seen.leverage + doubt + 1e-300))
    return contrast((squared + moved) * limit.unit, height(limit))


@inlined
def _measure_change(model: AdaptiveModel, work: Work) -> None:
    for j in range(0, model.width, LANES):
        mean = load(model.base.level.mean, j)
        carried = load(model.persistence, j) * (load(model.previous, j) - mean)
        store(work.derived, j, load(work.usable, j) - mean - carried)
    measure(model.change, work.derived, work.change)


@inlined
def _smooth_energy(model: AdaptiveModel, work: Work, value: float, limit: float) -> None:
    """Take in the change's d². It and its limit are multiples of the typical value."""
    seen = work.change
    counted = min(value, 1 + ENERGY_SHARE * (limit - 1))
    model.excess_energy += ENERGY_WEIGHT * (counted - 1 - model.excess_energy)
    scale = counted * seen.rank / max(seen.leverage, 1e-300)
    for j in range(0, model.width, LANES):
        part, energy = load(seen.error, j) * load(seen.pull, j) * scale, load(model.feature_energy, j)
        store(model.feature_energy, j, energy + ENERGY_WEIGHT * (part - energy))


@inlined
def _score_energy(model: AdaptiveModel) -> float:
    limit = model.energy_limit
    if limit.rank != max(model.change.rank, 1.0):
        limit.rank = max(model.change.rank, 1.0)
        limit.gaussian = 1 + ENERGY_SIGMAS * math.sqrt(2 * ENERGY_WEIGHT / (2 - ENERGY_WEIGHT) / limit.rank)
    return contrast(1 + model.excess_energy, height(limit))


@inlined
def _score_drift(limits: Vector, model: AdaptiveModel, work: Work, weight: float) -> float:
    level, seen = model.base.level, work.drift
    for j in range(0, model.width, LANES):
        # A gap moves as the level expects, which keeps the correlations. It is not scored or learned.
        smoothed, value = load(model.smoothed, j), load(work.usable, j)
        smoothed += weight * (load(level.mean, j) + load(work.level.error, j) - smoothed)
        store(model.smoothed, j, smoothed)
        store(work.derived, j, where(value == value, smoothed, math.nan))
    measure(model.drift, work.derived, seen)
    value = _relative(limits, model.drift_limit, model.drift, seen)
    score = contrast(value, height(model.drift_limit))
    if score > HIGHEST_DRIFT:
        scale = math.sqrt(HIGHEST_DRIFT / score)
        for j in range(0, model.width, LANES):
            store(model.smoothed, j, load(model.drift.mean, j) + scale * load(seen.error, j))
    return score


@inlined
def judge(rules: Rules, limits: Vector, model: AdaptiveModel, work: Work, warming: bool) -> float:
    """Score `work.usable` in every view, and return the highest score."""
    base = model.base
    if model.learned >= base.next_rebuild or max(base.level.wear, model.change.wear, model.drift.wear) >= 1:
        rebuild_views(rules, model, work)
    measure(base.level, work.usable, work.level)
    work.distance = math.sqrt(work.level.squared + MOVED_CONSTANT * work.level.moved)
    if warming:
        _hold_back(limits, model, work)

    _measure_change(model, work)
    value = _relative(limits, model.change_limit, model.change, work.change)
    limit = height(model.change_limit)
    work.change_score = contrast(value, limit)
    # A spike stays out of the smoothers. If it lasts, its second record gets in.
    spike = work.change_score > SPIKE_SCORE and not model.jolted
    if not spike:
        _smooth_energy(model, work, value, limit)
    work.energy_score = _score_energy(model)
    # A constant that moved has no scale in the drift either, so its trail there would never be reined in.
    left_out = spike or (work.level.moved and not warming)
    work.drift_score = _score_drift(limits, model, work, 0.0 if left_out else DRIFT_WEIGHT)
    others = max(work.change_score, work.drift_score, work.energy_score)
    work.level_score = _score_level(limits, model, work, others)
    return max(work.level_score, others)


@inlined
def _learn_steps(model: AdaptiveModel, work: Work) -> None:
    """Keep each feature's mean squared step, which is 2 (1-φ) times its variance."""
    for j in range(0, model.width, LANES):
        step, known = load(work.usable, j) - load(model.previous, j), load(model.step_variance, j)
        steps = smaller(load(model.steps, j) + (step == step), model.base.level.weight)
        store(model.steps, j, steps)
        store(
            model.step_variance,
            j,
            where(step == step, known + (step * step - known) / larger(steps, 1.0), known),
        )


@inlined
def absorb(rules: Rules, model: AdaptiveModel, work: Work, learned: bool, calm: bool) -> None:
    """Move on from the record last judged. The limits follow it if the key is `calm`."""
    calm = calm and model.learned > 3 * model.size + 20
    follow(model.level_limit, work.level_score, rules.false_alarm_rate, calm)
    follow(model.change_limit, work.change_score, rules.false_alarm_rate, calm)
    follow(model.drift_limit, work.drift_score, rules.false_alarm_rate, calm)
    follow(model.energy_limit, work.energy_score, rules.false_alarm_rate, calm)
    if learned:
        model.learned += 1
        learn(model.base.level, work.level, rules.growth)
        learn(model.change, work.change, rules.growth)
        if model.learned % DRIFT_STRIDE == 0:
            learn(model.drift, work.drift, rules.growth**DRIFT_STRIDE)
        if not model.jolted:
            _learn_steps(model, work)
    jolted = work.change_score > 1
    # The record after a spike is compared with the one before it, or it would be an outlier too.
    if model.jolted or not (jolted and work.level_score > 1):
        copy(work.usable, model.previous, model.width)
    model.jolted = jolted


@kernel
def blame_views(model: AdaptiveModel, work: Work, share: Vector) -> None:
    """Replace the level's blame, where another view found the outlier."""
    highest = max(work.change_score, work.drift_score, work.energy_score)
    if highest <= work.level_score:
        return
    if highest == work.drift_score:
        blame(model.drift, work.drift, work.derived, share)
        return
    blame(model.change, work.change, work.derived, share)
    for i in range(model.size):
        if work.usable[i] == work.usable[i] and model.previous[i] == model.previous[i]:
            work.excess[i] = work.derived[i]
    if highest == work.energy_score:
        # One record of a noisy sensor may look fine. Each feature's part in d² is 1 on average.
        for i in range(model.size):
            share[i] = max(model.feature_energy[i] - 1, 0.0)
        to_shares(share, model.size)
