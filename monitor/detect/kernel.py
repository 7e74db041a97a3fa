"""The loop over a batch. Each key's rows are taken together, in order, while its matrices are cached."""

import math

from monitor.core.types import Bools, Bytes, Codes, Floats, Longs, Status
from monitor.detect.adaptive import absorb, blame_views, judge
from monitor.detect.allowance import is_green
from monitor.detect.incidents import NEUTRAL_SCORE, close, keep_time, weigh
from monitor.detect.layouts import (
    NEW_NORMAL,
    OPENED,
    OUTLIER,
    PINNED,
    RECOVERED,
    SENSORS,
    STILL_OPEN,
    Key,
    Note,
    Rules,
    Verdict,
    Work,
    as_adaptive,
    as_key,
    as_model,
    as_note,
    as_rules,
    as_work,
)
from monitor.detect.plain import measure_level, score_level
from monitor.detect.renewal import begin_renewal, recentre, settle
from monitor.detect.sensors import screen
from monitor.detect.warmup import admit, gather
from monitor.jit.compiled import entry, inlined, kernel
from monitor.jit.lanes import LANES, Vector, load, row_of, spread, total
from monitor.model.blame import blame
from monitor.model.matrix import copy, fill
from monitor.model.moments import learn

SCORED, WARMING, NO_VALUES = int(Status.SCORED), int(Status.WARMING), int(Status.NO_VALUES)
LARGEST_SCORE = 1e300
"""Stands in where a wild value on a tiny scale overflows."""
CHUNK = 65536
"""Rows grouped by key at one time. More would push the rows themselves out of the cache."""


@kernel
def _explain(rules: Rules, row: Vector, work: Work, verdict: Verdict) -> None:
    model = as_model(row, rules.size)
    verdict.score, verdict.distance = work.score, work.distance
    copy(work.reading, verdict.value, work.width)
    if work.score != work.score:
        fill(verdict.expected, work.width, math.nan)
        fill(verdict.share, work.width, 0.0)
        return
    blame(model.level, work.level, work.excess, verdict.share)
    if rules.adaptive and work.score > 1:
        blame_views(as_adaptive(row, rules.size), work, verdict.share)
    for i in range(work.size):
        seen = model.level.mean[i] + work.level.error[i]
        verdict.expected[i] = seen - work.excess[i] if model.member[i] else math.nan


@kernel
def _copy_verdict(source: Verdict, target: Verdict) -> None:
    target.score, target.distance = source.score, source.distance
    copy(source.value, target.value, source.width)
    copy(source.expected, target.expected, source.width)
    copy(source.share, target.share, source.width)


@inlined
def _gaps(work: Work) -> float:
    gaps = spread(0.0)
    for j in range(0, work.width, LANES):
        gaps += load(work.usable, j) != load(work.usable, j)
    return float(total(gaps))


@inlined
def _step(
    rules: Rules, limits: Vector, key: Key, row: Vector, work: Work, time: int, last: bool, note: Note
) -> int:
    """Judge `work.reading`, then learn from it. Return its status, and leave its events in `note`."""
    # `views` reaches past the end of a plain model, so only the adaptive method may touch it.
    model, views = as_model(row, rules.size), as_adaptive(row, rules.size)
    pinned = key.pin == PINNED if key.pin else rules.pinned > 0
    key.records += 1
    model.last_record = key.records
    outlasted = keep_time(rules, key, time) and not pinned
    events = SENSORS * screen(rules, key, model, work)
    if rules.adaptive and (views.renew or 0 < model.troubled == key.accepted):
        begin_renewal(rules, views)
    settling = rules.adaptive > 0 and views.settling > 0
    warming = settling or not model.ready
    gaps = _gaps(work)
    status = NO_VALUES if gaps == rules.size else WARMING if warming else SCORED
    heard = status != NO_VALUES
    if heard and (warming or model.waiting):
        gather(model, work)
        heard = admit(rules, row, work, warming)
        status = status if heard else WARMING
        if settling:
            recentre(views)

    evidence = highest = math.nan
    learns_all = warming or (rules.adaptive > 0 and is_green(views))
    if heard and rules.adaptive:
        highest = judge(rules, limits, views, work, learns_all)
        evidence = work.score = rules.sensitivity * highest
    elif heard:
        measure_level(rules, model, work, gaps == 0)
        evidence = score_level(rules, limits, model, work)
    if status == SCORED:
        if not work.score + work.distance < LARGEST_SCORE:
            evidence = work.score = work.distance = LARGEST_SCORE
        events |= weigh(key, model, work, evidence, outlasted) | OUTLIER * (work.score > 1)
    else:
        work.score = work.distance = math.nan
    if last or events:
        _explain(rules, row, work, key.latest)
    if events & OUTLIER:
        _copy_verdict(key.latest, key.latest_outlier)
    note.events, note.severity = events, key.severity

    if heard and rules.adaptive:
        healthy = highest <= NEUTRAL_SCORE and not (key.severity and events & OUTLIER)
        calm = warming or not (key.severity or pinned)
        absorb(rules, views, work, learns_all or (healthy and not pinned), calm)
        if settling:
            settle(views, work)
    elif heard and (warming or not pinned):
        learn(model.level, work.level, rules.growth)
    if events & (RECOVERED | NEW_NORMAL):
        close(key)
    if status == WARMING and not model.ready:
        model.count += 1
        if model.count >= rules.warmup:
            model.ready, model.level.wear = 1, 1.0
    key.ready = model.ready and not settling
    return status


@entry
def run(
    size: int,
    rules_row: Floats,
    limits: Floats,
    work_row: Floats,
    keys: Floats,
    models: Floats,
    key_slots: Codes,
    model_slots: Codes,
    key_of: Codes,
    model_of: Codes,
    values: Floats,
    held: Bools,
    times: Longs,
    status: Bytes,
    distance: Floats,
    score: Floats,
    opened_by: Codes,
    broken_by: Codes,
    links: Codes,
    notes: Floats,
) -> int:
    """Score a batch, and return how many notes that took.

    A row's key is in `key_slots[key_of[row]]`, and its model likewise. `held` may be empty. `opened_by` and
    `broken_by` get the note that tells of the row's incident and of its broken sensors, or -1. `links` is
    scratch space for CHUNK rows and then each key.
    """
    rules, work = as_rules(row_of(rules_row, 0), size), as_work(row_of(work_row, 0), size)
    noted = 0
    fill(work.held, work.width, 0.0)
    for start in range(0, len(values), CHUNK):
        stop = min(start + CHUNK, len(values))
        for row in range(start, stop):
            links[CHUNK + 1 + key_of[row]] = -1
        for row in range(stop - 1, start - 1, -1):
            head = CHUNK + 1 + key_of[row]
            links[row - start], links[head] = links[head], row
            distance[row] = score[row] = math.nan
            opened_by[row] = broken_by[row] = -1

        for first in range(start, stop):
            code = key_of[first]
            if links[CHUNK + 1 + code] != first or code < 0 or key_slots[code] < 0:
                continue
            key = as_key(row_of(keys, key_slots[code]), size)
            opener = noted if key.severity else -1
            breaker = noted if key.broken else -1
            carried = STILL_OPEN * (key.severity + key.broken > 0)
            row = first
            while row >= 0:
                following = links[row - start]
                note = as_note(row_of(notes, noted), size)
                note.events = 0
                if status[row] == SCORED:
                    for i in range(size):
                        work.reading[i] = values[row, i]
                    if len(held):
                        for i in range(size):
                            work.held[i] = held[row, i]
                    model = row_of(models, model_slots[model_of[row]])
                    last = following < 0 or status[following] != SCORED
                    status[row] = _step(rules, row_of(limits, 0), key, model, work, times[row], last, note)
                    distance[row], score[row] = work.distance, work.score
                if note.events | carried:
                    opener = noted if note.events & OPENED else opener if key.severity else -1
                    breaker = -1 if not key.broken else noted if note.events & SENSORS else breaker
                    note.row, note.events, carried = row, note.events | carried, 0
                    copy(key.fault, note.fault, key.width)
                    _copy_verdict(key.latest, note.verdict)
                    noted += 1
                opened_by[row], broken_by[row] = opener, breaker
                row = following
    return noted
