"""From named fields to a batch: the one place that knows what the settings say about a row."""

import logging
import re
from fnmatch import translate
from functools import cache

import numpy as np

from monitor.core.text import printable
from monitor.core.types import NO_TIME, Batch, Bools, Codes, Floats, Longs, Rejection, Status
from monitor.records.cells import DECIMAL_ADVICE, show
from monitor.records.fields import CellFields, Fields, Problems, Texts, as_objects, combinations
from monitor.records.settings import RecordsSettings
from monitor.records.summer_time import RepeatedHour
from monitor.records.times import TimeReader

log = logging.getLogger(__name__)

MAX_MODE_LENGTH = 64
MAX_LABEL_LENGTH = 128
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def fields_in(template: str | None) -> list[str]:
    """Return the fields that a key, a time or a tag's name is made of."""
    return (_PLACEHOLDER.findall(template) or [template]) if template else []


def text_fields(settings: RecordsSettings) -> list[str]:
    """Return the fields that say what a row is, as opposed to what it measured."""
    names = [*fields_in(settings.key), *fields_in(settings.time), *settings.where]
    names += [settings.quality.field] if settings.quality else []
    names += fields_in(settings.tag.name) if settings.tag else []
    return names


def label_fields(settings: RecordsSettings) -> list[str]:
    return [name for template in settings.labels.values() for name in fields_in(template)]


def compose(fields: Fields, template: str, pattern: str | None) -> Texts:
    """Fill a template from each row, and keep the part that the pattern's group finds."""
    parts = [fields.texts(name) for name in fields_in(template)]
    texts = parts[0]
    if _PLACEHOLDER.search(template):
        form = _PLACEHOLDER.sub("%s", template.replace("%", "%%"))
        fillings, codes = combinations(parts)
        texts = Texts.of([None if None in each else form % each for each in fillings], codes)
    if pattern:
        search = re.compile(pattern).search
        # The cut bounds what a pattern that backtracks can cost.
        texts = texts.map(lambda name: (found[1] or None) if (found := search(name[:4097])) else None)
    return texts


class _Composed(CellFields):
    """Fields whose names are templates."""

    def __init__(self, parts: Fields) -> None:
        self._parts = parts

    def cells(self, name: str) -> list[str | None]:
        texts = compose(self._parts, name, None)
        return list(map([*texts.names, None].__getitem__, texts.codes.tolist()))


@cache
def _wildcards(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)", re.IGNORECASE)


def wanted_rows(fields: Fields, settings: RecordsSettings, rows: int) -> Bools:
    """Return the rows that pass `where`."""
    wanted = np.ones(rows, bool)
    for name, patterns in settings.where.items():
        wanted &= fields.texts(name).test(_wildcards(patterns).match)
    return wanted


def refuse(batch: Batch, problems: Problems, status: Status) -> None:
    """Refuse rows, each for its own cause, unless something else has befallen them already."""
    for row, detail in problems.items():
        if not batch.status[row]:
            batch.status[row] = status
            batch.rejections.append(
                Rejection(int(batch.partition[row]), int(batch.position[row]), status, detail)
            )


class Mapping:
    def __init__(
        self, settings: RecordsSettings, key: str | None, time: str | None, label: str | None
    ) -> None:
        self._settings, self._key, self._time, self._label = settings, key, time, label
        self._inputs, self._mode_fields = settings.inputs(), settings.mode_fields
        self._numeric = [each.field for each in self._inputs if each.equals is None]
        self._column_of = {each.field: at for at, each in enumerate(self._inputs) if each.equals is None}
        self.columns = tuple(each.column for each in self._inputs)
        self._told: set[str] = set()
        self.time_reader, self._repeated_hour = TimeReader(settings), RepeatedHour()

    def fields(self) -> tuple[list[str], list[str]]:
        """Return the fields that are read as numbers, and those read as text or time."""
        settings = self._settings
        label = [self._label] if self._label else []
        if settings.tag:
            return [settings.tag.value, *label], list(
                dict.fromkeys(text_fields(settings) + label_fields(settings))
            )
        return self._numeric + label, list(
            dict.fromkeys(text_fields(settings) + self.tags_or_fields() + label_fields(settings))
        )

    def tags_or_fields(self) -> list[str]:
        """Return the names whose text is compared or picks the mode. With `tag`, each may be a tag's."""
        compared = [each.field for each in self._inputs if each.equals is not None]
        return compared + self._mode_fields

    def blank(self, partition: int, position: Longs, arrived: Longs, index: Codes | None = None) -> Batch:
        """Return a batch that knows only where its rows came from."""
        rows = len(position)
        zeros = np.zeros(rows, np.int32)
        return Batch(
            self.columns, np.empty((0, 0)), [""], zeros, arrived.copy(), arrived, np.zeros(rows, np.uint8),
            zeros + partition, position, zeros.copy() if index is None else index, zeros + 1,
        )  # fmt: skip

    def fill(self, batch: Batch, fields: Fields) -> Batch:
        settings = self._settings
        if settings.where:
            _skip(batch, ~wanted_rows(fields, settings, len(batch)), Status.FILTERED)
        tags = compose(fields, settings.tag.name, settings.tag.pattern) if settings.tag else None
        problems = self._read_tagged(batch, fields, tags) if tags else self._read_wide(batch, fields)
        self._read_texts(batch, fields, tags)
        if settings.quality:
            quality = fields.texts(settings.quality.field)
            bad = (quality.codes >= 0) & ~quality.test(_wildcards(settings.quality.good).match)
            batch.values[bad] = np.nan
            problems = {row: detail for row, detail in problems.items() if not bad[row]}
            if batch.mode is not None:
                batch.mode[bad] = -1
        if self._key:
            self._read_key(batch, fields, self._key)
        if settings.labels:
            self._read_labels(batch, fields)
        if self._time:
            source = _Composed(fields) if _PLACEHOLDER.search(self._time) else fields
            times, bad_times = source.times(self._time, self.time_reader)
            np.copyto(batch.time, times, where=times != NO_TIME)
            if self.time_reader.repeated:
                self._repeated_hour.settle(batch, tags, self.time_reader.repeated)
                self.time_reader.repeated.clear()
            refuse(batch, bad_times, Status.BAD_TIME)
        if settings.format == "connect":  # base64 without padding looks like any other word
            problems = {
                row: f"{detail.removesuffix(DECIMAL_ADVICE)}{DECIMAL_ADVICE}"
                for row, detail in problems.items()
            }
        self._note_unreadable(batch, problems)
        if self._label:
            labels, bad_labels = fields.numbers([self._label])
            batch.label = labels[:, 0]
            refuse(batch, bad_labels, Status.BAD_VALUE)
        np.copyto(batch.values, np.nan, where=np.isinf(batch.values))
        return batch

    def _note_unreadable(self, batch: Batch, problems: Problems) -> None:
        """A reading that is no number is missing. A row that it leaves with nothing to score is refused."""
        batch.has_bad_reading = np.zeros(len(batch), bool)
        if not problems:
            return
        rows = np.fromiter(problems, np.int64)
        if not self._settings.assemble:
            empty = rows[~np.isfinite(batch.values[rows]).any(axis=1)].tolist()
            refuse(batch, {row: problems[row] for row in sorted(empty)}, Status.BAD_VALUE)
        rows = np.sort(rows[batch.status[rows] == Status.SCORED])
        batch.has_bad_reading[rows] = True
        for row in rows.tolist():
            if (field := problems[row].partition(": ")[0]) not in self._told:
                self._told.add(field)
                log.warning("%s. Such readings count as missing.", printable(problems[row]))

    def _read_wide(self, batch: Batch, fields: Fields) -> Problems:
        problems: Problems = {}
        if len(self._numeric) == len(self.columns):
            batch.values, problems = fields.numbers(self._numeric)
        else:
            batch.values = self._missing(batch)
            if self._numeric:
                batch.values[:, list(self._column_of.values())], problems = fields.numbers(self._numeric)
        if self._settings.assemble:
            batch.unsent = np.column_stack([fields.absent(each.field) for each in self._inputs])
        return problems

    def _read_tagged(self, batch: Batch, fields: Fields, tags: Texts) -> Problems:
        assert self._settings.tag
        column = np.array([*(self._column_of.get(name, -1) for name in tags.names), -1])[tags.codes]
        rows = np.flatnonzero(column >= 0)
        readings, problems = fields.numbers([self._settings.tag.value])
        batch.values = self._missing(batch)
        batch.values[rows, column[rows]] = readings[rows, 0]
        batch.unsent = np.ones(batch.values.shape, bool)
        batch.unsent[rows, column[rows]] = False
        return {row: f"{tags.at(row)}, {detail}" for row, detail in problems.items() if column[row] >= 0}

    def _read_texts(self, batch: Batch, fields: Fields, tags: Texts | None) -> None:
        """Read the mode and the comparisons with text, and skip the rows that tell us nothing."""
        for column, each in enumerate(self._inputs if len(self._numeric) < len(self.columns) else ()):
            if each.equals is not None:
                texts = self._text_of(each.field, fields, tags)
                batch.values[:, column] = np.where(texts.codes < 0, np.nan, texts.test(each.equals.__eq__))
                if batch.unsent is not None:
                    batch.unsent[:, column] = texts.codes < 0
        if parts := {name: self._mode_in(name, batch, fields, tags) for name in self._mode_fields}:
            # Only the key's owner knows its groups, and so which of several fields is its mode.
            modes = as_objects(parts) if len(parts) > 1 else parts.popitem()[1]
            batch.modes, batch.mode = modes.names, modes.codes
        if batch.unsent is not None:
            silent: Bools = np.all(batch.unsent, axis=1) & (True if batch.mode is None else batch.mode < 0)
            _skip(batch, silent, Status.FILTERED if tags else Status.NO_VALUES)

    def _mode_in(self, name: str, batch: Batch, fields: Fields, tags: Texts | None) -> Texts:
        modes = self._text_of(name, fields, tags)
        too_long = modes.test(lambda mode: len(mode) > MAX_MODE_LENGTH)
        detail = f"{name}: a mode may have at most {MAX_MODE_LENGTH} characters"
        refuse(batch, dict.fromkeys(np.flatnonzero(too_long).tolist(), detail), Status.BAD_MODE)
        return modes.map(lambda mode: mode if len(mode) <= MAX_MODE_LENGTH else None)

    def _read_labels(self, batch: Batch, fields: Fields) -> None:
        parts = {name: compose(fields, field, None) for name, field in self._settings.labels.items()}
        sets = as_objects({name: it.map(lambda text: text[:MAX_LABEL_LENGTH]) for name, it in parts.items()})
        batch.label_sets, batch.label_set = sets.names, sets.codes

    def _text_of(self, name: str, fields: Fields, tags: Texts | None) -> Texts:
        """Return a field's text or, in rows that are readings of a tag of that name, their value's."""
        own = fields.texts(name)
        if not (tags and self._settings.tag and name in tags.names):
            return own
        value = fields.texts(self._settings.tag.value)
        is_reading = tags.test(name.__eq__) & (value.codes >= 0)
        return Texts.of(
            own.names + value.names, np.where(is_reading, value.codes + len(own.names), own.codes)
        )

    def _read_key(self, batch: Batch, fields: Fields, template: str) -> None:
        pattern, longest = self._settings.key_pattern, self._settings.limits.key_length
        keys = found = compose(fields, template, pattern)
        if max(map(len, keys.names), default=0) > longest or "\ufffd" in "".join(keys.names):
            keys = keys.map(lambda key: key if len(key) <= longest and "\ufffd" not in key else None)
        batch.keys, batch.key = keys.names, keys.codes
        if keys.codes.min(initial=0) < 0:
            rows = np.flatnonzero((keys.codes < 0) & (batch.status == 0)).tolist()
            problems = {row: f"{template}: {_key_problem(found.at(row), longest, pattern)}" for row in rows}
            refuse(batch, problems, Status.BAD_KEY)

    def _missing(self, batch: Batch) -> Floats:
        return np.full((len(batch), len(self.columns)), np.nan)


def _key_problem(key: str | None, longest: int, pattern: str | None) -> str:
    if key is None:
        return "the key is missing" + (", or does not match records.key_pattern" if pattern else "")
    if len(key) > longest:
        return f"the key has {len(key)} characters, and records.limits.key_length is {longest}"
    return (
        f"the key {show(key)} has bytes that are not text. For a file, set records.file.encoding (--encoding)"
    )


def _skip(batch: Batch, rows: Bools, status: Status) -> None:
    batch.status[rows & (batch.status == 0)] = status
