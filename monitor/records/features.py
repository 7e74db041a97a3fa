"""Choose features when the config names none: the fields that are numbers in most of a sample."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from monitor.core.errors import MonitorError
from monitor.core.types import Messages
from monitor.records.cells import is_flag, is_missing, number
from monitor.records.documents import Documents
from monitor.records.expression import Input, parse
from monitor.records.formats import format_for
from monitor.records.mapping import compose, label_fields, text_fields, wanted_rows
from monitor.records.names import fold, matching
from monitor.records.settings import RecordsSettings

log = logging.getLogger(__name__)

_CLOCK_REASON = "named like a time or a row number"
_CLOCK_OR_COUNTER = re.compile(
    r"[_@]*((event|source|unix|epoch)?_?(time|ts|timestamp|datetime|date|epoch)_?(s|ms|us|ns|utc)?)"
    r"|unnamed:_\d+"
)
_LISTED = 12
SAMPLE_ROWS = 1000
TAGGED_SAMPLE_ROWS = 20_000
"""Where each row is one reading, it takes more rows to meet every sensor."""


@dataclass(slots=True)
class Sample:
    rows: int = 0
    cells: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    """Each field's values, from the rows that mention it."""
    descriptive: list[str] = field(default_factory=list)
    """Fields that the format says are no measurements."""


def is_named_like_a_clock(name: str) -> bool:
    return bool(_CLOCK_OR_COUNTER.fullmatch(fold(name.rpartition(".")[2])))


def listed(names: Sequence[str], most: int = _LISTED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:80]) for name in names[:most]) + more


def sample_fields(settings: RecordsSettings, sample: Sequence[Messages]) -> Sample:
    """Gather the values in some messages, or say why none can be read."""
    form, found, complaint = format_for(settings), Sample(), None
    for messages in sample:
        documents = Documents(messages, form, settings)
        complaint = complaint or next(
            (each.detail for each in documents.verdicts.values() if each.detail), None
        )
        for _, values in values_by_row(documents, settings):
            for name, value in values.items():
                found.cells[name].append(value)
            found.rows += 1
    found.descriptive = form.descriptive_among(found.cells)
    if not found.rows:
        count = sum(map(len, sample))
        cause = f"The first problem: {complaint}" if complaint else "Check records.rows, where and tag"
        raise MonitorError(f"none of the first {count} records gives a row as {settings.format}. {cause}.")
    return found


def values_by_row(documents: Documents, settings: RecordsSettings) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the values of each sound row that passes `where`, named as features would be."""
    wanted = wanted_rows(documents, settings, len(documents.message))
    if settings.tag:
        tags = compose(documents, settings.tag.name, settings.tag.pattern)
        readings = enumerate(documents.cells(settings.tag.value))
        rows = [(row, {tag: value}) for row, value in readings if (tag := tags.at(row))]
    else:
        rows = list(documents.leaves())
    return ((row, values) for row, values in rows if wanted[row] and row not in documents.verdicts)


def spoken_for(settings: RecordsSettings) -> list[str]:
    """Return the fields that have another use than to be a feature."""
    names = [] if settings.tag else [each for name in text_fields(settings) for each in name.split("|")]
    names += [*settings.derive, *settings.derived_from(), *settings.mode_fields, *label_fields(settings)]
    if settings.running:  # a flag that only says whether it runs
        condition = parse(settings.running.when)
        names += [condition.field] if isinstance(condition, Input) else []
    return names


def count_numbers(cells: Sequence[Any]) -> tuple[int, int]:
    """Return how many of the cells are numbers, and how many are something else. Missing ones are neither."""
    numbers = others = 0
    for cell in cells:
        if not is_missing(cell):
            try:
                number(cell)
                is_number = not is_flag(cell)
            except ValueError:
                is_number = False
            numbers += is_number
            others += not is_number
    return numbers, others


def choose_among(sample: Sample, settings: RecordsSettings, label: str | None = None) -> list[str]:
    """Return the features in an order that depends on their names alone."""
    taken = set(map(fold, [*spoken_for(settings), *sample.descriptive, *filter(None, [label])]))
    ignored = {pattern: matching(pattern, list(sample.cells)) for pattern in settings.ignore}
    if unmatched := [pattern for pattern, names in ignored.items() if not names]:
        log.warning("There is no field %s to ignore.", listed(unmatched))
    taken.update(fold(name) for names in ignored.values() for name in names)

    chosen, left_out = list(settings.derive), defaultdict(list)
    for name, cells in sample.cells.items():
        if fold(name) in taken:
            continue
        numbers, others = count_numbers(cells)
        if is_named_like_a_clock(name):
            left_out[_CLOCK_REASON].append(name)
        elif numbers <= others:
            left_out["mostly not numbers" if numbers else "not numbers" if others else "empty"].append(name)
        elif settings.assemble or 2 * len(cells) > sample.rows or len(cells) >= max(10, sample.rows / 20):
            chosen.append(name)
        else:
            left_out["in too few records"].append(name)

    reasons = "; ".join(f"{listed(names)} ({reason})" for reason, names in left_out.items())
    if not chosen:
        raise MonitorError(
            f"found no numeric field in the first {sample.rows} records. "
            + (f"Left out: {reasons}. " if reasons else "If each holds a list of rows, set records.rows. ")
            + "Name the fields to watch in records.features (--features)."
        )
    chosen = settings.under_new_names(chosen)
    chosen.sort(key=natural_order)
    settings.with_features(chosen)
    log.info("Features: %s.", listed(chosen, len(chosen)))
    if reasons:
        is_timeless = not settings.time and _CLOCK_REASON in left_out
        log.warning(
            "Left out: %s.%s", reasons, " To use a time, name it in records.time (--time)." * is_timeless
        )
    return chosen


def not_ignored(names: list[str], settings: RecordsSettings) -> list[str]:
    ignored = {name for pattern in settings.ignore for name in matching(pattern, names)}
    return [name for name in names if name not in ignored]


def natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), fold(name)), name
