"""Find the columns that say whose record it is, and when it was taken."""

import re
from collections.abc import Sequence
from heapq import nlargest
from itertools import combinations, product, takewhile

import numpy as np

from monitor.analysis.profile.columns import CLOCK_WORDS, is_label, is_metadata, is_quality
from monitor.analysis.profile.table import Column, combined
from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, SECOND, Longs
from monitor.records.times import AmbiguousDateError, TimeReader

MACHINE_WORDS = (
    "key device machine asset equipment unit host hostname node station pump turbine engine motor vehicle "
    "meter"
)
_KEY_WORDS = f"{MACHINE_WORDS} serial sensor id name"
_TRIED_CELLS = 50
_PLAUSIBLE = 63 * 10**7 * SECOND, 25 * 10**8 * SECOND
"""1990 to 2049. A number that strays outside counts from something else, such as a radio's start."""
_CALENDAR = "year yr yy yyyy", "month mo mm", "day dy dd", "hour hr hh", "minute min mn mm", "second sec ss"
_CLOCK = re.compile(r"\d\d?:\d\d[\d:.,]*( ?[AaPp][Mm])?")
_LEAST_ROWS_OF_A_KEY = 3
_MOST_KEY_FIELDS, _MOST_TRIED = 3, 7


def read_times(column: Column, reader: TimeReader) -> Longs:
    """Return NO_TIME for each cell that is no time."""
    if column.texts is None:
        return np.where(column.present, reader.from_numbers(np.nan_to_num(column.values)), NO_TIME)
    _settle(column, reader)
    times = [_read(text, reader, column.name) for text in column.texts.names]
    return np.array([*times, NO_TIME], np.int64)[column.texts.codes]


def _settle(column: Column, reader: TimeReader) -> None:
    assert column.texts
    try:
        reader.settle(column.texts.names)
    except AmbiguousDateError as error:
        raise MonitorError(f"{column.name}: {error}") from None


def _read(text: str, reader: TimeReader, field: str) -> int:
    try:
        return reader.read(text)
    except AmbiguousDateError as error:
        raise MonitorError(f"{field}: {error}") from None
    except ValueError:
        return NO_TIME


def find_time(columns: Sequence[Column], reader: TimeReader) -> str | None:
    """Of the columns that hold times, return a fine one: a date before a number, an outer before an inner.

    Where the dates have a clock beside them, return a template of both.
    """
    clocks = [column for column in columns if column.present.mean() > 0.5 and _is_time(column, reader)]
    if not clocks:
        return _from_calendar(columns)
    finest = max(column.distinct for column in clocks)

    def rank(column: Column) -> tuple[bool, ...]:
        is_fine, is_outer = 2 * column.distinct >= finest, "." not in column.name
        return (
            is_fine,
            column.texts is not None,
            not is_metadata(column),
            column.is_named(CLOCK_WORDS),
            is_outer,
        )

    if (best := max(clocks, key=rank)).texts and ":" not in best.texts.names[0]:
        for column in columns:
            if column.texts and column.distinct > 1 and _CLOCK.fullmatch(column.texts.names[0]):
                return f"{{{best.name}}} {{{column.name}}}"
    return best.name


def _from_calendar(columns: Sequence[Column]) -> str | None:
    """Return a template for a year, a month, a day and so on, in neighbouring columns."""
    for start, year in enumerate(columns):
        pairs = takewhile(
            lambda pair: " ".join(pair[0].words) in pair[1].split(),
            zip(columns[start:], _CALENDAR, strict=False),
        )
        parts = [f"{{{column.name}}}" for column, _ in pairs if column.is_whole]
        if len(parts) >= 3 and (year.values >= 1990).any():
            return "{}-{}-{} {}:{}:{}".format(*parts, "00", "00", "00")
    return None


def _is_time(column: Column, reader: TimeReader) -> bool:
    if column.texts is not None:
        _settle(column, reader)
        tried = column.texts.names[:_TRIED_CELLS]
        return 2 * sum(_read(text, reader, column.name) != NO_TIME for text in tried) > len(tried)
    # Without a name to go by, only one that says nothing else: a byte counter is as large, and rises too.
    if not (column.is_named(CLOCK_WORDS) or column.words in (["t"], ["at"], ["when"])):
        return False
    times = reader.from_numbers(column.values[column.present])
    return bool(((times > _PLAUSIBLE[0]) & (times < _PLAUSIBLE[1])).mean() > 0.9)


def find_key(columns: Sequence[Column], time: Longs, known: Longs, sensor: Longs) -> list[Column]:
    """Return the columns that split the rows into series, beyond the `known` key and the `sensor`.

    The evidence is that time only moves on within a series. Where that tells nothing, the name decides.
    """
    candidates = nlargest(_MOST_TRIED, filter(_could_be_key, columns), key=_rank_of_name)
    start = combined(known, sensor)
    chosen: tuple[Column, ...] = ()
    least = _disorder(start, time)
    # A bare number that splits the series may be just that, their number. So words and names come first.
    telling = [it for it in candidates if (it.texts is not None or _rank_of_name(it)) and not is_metadata(it)]
    for tried, size in product((telling, candidates), range(1, _MOST_KEY_FIELDS + 1)):
        better = []
        for group in combinations(tried, size) if least else ():
            key = combined(start, *(column.codes for column in group))
            # Any column splits ties a little, so one without a telling name has to split them all.
            needed = least * (0.9 if size == 1 and _rank_of_name(group[0]) else 0.01)
            if key.max() < len(key) / _LEAST_ROWS_OF_A_KEY and (left := _disorder(key, time)) < needed:
                better.append((left, group))
        least, chosen = min(better, key=lambda pair: pair[0], default=(least, chosen))
    if chosen or known.any():
        return [column for column in columns if any(column is each for each in chosen)]
    named = [column for column in telling if _rank_of_name(column)]
    if not named and (time == NO_TIME).all():
        named = [column for column in candidates if _takes_turns(column)]
    return [max(named, key=lambda column: (column.distinct > 1, _rank_of_name(column)))] if named else []


def _could_be_key(column: Column) -> bool:
    is_repeated = column.distinct <= len(column.values) / _LEAST_ROWS_OF_A_KEY
    if not is_repeated or column.present.mean() < 0.95 or is_label(column) or is_quality(column):
        return False
    if column.texts is not None or (column.is_whole and _rank_of_name(column)):
        return True
    # The numbers of machines come up about equally often, and those of a reading do not.
    counts = np.bincount(column.codes[column.present])
    return column.is_whole and column.distinct > 1 and bool(2 * counts.min() > counts.max())


def _rank_of_name(column: Column) -> int:
    """Return 0 unless it is named like a key. `pump_id` is, and `pump_speed` is not."""
    words = [word for word in column.words if word not in ("no", "nr", "number")]
    names = _KEY_WORDS.split()
    if not words or words[-1] not in names:
        return 0
    # `sensor_3` is a reading.
    if column.texts is None and column.name[-1].isdigit():
        return 0
    # `height_unit` is a unit of measure, and so is a `unit` of m3/h.
    is_measure = len(words) > 1 and column.distinct == 1
    if words[-1] == "unit" and (is_measure or (column.texts and re.search("[/%°]", column.texts.names[0]))):
        return 0
    return len(names) - min(names.index(word) for word in words if word in names)


def _disorder(key: Longs, time: Longs) -> float:
    """Return the share of rows that are no later than the one before in their series."""
    order = np.argsort(key, kind="stable")
    key, time = key[order], time[order]
    follows = (key[1:] == key[:-1]) & (time[1:] != NO_TIME)
    # An export may list the newest first.
    stalls = min(((time[1:] <= time[:-1]) & follows).sum(), ((time[1:] >= time[:-1]) & follows).sum())
    return float(stalls / len(key))


def _takes_turns(column: Column) -> bool:
    """Return whether a text goes round its values in a fixed order, as a poller goes round its machines."""
    period = column.distinct
    return (
        column.texts is not None
        and period > 1
        and bool((column.codes[period:] == column.codes[:-period]).mean() > 0.9)
    )
