"""Rebuild the adaptive method's inverses, with an allowance for what slow sensors have not shown yet.

Take a direction in which a view's variance is g times that of the change from one record to the next. It has
had about n/g independent readings, and until those are many its range is a guess. So its variance is widened
by the factor 1 + (K g/n)². For all directions at once, the covariance C gains (K/n)² G C Gᵀ, with G = C ·
change⁻¹.

What wanders stays wide for good, and the change view watches it. A steady relation between slow sensors is a
direction with a small g, so it stays sharp.
"""

from monitor.detect.layouts import AdaptiveModel, Rules, Work
from monitor.detect.sensors import least_variance
from monitor.detect.smoothing import WHITE_DRIFT
from monitor.detect.warmup import own_variance
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import Matrix, at
from monitor.model.matrix import dot, mirror, multiply
from monitor.model.moments import Moments, divisor, effective_count, rebuild, rescale, variance

LEVEL_READINGS = 70.0
DRIFT_READINGS = 4000.0
"""K. Smoothing shrinks g, so the drift needs a larger one."""
LATECOMER_READINGS = 200.0
SMALLEST_CHANGE = 1e-8
"""As a share of the level's variance. It bounds g, so that the allowance cannot overflow."""


@kernel
def _rebuild(rules: Rules, model: AdaptiveModel, view: Moments, scatter: Matrix, work: Work) -> None:
    """Invert a view, widened by `work.extra`, and to the resolution of its sensors at least."""
    for i in range(model.size):
        floor = least_variance(rules, model.base, i) - variance(view, i)
        work.extra[i] = max(work.extra[i], floor) * model.base.member[i]
    rebuild(view, scatter, work.extra, work.level.root)


@kernel
def _allow(model: AdaptiveModel, view: Moments, doubt: float, own: float, target: Matrix, work: Work) -> None:
    """Set target = own · S + doubt² · G S Gᵀ, from the view's scatter S."""
    size, width, slowness = view.size, view.width, work.change.root
    mirror(view.scatter, size, width)
    for i in range(size):
        multiply(model.change.inverse, at(view.scatter, i * width), at(slowness, i * width), size, width)
    gain = (doubt * divisor(model.change) / max(divisor(view), 1.0)) ** 2
    for i in range(size):
        multiply(view.scatter, at(slowness, i * width), work.derived, size, width)
        for k in range(i + 1):
            allowance = gain * dot(work.derived, at(slowness, k * width), width)
            target[i * width + k] = target[k * width + i] = own * view.scatter[i * width + k] + allowance


@kernel
def _update_persistence(model: AdaptiveModel, feature: int) -> None:
    spread, steps = variance(model.base.level, feature), model.step_variance[feature]
    model.persistence[feature] = (
        max(1 - steps / (2 * spread), 0.0) if spread and model.steps[feature] > 2 else 0
    )


@kernel
def _latecomers_doubt(model: AdaptiveModel, feature: int, count: float) -> float:
    """Return the variance that a feature lacks for being younger than the model."""
    spread, steps = variance(model.base.level, feature), model.step_variance[feature]
    if model.joined[feature] <= 0 or not steps:
        return 0.0
    youth = max(1 / (model.learned - model.joined[feature]) - 1 / count, 0.0)
    return float(spread * (LATECOMER_READINGS * youth * min(spread / steps, 1 / SMALLEST_CHANGE)) ** 2)


@inlined
def is_green(model: AdaptiveModel) -> bool:
    """Return whether there are too few records for a covariance. However short a warm-up, it learns on."""
    return model.learned < 2 * model.size + 20


@kernel
def rebuild_views(rules: Rules, model: AdaptiveModel, work: Work) -> None:
    base, level, change, drift = model.base, model.base.level, model.change, model.drift
    size, count = model.size, max(effective_count(level), 1.0)
    base.next_rebuild = model.learned + 1 + model.learned // 8
    model.level_limit.rank = model.change_limit.rank = model.drift_limit.rank = 0.0
    rescale(level)
    rescale(change)
    rescale(drift)
    # Few records for many features give correlations that are not there.
    shrinkage = (size / (count + 1)) ** 2
    is_grown = base.ready and not is_green(model)

    for i in range(size):
        _update_persistence(model, i)
        # Past the warm-up the level is left as it is, because `distance` comes from it.
        work.extra[i] = 0.0 if is_grown else shrinkage * max(variance(level, i), own_variance(base, i))
    _rebuild(rules, model, level, level.scatter, work)
    for i in range(size):
        work.extra[i] = max(shrinkage * variance(change, i), SMALLEST_CHANGE * variance(level, i))
    _rebuild(rules, model, change, change.scatter, work)

    widened = work.drift.root
    _allow(model, level, LEVEL_READINGS / count, 0.0, model.allowance, work)
    _allow(model, drift, DRIFT_READINGS / count, 1.0, widened, work)
    for i in range(size):
        # Less than this is an accident of a short history.
        least, late = variance(level, i) * WHITE_DRIFT / 2, _latecomers_doubt(model, i, count)
        work.extra[i] = max(least - variance(drift, i), shrinkage * variance(drift, i)) + late
        model.allowance[i * model.width + i] += late * divisor(level)
    _rebuild(rules, model, drift, widened, work)
