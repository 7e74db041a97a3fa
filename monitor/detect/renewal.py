"""Take the present for normal: keep the shape that was learned, and move it to where the machine now is.

For a quarter of a warm-up, the means follow the new readings alone and every record is learned. The
past is cut to four times that weight, and further by each record that does not fit it, so that new noise and
new correlations get in as well.
"""

from monitor.detect.layouts import AdaptiveModel, Rules, Work
from monitor.detect.smoothing import DRIFT_STRIDE
from monitor.jit.compiled import kernel
from monitor.model.matrix import fill
from monitor.model.moments import effective_count, lighten


@kernel
def _lighten_views(model: AdaptiveModel, records: float) -> None:
    lighten(model.base.level, records)
    lighten(model.change, records)
    lighten(model.drift, max(records / DRIFT_STRIDE, 2.0))
    model.learned = min(model.learned, int(records))
    fill(model.joined, model.width, 0.0)


@kernel
def begin_renewal(rules: Rules, model: AdaptiveModel) -> None:
    base = model.base
    model.renew, model.settling, model.jolted, model.excess_energy = 0, rules.settling, 0, 0.0
    base.troubled, base.evidence = 0, 0.0
    _lighten_views(model, 4.0 * rules.settling)
    for i in range(model.size):
        if base.member[i]:
            base.readings[i] = base.own_scatter[i] = base.own_steps[i] = 0.0


@kernel
def recentre(model: AdaptiveModel) -> None:
    base = model.base
    for i in range(model.size):
        if base.member[i] and base.readings[i]:
            move = base.own_mean[i] - base.level.mean[i]
            base.level.mean[i] = model.drift.mean[i] = base.own_mean[i]
            model.previous[i] += move
            # The first readings set the centre on their own.
            if base.readings[i] <= 3:
                model.smoothed[i] = base.own_mean[i]


@kernel
def settle(model: AdaptiveModel, work: Work) -> None:
    model.settling -= 1
    if work.held_back:
        _lighten_views(model, max(0.7 * effective_count(model.base.level), 8.0))
