"""Which sensors a record's charts point to, what they should have read, and whether that matters.

An error in one sensor shows in the residuals of all that it predicts. That echo is ρ times its own residual,
with ρ their partial correlation, and is taken off before any other sensor is blamed.
"""

import math

from monitor.detect.charts import CHARTS, deflection, expand
from monitor.detect.layouts import AdaptiveModel, Key, Mode, Rules, Work
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import LANES, larger, load, smaller, store, where
from monitor.model import tuning
from monitor.model.blame import to_shares
from monitor.model.regime import Regime
from monitor.model.tuning import LEVEL, NOISE, SHORT, STEP, TREND

_ALIKE = 0.9
"""A sensor whose residual is this near the largest could as well be the faulty one."""
_PLAINLY_OFF = 2.5
_ROUNDING = 1.4
_LEAD = 1.3
"""By how much another sensor must lead, to take over an incident's blame."""


@inlined
def _is_of_steps(c: int) -> bool:
    return STEP <= c <= TREND


@inlined
def _echo(regime: Regime, c: int, source: int, sensor: int) -> float:
    product = regime.diagonal[source] * regime.diagonal[sensor]
    if _is_of_steps(c) or not product > 0:
        return 0.0
    return float(regime.inverse[source * regime.width + sensor] / math.sqrt(product))


@inlined
def _in_units(regime: Regime, c: int, sensor: int, deviations: float) -> float:
    if _is_of_steps(c):
        return float(deviations / regime.step_unit[sensor] * (tuning.CHARTS[c].span if c == TREND else 1.0))
    return float(deviations / math.sqrt(regime.diagonal[sensor] * regime.count[sensor] + 1e-300))


@kernel
def _is_harmless(rules: Rules, model: AdaptiveModel, work: Work, c: int, i: int, deviations: float) -> bool:
    deviation = _in_units(model.mixture.regimes[model.mixture.current], c, i, deviations)
    tolerance = rules.tolerance[i] + rules.relative_tolerance[i] * abs(work.reading[i] - deviation)
    is_small = abs(deviation) < max(tolerance, _ROUNDING * model.resolution[i])
    return bool(is_small or (c != NOISE and deviation * rules.direction[i] < 0))


@kernel
def leave_out_harmless(rules: Rules, model: AdaptiveModel, work: Work) -> bool:
    """Treat a sensor that is plainly off in a way that does not matter as missing, so that it has no echo."""
    regime, leader, largest = model.mixture.regimes[model.mixture.current], 0, 0.0
    for i in range(model.size):
        residual = work.space.seen.pull[i] / math.sqrt(regime.diagonal[i]) if regime.diagonal[i] > 0 else 0.0
        if abs(residual) > abs(largest):
            leader, largest = i, residual
    if abs(largest) < _PLAINLY_OFF or not _is_harmless(rules, model, work, LEVEL, leader, largest):
        return False
    work.usable[leader] = math.nan
    return True


@kernel
def _read_chart(rules: Rules, model: AdaptiveModel, work: Work, c: int) -> int:
    """Set `work.pattern` to a chart in standard deviations, and `work.matters`. Return the leading sensor."""
    regime, chart, largest = model.mixture.regimes[model.mixture.current], model.charts[c], 0.0
    for i in range(model.size):
        work.pattern[i] = expand(chart.value[i], c) if deflection(chart, c, i) > 0 else 0.0
        work.matters[i], largest = 1.0, max(largest, abs(work.pattern[i]))
    for i in range(model.size):
        may_be_harmless = rules.is_selective > 0 or model.resolution[i] > 0
        if may_be_harmless and _is_harmless(rules, model, work, c, i, work.pattern[i]):
            work.matters[i] = 0.0
            for other in range(model.size if abs(work.pattern[i]) >= _ALIKE * largest else 0):
                own = work.pattern[other] - _echo(regime, c, i, other) * work.pattern[i]
                if abs(own) < abs(work.pattern[other]) / 2:
                    work.matters[other] = 0.0
    leader, most = 0, -1.0
    for i in range(model.size):
        # Among sensors that follow each other closely, the one that jumped is the faulty one.
        jump = model.charts[STEP].value[i] if c == LEVEL else 0.0
        size = work.matters[i] * (math.hypot(work.pattern[i], jump) if work.pattern[i] else 0.0)
        size *= 1.0 if c == LEVEL else min(deflection(chart, c, i), 1.0)
        if size > most:
            leader, most = i, size
    return leader


@kernel
def apply_tolerances(rules: Rules, model: AdaptiveModel, work: Work) -> None:
    """Lower each chart's height to that of the sensors whose deviations matter."""
    for c in range(CHARTS):
        if work.signals[c].height > tuning.CLOSE * min(rules.sensitivity**-0.5, 1.0):
            _read_chart(rules, model, work, c)
            height = 0.0
            for i in range(model.size):
                height = max(height, work.matters[i] * deflection(model.charts[c], c, i))
            work.signals[c].height = height


@inlined
def _highest_chart(work: Work, first: int) -> int:
    best = first
    for c in range(first, CHARTS):
        if work.signals[c].height > work.signals[best].height:
            best = c
    return best


@inlined
def set_expected(mode: Mode, model: AdaptiveModel, work: Work) -> None:
    """Give each sensor its likeliest value given the others, within the range that it has had."""
    regime, seen = model.mixture.regimes[model.mixture.current], work.space.seen
    for j in range(0, model.width, LANES):
        diagonal = load(regime.diagonal, j)
        error = (load(seen.error, j) - load(seen.pull, j) / diagonal) / load(regime.root_count, j)
        expected, lowest, top = load(regime.mean, j) + error, load(mode.lowest, j), load(mode.highest, j)
        expected = where(lowest < top, smaller(larger(expected, lowest), top), expected)
        store(work.explanation.expected, j, where(diagonal > 0, expected, math.nan))


@kernel
def explain(rules: Rules, key: Key, mode: Mode, model: AdaptiveModel, work: Work) -> None:
    """Set the expected values and the shares, and the top sensor with its sign."""
    regime, incident, share = (
        model.mixture.regimes[model.mixture.current],
        key.incident,
        work.explanation.share,
    )
    residual, limit = model.charts[LEVEL].value, rules.sensitivity**-0.5
    set_expected(mode, model, work)
    work.top, work.sign = incident.top, incident.sign
    if incident.severity:
        c = _highest_chart(work, SHORT)
        if work.signals[c].height > limit:
            leader = _read_chart(rules, model, work, c)
            if abs(work.pattern[leader]) > _LEAD * abs(work.pattern[work.top]):
                work.top = leader
            work.sign = math.copysign(1.0, work.pattern[work.top])

    c = LEVEL
    if work.signals[LEVEL].height <= limit and (incident.severity or work.score > 1):
        c = _highest_chart(work, LEVEL)
    leader = _read_chart(rules, model, work, c)
    if not incident.severity:
        work.top, work.sign = leader, math.copysign(1.0, work.pattern[leader])
    elif abs(work.pattern[work.top]) * work.matters[work.top] >= _ALIKE * abs(work.pattern[leader]):
        leader = work.top

    lead, work.blame_size = work.pattern[leader], 0.0
    for i in range(model.size):
        own = abs(work.pattern[i])
        if i != leader:
            if own < _ALIKE * abs(lead):
                own = min(own, abs(work.pattern[i] - _echo(regime, c, leader, i) * lead))
            # Up to half of its limit is noise.
            scale = model.charts[c].scale[i]
            own = min(own - expand(0.5 / scale, c), _ALIKE * abs(lead)) if scale else 0.0
        share[i] = max(own, 0.0) * work.matters[i]
        if _is_of_steps(c) and c != NOISE and share[i] and work.scored[i]:
            work.explanation.expected[i] = work.usable[i] - _in_units(regime, c, i, work.pattern[i])
    if c == LEVEL and deflection(model.charts[STEP], STEP, leader) > max(
        deflection(model.charts[LEVEL], LEVEL, leader), 1.0
    ):
        # For a slow sensor, the reading before is the better guess.
        work.explanation.expected[leader] = work.usable[leader] - work.step[leader]
    if not share[leader]:
        share[leader] = 1.0
    to_shares(share, model.size)
    for i in range(model.size):
        along = residual[i] if work.pattern[i] > 0 else -residual[i]
        work.shows[i], work.blame_size = along > _PLAINLY_OFF, work.blame_size + share[i] * along
    work.top_residual = residual[work.top]
