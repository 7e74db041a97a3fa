"""The textbook method: score d² against the F limit, then learn the record, whatever it was.

Incidents follow a CUSUM of log scores. One gross record opens an incident at once, and mild outliers only if
they keep coming. The sum is capped, so an incident of any length closes soon after the data returns.
"""

import math

from monitor.detect.layouts import PAGE, QUIET, UNEASY, WARN, Key, Model, Rules, Work
from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import vector_at
from monitor.model.blame import blame
from monitor.model.limits import contrast, f_quantile, typical
from monitor.model.moments import effective_count

NEUTRAL_SCORE = 0.75
"""A higher score adds evidence, and a lower one takes some away."""
LOWEST_RATIO = 0.5
"""However good a record is, it takes no more than the log of this away."""
OPENING_EVIDENCE, MOST_EVIDENCE = 4.5, 25.0
GROSS_DISTANCE = 40.0


@inlined
def judge(rules: Rules, key: Key, model: Model, work: Work) -> None:
    rank, count = work.overall.rank, effective_count(model.overall)
    value = rules.sensitivity * work.overall.squared / typical(rank, count)
    limit = f_quantile(vector_at(rules.quantiles), rank, count)
    work.score, work.alarm, work.is_over = value / limit, QUIET, 0
    weight, incident = contrast(value, limit), key.incident
    if weight > NEUTRAL_SCORE or model.evidence:
        gain = math.log(max(weight / NEUTRAL_SCORE, LOWEST_RATIO))
        model.evidence = min(model.evidence + gain, MOST_EVIDENCE) if model.evidence + gain > 0 else 0.0
        work.alarm = UNEASY
        if weight > 1 and (model.evidence >= OPENING_EVIDENCE or work.distance >= GROSS_DISTANCE):
            work.alarm = PAGE if model.evidence == MOST_EVIDENCE else WARN
    incident.hold = max(incident.hold + (2 if work.alarm >= WARN else -1), 0) if incident.severity else 0
    work.is_witness, work.is_spike = not incident.hold, 0


@kernel
def explain(key: Key, model: Model, work: Work) -> None:
    seen, explanation = work.overall, work.explanation
    blame(model.overall, seen, work.pattern, explanation.share)
    work.top, work.blame_size, work.top_residual = 0, work.distance, 0.0
    for i in range(model.size):
        expected = model.overall.mean[i] + seen.error[i] - work.pattern[i]
        explanation.expected[i] = expected if model.member[i] else math.nan
        work.shows[i] = 1.0
        if explanation.share[i] > explanation.share[work.top]:
            work.top = i
    work.sign = math.copysign(1.0, work.pattern[work.top])
    if key.incident.severity and work.distance <= key.incident.worst_size:
        # Only a worse record changes the blame.
        work.top, work.is_spike = key.incident.top, 1
