"""Control charts for each sensor, each with a limit from the key's own history.

Two inputs feed them, both in standard deviations. The residual is a sensor's error given all the others
(Hawkins' regression adjustment). The step is its change since the record before.

    level, step              the two as they are         a sudden fault
    noise, trend             EWMAs of |step| and step    rising noise; a slow sensor that runs away
    short ... longest        EWMAs of the residual       a lasting shift, however small, and wear
"""

import math

from monitor.detect.layouts import AdaptiveModel, Chart, Key, Rules, Work
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import (
    LANES,
    Lanes,
    highest,
    larger,
    load,
    magnitude,
    root,
    smaller,
    spread,
    store,
    where,
)
from monitor.model import tuning
from monitor.model.matrix import fill
from monitor.model.tuning import LEVEL, LONGEST, MEDIUM, NOISE, SHORT, STEP, TREND

CHARTS = len(tuning.CHARTS)
_LARGEST_INPUT, _LARGEST_NOISE = 100.0, 10.0


@inlined
def _compress(value: Lanes, knee: float) -> Lanes:
    """Return v (1 + |v|/knee)^-¾, so that a run of moderate errors outweighs a few large ones."""
    value = smaller(larger(value, -_LARGEST_INPUT), _LARGEST_INPUT)
    half = root(1 + magnitude(value) * (1 / knee))
    return value / (half * root(half))


@inlined
def expand(value: float, c: int) -> float:
    """Undo a chart's compression, to within an eighth."""
    bend = abs(value) / tuning.CHARTS[c].knee
    return value * (1 + 0.75 * bend + bend**3)


@inlined
def deflection(chart: Chart, c: int, sensor: int) -> float:
    """Return a sensor's value over its limit. Less noise than usual is no fault."""
    value = chart.value[sensor]
    return float((value if c == NOISE else abs(value)) * chart.scale[sensor])


@inlined
def _least_variance(c: int) -> float:
    return tuning.LEAST_INPUT / tuning.CHARTS[c].span + tuning.LEAST_OUTPUT


@inlined
def take_sudden(model: AdaptiveModel, work: Work) -> None:
    """Chart the record last measured as it is, and work out the inputs of the smoothed charts."""
    regime, signals = model.mixture.regimes[model.mixture.current], work.signals
    level, step, largest = spread(0.0), spread(0.0), spread(0.0)
    for j in range(0, model.width, LANES):
        value, diagonal = load(work.usable, j), load(regime.diagonal, j)
        scored = (value == value) * (diagonal > 0)
        residual = where(scored, load(work.space.seen.pull, j) / root(diagonal), 0.0)
        moved = value - load(model.previous, j)
        # A switch from one known regime to another is no jump.
        rest = moved - (load(regime.mean, j) - load(model.previous_mean, j))
        is_large = magnitude(moved) * load(regime.step_unit, j) > tuning.CHARTS[STEP].limit
        moved = where(is_large * (magnitude(rest) < magnitude(moved)), rest, moved)
        is_step = scored * (moved == moved) * (load(model.history, j) > 0)
        jump = where(is_step, moved * load(regime.step_unit, j), 0.0)
        store(work.scored, j, scored)
        store(work.step, j, where(is_step, moved, math.nan))
        store(model.charts[LEVEL].value, j, residual)
        store(model.charts[STEP].value, j, jump)
        largest = larger(largest, magnitude(residual))
        level = larger(level, magnitude(residual) * load(model.charts[LEVEL].scale, j))
        step = larger(step, magnitude(jump) * load(model.charts[STEP].scale, j))

        noise = smaller(magnitude(jump), _LARGEST_NOISE) - load(model.mean_step, j)
        store(signals[NOISE].input, j, where(is_step, noise, 0.0))
        store(signals[TREND].input, j, _compress(jump, tuning.CHARTS[TREND].knee))
        store(signals[SHORT].input, j, _compress(residual, tuning.CHARTS[SHORT].knee))
        lasting = _compress(residual, tuning.CHARTS[MEDIUM].knee)
        for c in range(MEDIUM, CHARTS):
            store(signals[c].input, j, lasting)
    signals[LEVEL].height, signals[STEP].height = highest(level), highest(step)
    work.largest_residual = highest(largest)


@inlined
def smooth(model: AdaptiveModel, work: Work, holds: bool) -> float:
    """Move the smoothed charts on, and return the highest. If it `holds`, those near their limits stay."""
    top = 0.0
    for c in range(NOISE, CHARTS):
        chart, height = model.charts[c], spread(0.0)
        weight = 0.0 if work.is_spike else 1 / tuning.CHARTS[c].span
        for j in range(0, model.width, LANES):
            value, scale, moves = load(chart.value, j), load(chart.scale, j), load(work.scored, j)
            if holds and c >= SHORT:
                moves *= magnitude(value) * scale <= tuning.CLOSE
            value += weight * moves * (load(work.signals[c].input, j) - value)
            store(chart.value, j, value)
            height = larger(height, (value if c == NOISE else magnitude(value)) * scale)
        work.signals[c].height = highest(height)
        top = max(top, work.signals[c].height)
    return top


@kernel
def clear(model: AdaptiveModel) -> None:
    for c in range(NOISE, CHARTS):
        fill(model.charts[c].value, model.width, 0.0)


@kernel
def notice_repairs(key: Key, model: AdaptiveModel, work: Work) -> None:
    """Clear a sensor's averages once a CUSUM finds its shift gone. They would take long to decay."""
    for i in range(model.size):
        shift = long_run_variance = 0.0
        for c in range(MEDIUM, CHARTS):
            chart, span = model.charts[c], tuning.CHARTS[c].span
            if deflection(chart, c, i) > tuning.CLOSE and abs(chart.value[i]) > abs(shift):
                shift = chart.value[i]
            long_run_variance = max(long_run_variance, 2 * (span * chart.mean_square[i] + tuning.LEAST_INPUT))
        if work.scored[i]:
            gain = (shift / 2 - work.signals[MEDIUM].input[i]) * shift / long_run_variance
            model.repair[i] = max(model.repair[i] + gain, 0.0) if shift else 0.0
        if model.repair[i] > tuning.REPAIR_EVIDENCE or key.fault[i]:
            model.repair[i] = 0.0
            for c in range(NOISE if key.fault[i] else TREND, CHARTS):
                value = model.charts[c].value
                size, value[i] = abs(value[i]), 0.0
                # Its echo in the other sensors goes with it.
                for other in range(model.size):
                    value[other] *= key.incident.named[other] > 0 or abs(value[other]) >= size


@kernel
def _follow_excursion(chart: Chart, c: int, height: float) -> None:
    """Raise the limit when an excursion ends. The raise is lost if the model is rolled back."""
    if not chart.excursion:
        leader = 0
        for i in range(chart.size):
            if deflection(chart, c, i) > deflection(chart, c, leader):
                leader = i
        chart.excursion = leader + 1
    elif height < (1.0 if c <= STEP else tuning.CLOSE):
        for i in range(chart.size):
            factor = 1 + tuning.RAISE * tuning.SHARED_RAISE
            factor *= 1 + tuning.RAISE * (i == chart.excursion - 1)
            chart.raised[i] = (1 + chart.raised[i]) * factor - 1
            chart.scale[i] /= factor
        chart.excursion = 0


@inlined
def calibrate(model: AdaptiveModel, work: Work, in_incident: bool) -> None:
    """Add the charts' values to their history."""
    for c in range(CHARTS):
        chart, height = model.charts[c], work.signals[c].height
        if chart.excursion or (height > 1 and not (in_incident and c <= STEP)):
            _follow_excursion(chart, c, height)
    for j in range(0, model.width, LANES):
        history = load(model.history, j) + load(work.scored, j)
        share = load(work.scored, j) / larger(history, 1.0)
        store(model.history, j, history)
        store(model.mean_step, j, load(model.mean_step, j) + share * load(work.signals[NOISE].input, j))
        for c in range(CHARTS):
            value, known = load(model.charts[c].value, j), load(model.charts[c].mean_square, j)
            square = value * value
            clip = tuning.SUDDEN_CLIP if c <= STEP else tuning.SMOOTHED_CLIP
            square = smaller(square, clip * (known + _least_variance(c) + 3 * share))
            store(model.charts[c].mean_square, j, known + share * (square - known))


@kernel
def set_limits(rules: Rules, model: AdaptiveModel, fading: float, records: int) -> None:
    """Let raised limits ease back, and work out each chart's scale.

    A sudden limit eases with each record, so that it settles where `false_alarm_rate` of them start an
    excursion. The others ease as the model forgets.
    """
    raised_by = math.log1p(tuning.RAISE * tuning.SHARED_RAISE) + math.log1p(tuning.RAISE) / model.size
    easing = math.exp(-raised_by * rules.false_alarm_rate * records)
    for c in range(CHARTS):
        chart, limit = model.charts[c], tuning.CHARTS[c].limit * (rules.sudden_limit if c <= STEP else 1.0)
        for i in range(model.size):
            if chart.raised[i]:
                raised = (1 + chart.raised[i]) * easing if c <= STEP else (1 + chart.raised[i]) ** fading
                chart.raised[i] = max(raised - 1, 0.0)
            doubt = tuning.DOUBT * tuning.CHARTS[c].span / max(model.history[i], 1.0)
            deviation = math.sqrt(math.hypot(chart.mean_square[i], _least_variance(c)) * (1 + doubt * doubt))
            is_known = model.history[i] >= tuning.DOUBT
            if c == LEVEL and not is_known:
                # A residual is standardised already, so a gross one shows even with no history.
                is_known, deviation = True, 3.0
            chart.scale[i] = is_known / (limit * deviation * (1 + chart.raised[i]))


@inlined
def lasting_shift(model: AdaptiveModel, sensor: int, sign: float) -> float:
    shift = 0.0
    for c in range(MEDIUM, LONGEST + 1):
        shift = max(shift, sign * model.charts[c].value[sensor])
    return shift
