"""The loop over a batch. Each key's rows are taken together, in order, while its matrices are cached.

The kernel allocates nothing and raises no alert. It leaves a key when one of those is due, and is called
again once Python has seen to it.
"""

import math

from monitor.core.types import MAX_FEATURES, Bools, Bytes, Codes, Floats, Longs, Status
from monitor.detect import adaptive, attribution, plain
from monitor.detect.incidents import follow_incident, keep_time, open_incident
from monitor.detect.layouts import (
    NEEDS_MODEL,
    NEEDS_REFERENCE,
    NEEDS_REGIME,
    NEEDS_SENSOR,
    OPENED,
    PINNED,
    SENSORS,
    WARN,
    AdaptiveModel,
    Key,
    Mode,
    Rules,
    Work,
    as_adaptive,
    as_key,
    as_mode,
    as_rules,
    as_work,
)
from monitor.detect.overall import admit, measure_overall
from monitor.detect.sensors import FIRST_STEPS, screen, widen_range
from monitor.jit.compiled import entry, inlined, kernel
from monitor.jit.lanes import LANES, load, spread, total, vector_at
from monitor.model import tuning
from monitor.model.matrix import copy, fill
from monitor.model.moments import learn

SCORED, WARMING, NO_VALUES = int(Status.SCORED), int(Status.WARMING), int(Status.NO_VALUES)
LARGEST_SCORE = 1e300
"""Stands in where a wild value on a tiny scale overflows."""

KEY_ROW, SIZE, RULES = range(3)
"""The columns of the table of keys: addresses, but for the number of sensors."""
MODE_ROW, MODEL, REFERENCE, ROOM, MOST = range(5)
"""Those of the table of modes. The last two count regimes. An address of 0 is something not yet made."""
NEXT_ROW, INCIDENT, FAULTS = range(3)
"""Those of a batch's keys. The last two are what its rows get in the columns of those names."""


@inlined
def _is_pinned(rules: Rules, key: Key) -> bool:
    return key.pin == PINNED if key.pin else rules.pinned > 0


@inlined
def _needs(rules: Rules, key: Key, mode: Mode, modes: Longs, slot: int) -> int:
    if not modes[slot, MODEL]:
        # The first records only give the adaptive method a scale, so a key that never returns costs little.
        is_early = rules.adaptive > 0 and mode.records < min(FIRST_STEPS + 1, rules.warmup // 2)
        return 0 if is_early else NEEDS_MODEL
    if not rules.adaptive:
        return 0
    if key.incident.severity and mode.ready and not (modes[slot, REFERENCE] or _is_pinned(rules, key)):
        return NEEDS_REFERENCE
    model = as_adaptive(vector_at(modes[slot, MODEL]), key.size)
    is_full = model.mixture.count == modes[slot, ROOM] < modes[slot, MOST]
    return NEEDS_REGIME * (is_full and adaptive.may_add_regime(model))


@inlined
def _has_readings(rules: Rules, work: Work) -> bool:
    present = spread(0.0)
    for j in range(0, work.width, LANES):
        present += (load(work.usable, j) == load(work.usable, j)) * load(rules.ones, j)
    return bool(total(present))


@kernel
def _conclude(rules: Rules, key: Key, mode: Mode, model: AdaptiveModel, work: Work) -> int:
    """Explain the record last judged, and let the incident follow. Return the events."""
    if not work.score + work.distance < LARGEST_SCORE:
        work.score = work.distance = LARGEST_SCORE
    if rules.adaptive:
        attribution.explain(rules, key, mode, model, work)
    else:
        plain.explain(key, model.base, work)
    explanation = work.explanation
    explanation.score, explanation.distance = work.score, work.distance
    copy(work.reading, explanation.value, work.width)
    if key.incident.severity:
        return follow_incident(rules, key, work, _is_pinned(rules, key))
    if work.alarm < WARN:
        return 0
    if rules.adaptive:
        return open_incident(key, work, model.days, float(model.records))
    return open_incident(key, work, math.inf, math.inf)


@kernel
def _measure(rules: Rules, mode: Mode, model: AdaptiveModel, work: Work) -> None:
    measure_overall(rules, mode, model.base, work)


@inlined
def _step(
    rules: Rules, key: Key, mode: Mode, modes: Longs, slot: int, work: Work, detail: int
) -> tuple[int, int, float, float]:
    """Judge `work.usable`, then learn from it. Return its status, events, score and distance.

    Only the adaptive method may touch more of a model than its base. Outside an incident the model is its
    own reference. `detail` is 1 to set the expected values, and 2 to explain the record whatever its score.
    """
    is_apart = modes[slot, REFERENCE] != 0
    model = as_adaptive(vector_at(modes[slot, MODEL]), key.size)
    reference = as_adaptive(vector_at(modes[slot, REFERENCE if is_apart else MODEL]), key.size)
    base, warming = model.base, not mode.ready
    learns = warming or not _is_pinned(rules, key) or (rules.adaptive > 0 and model.settling > 0)
    if warming or base.waiting:
        admit(rules, mode, base, work)
    if rules.adaptive:
        # As `_needs` saw it, which made room for the regime that a review adds.
        reviews = learns and adaptive.is_review_due(model)
        if learns:
            model.records += 1
            model.unfaded_records += 1
            model.days += work.days
            model.unfaded_days += work.days
        if not model.mixture.count:
            adaptive.begin_regime(rules, mode, model, work)
            return WARMING, 0, math.nan, math.nan
        if model.records >= model.next_refit:
            adaptive.refit(rules, mode, model, work, reviews)
        if is_apart and not reference.next_refit:
            adaptive.refit(rules, mode, reference, work, False)
        if model.settling_days > 0 and not key.incident.severity:
            warming |= adaptive.settle(rules, model, work)
        adaptive.judge(rules, key, reference, work, key.incident.severity > 0 and not warming)
    _measure(rules, mode, reference, work)

    events, score, distance = 0, math.nan, math.nan
    if not warming:
        if not rules.adaptive:
            plain.judge(rules, key, base, work)
        if (
            key.incident.severity
            or work.alarm >= WARN
            or not work.score <= 1
            or detail + 1 > 1 + rules.adaptive
        ):
            events = _conclude(rules, key, mode, reference, work)
        elif detail:
            attribution.set_expected(mode, model, work)
        score, distance = work.score, min(work.distance, LARGEST_SCORE)

    if rules.adaptive and learns:
        if is_apart:
            adaptive.judge(rules, key, model, work, False)
        # The record that opens an incident must not get into the reference.
        learns = not events & OPENED and adaptive.learn(rules, key, mode, model, work)
        if learns and (is_apart or work.largest_residual > tuning.CLIP):
            _measure(rules, mode, model, work)
    if learns:
        learn(base.overall, work.overall, rules.growth)
        if not key.incident.severity:
            widen_range(mode, work)
    return WARMING if warming else SCORED, events, score, distance


@inlined
def _note_readiness(rules: Rules, key: Key, mode: Mode, model: AdaptiveModel) -> None:
    if not mode.ready and mode.records >= rules.warmup:
        mode.ready, model.base.overall.staleness = 1, 1.0
        if rules.adaptive:
            adaptive.end_warm_up(model)
    key.ready = mode.ready and not (rules.adaptive > 0 and model.settling > 0)


@inlined
def _read_row(rules: Rules, values: Floats, held: Bools, row: int, work: Work) -> bool:
    """Copy a row's readings. Return False if it has one for a sensor that the key does not have yet."""
    size, columns = work.size, values.shape[1]
    for i in range(size):
        work.reading[i] = values[row, int(rules.column[i])]
    for i in range(size if len(held) else 0):
        work.held[i] = held[row, int(rules.column[i])]
    unknown = 0
    if size < min(columns, MAX_FEATURES):
        for column in range(columns):
            unknown += values[row, column] == values[row, column]
        for i in range(size):
            unknown -= work.reading[i] == work.reading[i]
    return not unknown


@kernel
def _note_unscored(work: Work) -> None:
    explanation = work.explanation
    explanation.score = explanation.distance = math.nan
    copy(work.reading, explanation.value, work.width)
    fill(explanation.expected, work.width, math.nan)
    fill(explanation.share, work.width, 0.0)


@entry
def link(key_of: Codes, start: int, stop: int, following: Codes, cursors: Codes, todo: Codes) -> int:
    """Chain each key's rows from `start` to `stop`. List the keys in `todo`, and return their number."""
    count = 0
    for row in range(stop - 1, start - 1, -1):
        code = key_of[row]
        if code >= 0:
            if cursors[code, NEXT_ROW] < 0:
                todo[count, 0] = code
                count += 1
            following[row], cursors[code, NEXT_ROW] = cursors[code, NEXT_ROW], row
    return count


@entry
def run(
    count: int,
    keys: Longs,
    modes: Longs,
    scratch: int,
    key_slots: Codes,
    mode_slots: Codes,
    mode_of: Codes,
    values: Floats,
    held: Bools,
    times: Longs,
    following: Codes,
    cursors: Codes,
    todo: Codes,
    status: Bytes,
    numbers: Floats,
    codes: Codes,
    expected_rows: Floats,
    outliers: Longs,
    blame: Floats,
) -> int:
    """Score the rows of the first `count` keys in `todo`. Return how many of them it had to leave.

    Those come first in `todo` then, each with the row and the events or needs. A row's mode is in
    `mode_slots[mode_of[row]]`. `held` and `expected_rows` may be empty. `numbers` gets the scores and the
    distances, and `codes` the severities, incidents and faults. `outliers` has their number and then their
    rows, and `blame` their expected values and shares.
    """
    left, last_size = 0, -1
    for place in range(count):
        code = todo[place, 0]
        slot, row, cursors[code, NEXT_ROW] = key_slots[code], cursors[code, NEXT_ROW], -1
        if slot < 0:
            continue
        size = keys[slot, SIZE]
        key, rules = (
            as_key(vector_at(keys[slot, KEY_ROW]), size),
            as_rules(vector_at(keys[slot, RULES]), size),
        )
        work, events = as_work(vector_at(scratch + 8 * LANES), size), 0
        if size != last_size:
            # The padding must be zeros. The cell before the scratch space has the size that it last had.
            if vector_at(scratch)[0] != size:
                fill(work.row, work.cells, 0.0)
            fill(work.held, work.width, 0.0)
            vector_at(scratch)[0] = last_size = size
        while row >= 0 and not events:
            at, row = row, following[row]
            if status[at] == SCORED:
                mode_slot = mode_slots[mode_of[at]]
                mode = as_mode(vector_at(modes[mode_slot, MODE_ROW]), size)
                events = NEEDS_SENSOR
                if _read_row(rules, values, held, at, work):
                    events = _needs(rules, key, mode, modes, mode_slot)
                if events:
                    row = at
                    break
                key.records += 1
                mode.last_record, work.space.most = key.records, modes[mode_slot, MOST]
                keep_time(key, work, times[at])
                events = SENSORS * screen(rules, key, mode, work)
                is_last = row < 0 or status[row] != SCORED or events > 0
                outcome, score = NO_VALUES, math.nan
                if _has_readings(rules, work):
                    mode.records += 1
                    outcome, key.ready = WARMING, 0
                    if modes[mode_slot, MODEL]:
                        detail = 2 if is_last else int(len(expected_rows) > 0)
                        outcome, more, score, numbers[1, at] = _step(
                            rules, key, mode, modes, mode_slot, work, detail
                        )
                        events, numbers[0, at] = events | more, score
                        _note_readiness(
                            rules, key, mode, as_adaptive(vector_at(modes[mode_slot, MODEL]), size)
                        )
                status[at] = outcome
                if is_last:
                    if outcome != SCORED:
                        _note_unscored(work)
                    copy(work.explanation.row, key.latest.row, key.latest.cells)
                for i in range(size if outcome == SCORED and len(expected_rows) else 0):
                    expected_rows[at, int(rules.column[i])] = work.explanation.expected[i]
                if score > 1:
                    nth = outliers[0]
                    outliers[0], outliers[nth + 1] = nth + 1, at
                    for column in range(values.shape[1]):
                        blame[nth, 0, column], blame[nth, 1, column] = math.nan, 0.0
                    for i in range(size):
                        blame[nth, 0, int(rules.column[i])] = work.explanation.expected[i]
                        blame[nth, 1, int(rules.column[i])] = work.explanation.share[i]
            codes[0, at] = key.incident.severity
            codes[INCIDENT, at], codes[FAULTS, at] = cursors[code, INCIDENT], cursors[code, FAULTS]
        if events:
            cursors[code, NEXT_ROW] = row
            todo[left, 0], todo[left, 1], todo[left, 2] = code, at, events
            left += 1
    return left


@entry
def summarise(keys: Longs, slots: Longs, states: Bytes, records: Longs) -> None:
    """Give each key's index into MODEL_STATES, and its count of records."""
    for place, slot in enumerate(slots):
        key = as_key(vector_at(keys[slot, KEY_ROW]), keys[slot, SIZE])
        rules = as_rules(vector_at(keys[slot, RULES]), keys[slot, SIZE])
        states[place], records[place] = key.ready * (1 + _is_pinned(rules, key)), key.records
