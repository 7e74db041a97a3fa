"""The default method: Mahalanobis distance within a machine's regimes, watched by control charts.

A record is measured in the likeliest regime, its residuals move the charts, and the score is the square of
the highest chart. Then it is learned. While an incident is open, a copy of the model from its start does the
scoring, and learns nothing. docs/detector.md has the reasons, and tests/detect/twin.py a slow twin.
"""

import math

from monitor.detect import charts
from monitor.detect.attribution import apply_tolerances, leave_out_harmless
from monitor.detect.incidents import RECORDS_A_DAY, RECORDS_TO_PAGE
from monitor.detect.layouts import PAGE, QUIET, UNEASY, WARN, AdaptiveModel, Key, Mode, Rules, Work
from monitor.detect.sensors import FIRST_STEPS
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import LANES, load, smaller, spread, store, total, where
from monitor.model import moments, tuning
from monitor.model import regime as regimes
from monitor.model.matrix import clear_feature, copy, scale
from monitor.model.mixture import choose, refit_all, remove, review, search, start_regime, total_weight
from monitor.model.tuning import LEVEL, LONG, LONGEST, MEDIUM, NOISE, SHORT, STEP, TREND

WILD_RUN = 3
_SHOWN_SHARE = 0.4
"""A regime shows a fault if this share of its records do."""
_LONGEST_REVIEW_GAP = 20_000


@inlined
def is_review_due(model: AdaptiveModel) -> bool:
    """A review forgets a little, so fast records must not bring it on any sooner in time."""
    due = model.records >= max(model.next_review, tuning.FIRST_REVIEW) and model.days >= model.next_review_day
    return due and not model.wild_run and model.settling_days <= 0


@inlined
def may_add_regime(model: AdaptiveModel) -> bool:
    """One record adds one at most."""
    is_jumping = model.wild_run == WILD_RUN - 1
    return not model.mixture.count or is_jumping or model.settling_days > 0 or is_review_due(model)


@inlined
def _remember(model: AdaptiveModel, work: Work) -> None:
    copy(work.usable, model.previous, model.width)
    copy(model.mixture.regimes[model.mixture.current].mean, model.previous_mean, model.width)


@kernel
def _load_scales(rules: Rules, mode: Mode, model: AdaptiveModel, work: Work) -> None:
    scales = work.space.scales
    for i in range(mode.size):
        step = mode.typical_step[i] if mode.changes[i] >= FIRST_STEPS else 0.0
        scales.step[i] = max(step, rules.resolution[i]) ** 2
        scales.member[i] = model.base.member[i]
        # A reading that mostly repeats, and is many steps from 0, is rounded. A flag or a count is not.
        is_rounded = 2 * mode.changes[i] < mode.readings[i] and abs(model.base.overall.mean[i]) > 8 * step
        model.resolution[i] = rules.resolution[i] or step * is_rounded
        scales.least_variance[i] = model.resolution[i] ** 2 / 4


@kernel
def refit(rules: Rules, mode: Mode, model: AdaptiveModel, work: Work, reviews: bool) -> None:
    """Forget a little, review the regimes if asked, and work out inverses and limits afresh."""
    mixture = model.mixture
    if rules.half_life:
        fading = 0.5 ** (model.unfaded_records / rules.half_life)
    else:
        fading = 0.5 ** min(max(model.unfaded_days, 0.0) / tuning.HALF_LIFE_DAYS, 1.0)
        # However slowly records come, enough are kept for a covariance.
        fading = fading if total_weight(mixture) > 20 * model.size else 1.0
    for k in range(mixture.count - 1, -1, -1):
        regimes.fade(mixture.regimes[k], fading)
        if mixture.regimes[k].weight < 0.1 and mixture.count > 1:
            remove(mixture, k)
    moments.fade(model.base.overall, fading)
    scale(model.history, model.width, fading)

    _load_scales(rules, mode, model, work)
    if reviews:
        review(mixture, work.space)
        model.next_review = model.records + min(model.records // 7, _LONGEST_REVIEW_GAP)
        model.next_review_day = model.days + min(model.days / 7, _LONGEST_REVIEW_GAP / RECORDS_A_DAY)
    refit_all(mixture, work.space)
    charts.set_limits(rules, model, fading, model.unfaded_records)
    wait = min((model.records - model.youngest_regime) // 4, model.records // 16, moments.REBUILD_EVERY)
    model.next_refit = model.records + 1 + (min(wait, int(rules.half_life / 8)) if rules.half_life else wait)
    model.unfaded_records, model.unfaded_days = 0, 0.0


@kernel
def end_warm_up(model: AdaptiveModel) -> None:
    """Drop the regimes that were only a passing state, such as the values that a sensor gives as it boots."""
    mixture = model.mixture
    least = 0.1 * min(total_weight(mixture), 400.0)
    for k in range(mixture.count - 1, -1, -1):
        if mixture.regimes[k].weight < least:
            remove(mixture, k)
    model.next_refit = 0


@kernel
def _is_witness(key: Key, model: AdaptiveModel, work: Work, home: int) -> bool:
    """A fault that shows only under load is not repaired by a night's rest.

    Each record that shows the fault lets the incident wait for two in regimes that have not shown it.
    """
    incident, regime = key.incident, model.mixture.regimes[home]
    shows = incident.sign * work.signals[MEDIUM].input[incident.top] > incident.shift / 2
    if work.scored[incident.top]:
        regime.visits += 1
        regime.shown += shows
    if regime.shown < _SHOWN_SHARE * regime.visits and incident.hold > 0 and not key.fault[incident.top]:
        incident.hold -= 1
        return False
    incident.hold += 2 * shows
    incident.shift = charts.lasting_shift(model, incident.top, incident.sign)
    return True


@kernel
def _is_gross(model: AdaptiveModel, work: Work) -> bool:
    """One sensor's lone reading is a glitch, if it has been as far out before."""
    regime, largest, far, is_new = model.mixture.regimes[model.mixture.current], 0.0, 0, False
    for i in range(model.size):
        if work.scored[i]:
            out = min(abs(work.usable[i] - regime.mean[i]) / math.sqrt(regime.spread[i]), 1e4)
            jump = min(abs(model.charts[STEP].value[i]), 1e4)
            largest = max(largest, abs(model.charts[LEVEL].value[i]), jump)
            far += out > tuning.FAR
            is_new |= out > max(tuning.FAR, 1.2 * model.peak[i])
            is_new |= jump > max(tuning.GROSS, 2 * model.step_peak[i])
            if model.outlier_run <= 1:
                model.peak[i], model.step_peak[i] = max(model.peak[i], out), max(model.step_peak[i], jump)
    if model.outlier_run <= 1:
        model.is_unprecedented = is_new
    return largest > tuning.GROSS and (is_new or far > 1 or (far > 0 and model.outlier_run > 1))


@kernel
def _raise_alarm(rules: Rules, model: AdaptiveModel, work: Work) -> None:
    signals, gain = work.signals, math.sqrt(rules.sensitivity)
    sudden = gain * max(signals[LEVEL].height, signals[STEP].height)
    slow = gain * max(signals[LONG].height, signals[LONGEST].height)
    fast = gain * max(signals[TREND].height, signals[SHORT].height, signals[MEDIUM].height)
    noise = gain * signals[NOISE].height
    is_gross = sudden > 1 and _is_gross(model, work)
    # Slow residuals make the smoothed limits wide. A run of outliers then shows a fault first.
    is_run = sudden > 1 and model.outlier_run >= tuning.OUTLIER_RUN
    work.is_over = is_run or max(slow, fast, noise) > 1
    if max(slow, fast, noise) > 1:
        # A smoothed chart grows with how long a shift has lasted, which must not outrank a gross record.
        work.score = max(sudden * sudden, math.sqrt(max(slow, fast, noise)))
    is_grave = is_gross and model.is_unprecedented > 0 and model.outlier_run >= RECORDS_TO_PAGE
    if is_grave or is_run or slow > 1 or gain * signals[MEDIUM].height > tuning.MEDIUM_PAGE:
        work.alarm = PAGE
    elif is_gross or fast > 1 or noise > tuning.NOISE_WARNING:
        work.alarm = WARN
    elif sudden > 1 or max(slow, fast, noise) > tuning.CLOSE:
        work.alarm = UNEASY


@kernel
def judge(rules: Rules, key: Key, model: AdaptiveModel, work: Work, is_reference: bool) -> None:
    """Measure `work.usable`, move the charts, and set the score and the alarm."""
    signals, home = work.signals, 0
    if is_reference:
        home = search(model.mixture, work.usable, work.space.seen, key.incident.top)
    else:
        choose(model.mixture, work.usable, work.space.seen)
    if rules.is_selective and leave_out_harmless(rules, model, work):
        home = search(model.mixture, work.usable, work.space.seen, key.incident.top if is_reference else -1)
    charts.take_sudden(model, work)
    sudden = max(signals[LEVEL].height, signals[STEP].height)
    work.is_spike = sudden > tuning.SPIKE and not model.outlier_run
    model.outlier_run = model.outlier_run + 1 if sudden > 1 else 0
    # The record after a lone outlier is compared with the one before it, or it would be an outlier too.
    if model.outlier_run != 1 or min(signals[LEVEL].height, signals[STEP].height) <= 1:
        _remember(model, work)

    work.is_witness = not is_reference or _is_witness(key, model, work, home)
    if is_reference and work.is_witness:
        charts.notice_repairs(key, model, work)
    height = max(sudden, charts.smooth(model, work, not work.is_witness))
    if rules.sensitivity * height * height > tuning.CLOSE**2 or height > tuning.CLOSE:
        apply_tolerances(rules, model, work)
        height = 0.0
        for c in range(charts.CHARTS):
            height = max(height, signals[c].height)
    work.score, work.alarm, work.is_over = rules.sensitivity * height * height, QUIET, 0
    if work.score > tuning.CLOSE**2:
        _raise_alarm(rules, model, work)


@kernel
def settle(rules: Rules, model: AdaptiveModel, work: Work) -> bool:
    """After `accept`, move each regime to the present as it is next visited. Return whether one is moving."""
    mixture, seen = model.mixture, work.space.seen
    model.settling = max(min(model.settling, rules.settling) - 1, 0)
    model.settling_days -= work.days
    if model.settling:
        model.settling_days = max(model.settling_days, 1e-9)
    choose(mixture, work.usable, seen)
    regime, largest = mixture.regimes[mixture.current], 0.0
    for i in range(model.size):
        if regime.diagonal[i] > 0:
            largest = max(largest, abs(seen.pull[i]) / math.sqrt(regime.diagonal[i]))
    if regime.unsettled <= 0 or largest > tuning.WILD:
        return model.settling > 0
    is_first = regime.unsettled >= rules.settling
    if is_first and largest > tuning.FAR and not model.wild_run and mixture.count < work.space.most:
        # The old normal stays known.
        old = mixture.regimes[mixture.count]
        copy(regime.row, old.row, regime.cells)
        old.unsettled, mixture.count = 0, mixture.count + 1
    regime.unsettled = min(regime.unsettled, rules.settling) - 1
    for i in range(model.size):
        if work.usable[i] == work.usable[i]:
            regime.mean[i] += (work.usable[i] - regime.mean[i]) / (rules.settling - regime.unsettled)
    if is_first:
        _remember(model, work)
        charts.clear(model)
    return True


@kernel
def _screen_latecomers(mode: Mode, model: AdaptiveModel, work: Work) -> None:
    """Nothing else keeps a wild value from a sensor that its regime does not score yet."""
    regime = model.mixture.regimes[model.mixture.current]
    for i in range(model.size):
        if regime.count[i] and not regime.diagonal[i]:
            reach = tuning.WILD**2 * max(regimes.variance(regime, i), mode.typical_step[i] ** 2)
            if (work.usable[i] - regime.mean[i]) ** 2 > reach:
                work.counted[i] = 0.0
                if not model.base.member[i] or regime.count[i] <= FIRST_STEPS:
                    clear_feature(regime.scatter, i, model.size, model.width)
                    regime.count[i] = regime.root_count[i] = regime.mean[i] = 0.0


@kernel
def _clip(model: AdaptiveModel, work: Work) -> None:
    regime, factor = model.mixture.regimes[model.mixture.current], tuning.CLIP / work.largest_residual
    for i in range(model.size):
        if work.scored[i]:
            work.usable[i] = regime.mean[i] + factor * (work.usable[i] - regime.mean[i])
    scale(work.space.seen.error, model.width, factor)
    scale(work.space.seen.pull, model.width, factor)


@kernel
def begin_regime(rules: Rules, mode: Mode, model: AdaptiveModel, work: Work) -> None:
    _load_scales(rules, mode, model, work)
    start_regime(model.mixture, work.usable, work.space)
    _remember(model, work)
    model.mixture.regimes[model.mixture.current].visited_on = model.days
    model.wild_run, model.youngest_regime, model.next_refit = 0, model.records, 0


@inlined
def learn(rules: Rules, key: Key, mode: Mode, model: AdaptiveModel, work: Work) -> bool:
    """Learn the record last judged, and return whether it was. `work.usable` may be clipped."""
    regime = model.mixture.regimes[model.mixture.current]
    moved, late = spread(0.0), spread(0.0)
    for j in range(0, model.width, LANES):
        value, scored = load(work.usable, j), load(work.scored, j)
        # A constant that moves has no scale yet, so its move is as good as wild.
        has_no_scale = (load(mode.changes, j) <= FIRST_STEPS) * (load(rules.resolution, j) == 0)
        moved += scored * has_no_scale * (value != load(regime.mean, j))
        is_expected = (load(regime.diagonal, j) > 0) * load(model.base.member, j)
        store(work.counted, j, where(value == value, load(rules.ones, j), is_expected))
        late += load(work.counted, j) * (load(regime.diagonal, j) == 0)
    # A lasting jump is not clipped: that would teach the model a place halfway, where the machine never was.
    wild = tuning.GROSS if key.incident.severity else tuning.WILD
    if not work.largest_residual <= wild or total(moved):
        model.wild_run += 1
        if key.incident.severity or not mode.ready:
            charts.clear(model)
        if model.wild_run == WILD_RUN:
            begin_regime(rules, mode, model, work)
        return False

    model.wild_run, regime.visited_on = 0, model.days
    if model.records > 2 * model.size + 20:
        charts.calibrate(model, work, key.incident.severity > 0)
    if total(late):
        _screen_latecomers(mode, model, work)
    if work.largest_residual > tuning.CLIP:
        _clip(model, work)
    regimes.learn(regime, work.usable, work.counted, work.space.seen)
    for j in range(0, model.width, LANES):
        step, known, most = (
            load(work.step, j),
            load(regime.step_variance, j),
            tuning.STEP_CLIP / load(regime.step_unit, j),
        )
        updated = known + (smaller(step * step, most * most) - known) / (load(regime.count, j) + 1)
        store(regime.step_variance, j, where(step == step, updated, known))
    return True
