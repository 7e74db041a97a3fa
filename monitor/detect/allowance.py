"""Rebuild the adaptive method's inverses, with an allowance for what a slow sensor has not shown yet.

A sensor with lag-1 correlation φ has given about m = n (1-φ) / (1+φ) independent readings in n records. Until m is
large its range is a guess, so its variance is widened by the factor 1 + (K/m)². A sensor that wanders never gets
there: it stays wide in the level and the drift, and the change view watches it.
"""

from monitor.detect.layouts import AdaptiveModel, Rules, Work
from monitor.detect.warmup import own_variance
from monitor.model.compiled import kernel
from monitor.model.moments import Moments, divisor, effective_count, rebuild, variance

LEVEL_READINGS = 40.0
DRIFT_READINGS = 150.0
"""K: the independent readings at which the allowance equals the variance."""
DRIFT_WEIGHT = 0.11
"""Of the latest record in the smoothed level."""


@kernel
def _rebuild(rules: Rules, model: AdaptiveModel, view: Moments, work: Work) -> None:
    """Invert a view, widened by `work.extra`, and to the resolution of its sensors at least."""
    for i in range(model.size):
        floor = rules.least_variance[i] - variance(view, i)
        work.extra[i] = max(work.extra[i], floor) * model.base.member[i]
    rebuild(view, work.extra, work.level.root)


@kernel
def _independent_readings(model: AdaptiveModel, feature: int) -> float:
    persistence = model.persistence[feature]
    return float(max(effective_count(model.base.level) * (1 - persistence) / (1 + persistence), 1.0))


@kernel
def rebuild_views(rules: Rules, model: AdaptiveModel, work: Work) -> None:
    base, level, size = model.base, model.base.level, model.size
    base.next_rebuild = model.learned + 1 + model.learned // 16
    # Few records for many features give correlations that are not there.
    shrinkage = (size / (effective_count(level) + 1)) ** 2

    for i in range(size):
        spread = variance(level, i)
        known = spread > 0 and model.steps[i] > 2
        model.persistence[i] = max(1 - model.step_variance[i] / (2 * spread), 0.0) if known else 0.0
        # Past the warm-up the level is left as it is, because `distance` comes from it.
        work.extra[i] = 0.0 if base.ready else shrinkage * max(spread, own_variance(base, i))
    _rebuild(rules, model, level, work)

    for i in range(size):
        thin = (LEVEL_READINGS / _independent_readings(model, i)) ** 2
        model.allowance[i] = thin * variance(level, i) * divisor(level)
        work.extra[i] = shrinkage * variance(model.change, i)
    _rebuild(rules, model, model.change, work)

    for i in range(size):
        # Smoothing leaves this much of white noise. Less is an accident of a short history.
        learned, white = variance(model.drift, i), variance(level, i) * DRIFT_WEIGHT / (2 - DRIFT_WEIGHT)
        thin = (DRIFT_READINGS / _independent_readings(model, i)) ** 2
        work.extra[i] = max(learned, white / 2) * (1 + shrinkage + thin) - learned
    _rebuild(rules, model, model.drift, work)
