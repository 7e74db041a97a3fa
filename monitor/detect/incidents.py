"""Turn scores into incidents that open on accumulated evidence and close with hysteresis.

Evidence is a CUSUM of log scores. One gross record opens an incident at once, mild outliers only if they keep
coming. It is capped, so an incident of any length closes soon after the data returns.
"""

import math

from monitor.core.types import NO_TIME
from monitor.detect.layouts import CRITICAL, NEW_NORMAL, OPENED, RECOVERED, WARNING, Key, Model, Rules, Work
from monitor.jit.compiled import inlined, kernel

NEUTRAL_SCORE = 0.75
"""A higher score adds evidence, and a lower one takes some away. The adaptive method learns only those."""
LOWEST_RATIO = 0.5
"""However good a record is, it takes no more than the log of this away."""
BYSTANDER_WEIGHT = 0.02
"""What is left of that where the record could not have shown the fault."""
OPENING_EVIDENCE = 4.5
MOST_EVIDENCE = 25.0
GROSS_DISTANCE = 40.0
"""An outlier this far out opens an incident at once, however high the limits have been raised."""
CRITICAL_BURDEN = 100.0


@inlined
def keep_time(rules: Rules, key: Key, time: int) -> bool:
    """Advance the key's clock. Return whether its incident had outlasted `relearn_after` before this record.

    A step counts for a tenth of the wait at most, and a step back takes as much away. So neither a stray date
    nor a weekend switched off makes a fault normal.
    """
    waited = key.open_for
    if time != NO_TIME:
        if key.severity and key.has_time:
            most = rules.patience // 10
            key.open_for += int(min(max(float(time) - float(key.last_time), -most), most))
        key.has_time, key.last_time = 1, time
    if not key.severity:
        return False
    if rules.patience and time != NO_TIME:
        key.open_for_records = 0
        return min(waited, key.open_for) >= rules.patience
    key.open_for_records += 1
    return key.open_for_records >= rules.patience_records


@inlined
def close(key: Key) -> None:
    key.severity = key.open_for = key.open_for_records = 0
    key.evidence = key.burden = 0.0


@kernel
def _is_witness(key: Key, model: Model, work: Work) -> bool:
    """Return whether the record could show the fault: it has the mode and the sensors that did."""
    unseen = 0.0
    for i in range(key.size):
        if work.usable[i] != work.usable[i] and not key.fault[i]:
            unseen += key.latest_outlier.share[i]
    return unseen <= 0.5 and (not key.severity or model.troubled == key.opened_at)


@inlined
def weigh(key: Key, model: Model, work: Work, score: float, outlasted: bool) -> int:
    """Add a score to the evidence. Return the event that follows, or 0."""
    if score <= NEUTRAL_SCORE and key.evidence + model.evidence == 0:
        return 0
    gain = min(math.log(max(score / NEUTRAL_SCORE, LOWEST_RATIO)), MOST_EVIDENCE)
    model.evidence = min(max(model.evidence + gain, 0.0), MOST_EVIDENCE)
    if gain < 0 and not _is_witness(key, model, work):
        gain *= BYSTANDER_WEIGHT
    key.evidence = min(max(key.evidence + gain, 0.0), MOST_EVIDENCE)
    if not key.severity:
        if score <= 1 or (key.evidence < OPENING_EVIDENCE and work.distance < GROSS_DISTANCE):
            return 0
        key.severity, key.evidence = WARNING, MOST_EVIDENCE
        key.opened_at = model.troubled = key.records
        return OPENED
    if score > 1 and model.evidence >= OPENING_EVIDENCE:
        model.troubled = key.opened_at
    key.burden += max(gain, 0.0)
    if key.burden >= CRITICAL_BURDEN:
        key.severity = CRITICAL
    if key.evidence == 0:
        return RECOVERED
    if outlasted:
        key.accepted = key.opened_at
    return NEW_NORMAL * outlasted
