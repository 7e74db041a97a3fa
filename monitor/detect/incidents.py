"""Follow a key's process incident: it opens, escalates, and recovers or becomes the new normal."""

from monitor.core.types import NO_TIME, SECOND
from monitor.detect.layouts import (
    BLAMED,
    CRITICAL,
    ESCALATED,
    NEW_NORMAL,
    OPENED,
    PAGE,
    QUIET,
    RECOVERED,
    WARNING,
    Incident,
    Key,
    Rules,
    Work,
)
from monitor.jit.compiled import inlined, kernel
from monitor.model import tuning
from monitor.model.matrix import copy

NAMED_SHARE = 0.15
RECORDS_TO_PAGE = 3
_ECHO = 1.4
GROWING = 1.05
"""A fault is still growing if the second half of the wait shows so much more than the first."""
RECORDS_A_DAY = 1440
"""Where records have no time."""
_DAY = 86400.0 * SECOND


@inlined
def keep_time(key: Key, work: Work, time: int) -> None:
    """A step counts for a day at most, and a step back takes as much away, so a stray date does no harm."""
    work.has_time, work.days = time != NO_TIME, 1 / RECORDS_A_DAY
    if work.has_time:
        work.days = min(max((float(time) - float(key.last_time)) / _DAY, -1.0), 1.0) * key.has_time
        key.has_time, key.last_time = 1, time
    key.clock += work.days


@inlined
def _name_sensors(incident: Incident, work: Work) -> bool:
    """Return whether the record blames a sensor that the incident has not blamed yet."""
    is_new = False
    for i in range(incident.size):
        if work.explanation.share[i] >= NAMED_SHARE and work.shows[i] and not incident.named[i]:
            incident.named[i], is_new = 1.0, True
    return is_new


@kernel
def open_incident(key: Key, work: Work, model_days: float, model_records: float) -> int:
    incident = key.incident
    incident.severity, incident.records, incident.opened_at = WARNING, 1, key.clock
    incident.model_days, incident.model_records = model_days, model_records
    incident.top, incident.sign, incident.worst_size = work.top, work.sign, work.blame_size
    _name_sensors(incident, work)
    incident.named[work.top] = 1.0
    copy(work.explanation.row, incident.worst.row, incident.worst.cells)
    return OPENED


@inlined
def _may_page(key: Key, work: Work) -> bool:
    """Apply the operator's verdicts: the like of a confirmed fault pages, and that of a dismissed one not."""
    incident, it, is_dismissed, was_judged = key.incident, work.explanation, True, False
    rival = 0.0
    for i in range(key.size):
        if key.dismissed_up[i] + key.dismissed_down[i] > 0:
            was_judged, rival = True, max(rival, abs(work.pattern[i]))
    for i in range(key.size):
        deviation, has_dismissal = (
            it.value[i] - it.expected[i],
            key.dismissed_up[i] + key.dismissed_down[i] > 0,
        )
        is_blamed = it.share[i] >= 2 * NAMED_SHARE or i == work.top
        confirmed = key.confirmed_up[i] if deviation > 0 else key.confirmed_down[i]
        incident.is_confirmed |= is_blamed and work.score > 1 and 0 < confirmed <= abs(deviation)
        if not has_dismissal:
            # A sensor that follows a dismissed one closely is as far off as that one.
            is_dismissed &= not is_blamed or 0 < abs(work.pattern[i]) < _ECHO * rival
        elif is_blamed or _ECHO * abs(work.pattern[i]) > abs(work.pattern[work.top]):
            dismissed = key.dismissed_up[i] if work.pattern[i] > 0 else key.dismissed_down[i]
            # The step back to normal points the other way.
            is_back = is_blamed and not work.shows[i]
            is_dismissed &= is_back or (dismissed > 0 and not abs(deviation) > dismissed)
    if incident.is_confirmed:
        return work.score > 1
    is_lasting = work.is_over > 0 and incident.over > tuning.LASTING_RECORDS
    # Noise takes single records past what was dismissed, or onto another sensor.
    incident.unlike_dismissed = 0 if is_dismissed else incident.unlike_dismissed + 1
    is_unlike = incident.unlike_dismissed >= RECORDS_TO_PAGE * was_judged
    would_page = work.alarm == PAGE or is_lasting
    incident.is_dismissed |= would_page and not is_unlike
    return would_page and is_unlike


@inlined
def _has_outlasted(rules: Rules, incident: Incident, work: Work) -> bool:
    """No pause counts for over a tenth of the wait, so a long stop does not make a fault normal."""
    if rules.relearn_days and work.has_time:
        wait = min(rules.relearn_days, max(tuning.YOUNG * incident.model_days, 1 / RECORDS_A_DAY))
        before = incident.waited_days
        incident.waited_days += min(max(work.days, -wait / 10), wait / 10)
        progress = min(before, incident.waited_days) / wait
    else:
        incident.waited_records += 1
        progress = incident.waited_records / min(rules.relearn_records, tuning.YOUNG * incident.model_records)
    if work.is_witness and progress <= 0.5:
        incident.earlier_sum += min(abs(work.top_residual), 1e4)
        incident.earlier_count += 1
    elif work.is_witness:
        incident.later_sum += min(abs(work.top_residual), 1e4)
        incident.later_count += 1
    if progress < 1:
        return False
    if incident.later_sum * incident.earlier_count <= GROWING * incident.earlier_sum * incident.later_count:
        return True
    incident.earlier_sum, incident.earlier_count = incident.later_sum, incident.later_count
    incident.later_sum = incident.later_count = 0.0
    incident.waited_days, incident.waited_records = incident.waited_days / 2, incident.waited_records / 2
    return False


@kernel
def follow_incident(rules: Rules, key: Key, work: Work, pinned: bool) -> int:
    """Take a scored and explained record into the open incident. Return the events that follow."""
    incident, events = key.incident, 0
    incident.records += 1
    incident.over += work.is_over
    if work.score > 1 and not work.is_spike and work.shows[work.top]:
        if _name_sensors(incident, work) or work.top != incident.top:
            events |= BLAMED
        if events or work.blame_size > incident.worst_size:
            incident.worst_size = work.blame_size
            copy(work.explanation.row, incident.worst.row, incident.worst.cells)
        if work.top != incident.top:
            incident.earlier_sum = incident.earlier_count = incident.later_sum = incident.later_count = 0.0
        incident.top, incident.sign = work.top, work.sign
    if _may_page(key, work) and incident.severity == WARNING and incident.records >= RECORDS_TO_PAGE:
        incident.severity = CRITICAL
        events |= ESCALATED
    incident.quiet = incident.quiet + work.is_witness if work.alarm == QUIET else min(incident.quiet, 0)
    if incident.quiet >= tuning.QUIET_RECORDS:
        return RECOVERED
    may_relearn = not (pinned or incident.is_confirmed) and rules.relearn_records > 0
    return NEW_NORMAL if may_relearn and _has_outlasted(rules, incident, work) else events
