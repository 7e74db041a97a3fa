"""What CSV, Parquet and xlsx have in common: named columns, read a frame at a time."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, Batch, Status
from monitor.records.cells import is_flag, is_missing
from monitor.records.features import Sample, listed
from monitor.records.files.frames import FrameFields
from monitor.records.files.numerals import Numerals
from monitor.records.files.totals import Totals
from monitor.records.mapping import Mapping, compose, fields_in, refuse, text_fields, wanted_rows
from monitor.records.names import fold
from monitor.records.settings import FILE_NAME, KAFKA_KEY, RecordsSettings
from monitor.records.times import AmbiguousDateError, TimeReader

log = logging.getLogger(__name__)

_CELLS_IN_A_BATCH = 1 << 21
PROBLEM = "problem"
Types = dict[int, pl.DataType]


class Table:
    """A subclass sets `header` and `head`, and gives `chunks`. Each column is named by its place."""

    header: list[str]
    head: pl.DataFrame
    """The first rows, which `chunks` gives again."""
    labels: Collection[int] = ()
    """The columns that hold words."""
    numerals = Numerals()
    reread: Callable[[Collection[int]], Iterator[pl.DataFrame]] | None = None
    """Reads some columns from the start, to settle what the first rows leave open. A pipe cannot."""

    def __init__(self, name: str, settings: RecordsSettings, sample_rows: int) -> None:
        self.name, self.settings, self.sample_rows = name, settings, sample_rows
        self.units: dict[str, dict[str, str]] = {}
        self.passed: Counter[str] = Counter()
        """The lines that are no records, by what they are."""

    def chunks(self, used: Collection[int], types: Types, keep_empty: bool) -> Iterator[pl.DataFrame]:
        """Yield the rows, with a last column that says what is wrong with some.

        `types` is a hint, and `keep_empty` says that a row of empty cells is a record.
        """
        raise NotImplementedError

    def sample_every_series(self) -> None:
        """Make `head` the first rows of each series, as a file may list one after another."""
        settings, head = self.settings, self.head
        told = {*fields_in(settings.key), *fields_in(settings.tag.name if settings.tag else None)}
        places = {self._place(name, required=False) for name in told} - {-1}
        places |= {at for at in self.labels if 100 * len(head[:, at].rle()) <= len(head)}
        if places and len(head) >= self.sample_rows:
            kept, rank = head.clear(), pl.int_range(pl.len()).over(list(map(str, places))).rank("ordinal")
            for frame in self._look_ahead(range(len(self.header))):
                self.head = kept = pl.concat([kept, frame[head.columns]]).filter(rank <= len(head))

    @cached_property
    def _names(self) -> list[str]:
        return [name or f"Unnamed: {place}" for place, name in enumerate(self.header)]

    @cached_property
    def sample(self) -> Sample:
        if (settings := self.settings).tag:
            self.sample_every_series()
        if not len(head := self.head):
            raise MonitorError(f"{self.name} has a header and no rows")
        fields = self._fields(head, {name: self._place(name) for name in text_fields(settings)})
        wanted = wanted_rows(fields, settings, len(head))
        sample, names = Sample(int(wanted.sum())), self._names
        if settings.tag:
            tags = compose(fields, settings.tag.name, settings.tag.pattern)
            for row, value in enumerate(self._cells(head[:, self._place(settings.tag.value)])):
                if wanted[row] and (tag := tags.at(row)):
                    sample.cells[tag].append(value)
            return sample
        columns = {place: self._cells(head[:, place].filter(wanted)) for place in range(len(names))}
        empty = [at for at, cells in columns.items() if self.header[at] and all(map(is_missing, cells))]
        if empty and not settings.features:  # they may go on with numbers, and in a pipe that cannot be known
            columns |= {} if self.reread else dict.fromkeys(empty, [0.0] * len(head))
            for frame in self._look_ahead(empty):
                for place in empty:
                    columns[place] += self._cells(frame[str(place)].unique(maintain_order=True).head(100))
                if not (empty := [at for at in empty if all(map(is_missing, columns[at]))]):
                    break
        sample.cells |= {names[at]: it for at, it in columns.items() if self.header[at] or any(it)}
        return sample

    def _cells(self, column: pl.Series) -> list[Any]:
        """Return numbers as floats. One whose decimal mark is in doubt is refused later, if it is used."""
        if column.dtype != pl.String:
            return (column.cast(pl.String) if column.dtype.is_temporal() else column).to_list()
        values, _ = FrameFields({"": column}, replace(self.numerals, groups=".,"), False).numbers([""])
        pairs = zip(column, values[:, 0].tolist(), strict=True)
        return [cell if value != value or is_flag(cell) else value for cell, value in pairs]

    def _look_ahead(self, places: Collection[int]) -> Iterable[pl.DataFrame]:
        return self.reread(places) if self.reread else ()

    def batches(self, settings: RecordsSettings, label: str | None, position: int) -> Iterator[Batch]:
        key = None if settings.key == KAFKA_KEY else settings.key
        mapping = Mapping(settings, key, settings.time, label)
        numbers, texts = mapping.fields()
        optional = mapping.tags_or_fields() if settings.tag else []
        spare = settings.optional_fields().union(optional)
        places = {name: self._place(name, name not in spare) for name in (*numbers, *texts, *optional)}
        numbers = [name for name in numbers if places[name] >= 0]
        as_text = {places.get(name) for name in texts + optional}
        types: Types = {places[name]: pl.Float64() for name in numbers if places[name] not in as_text}
        for name in numbers:
            if doubt := self.numerals.doubt(self.head[:, places[name]]):
                raise MonitorError(f"{self.name}, column {name!r}: {doubt}")
        for name in fields_in(settings.time):
            types |= self._settle_times(name, places[name], mapping.time_reader)
        if not key:
            self._hint_at_a_key(places.values())
        used = {place for place in places.values() if place >= 0}
        totals = Totals(has_times=bool(settings.time))
        # With no time to tell, a key such as `Total` is a meter's name.
        has_label = bool(settings.time) or 0 not in map(places.get, fields_in(key))

        def decode(rows: pl.DataFrame) -> Batch:
            batch = mapping.blank(0, np.arange(position, position + len(rows)), np.full(len(rows), NO_TIME))
            bad = rows[PROBLEM].is_not_null().arg_true()
            refuse(batch, dict(zip(bad, rows[PROBLEM].drop_nulls(), strict=True)), Status.UNDECODABLE)
            return mapping.fill(batch, self._fields(rows, places))

        for frame in self.chunks(used, types, keep_empty=not texts and len(used) == len(self.header)):
            # A row of one reading grows to a row of every feature.
            for part in frame.iter_slices(_CELLS_IN_A_BATCH // len(mapping.columns)):
                batch = decode(part)
                if sums := totals.find(batch, part.get_column("0", default=None) if has_label else None):
                    self.passed["with totals"] += len(set(sums))
                    batch = decode(part.filter(~pl.int_range(pl.len()).is_in(sums)))
                position += len(batch)
                yield from filter(len, [batch])
        if passed := [f"{count:,} {what}" for what, count in self.passed.items() if count]:
            log.info("Lines of %s that are no records: %s.", self.name, "; ".join(passed))

    def _fields(self, frame: pl.DataFrame, places: dict[str, int]) -> FrameFields:
        absent = {name: self.name if name == FILE_NAME else None for name in places if places[name] < 0}
        columns = {
            name: pl.repeat(it, len(frame), dtype=pl.String, eager=True) for name, it in absent.items()
        }
        columns |= {name: frame[str(place)] for name, place in places.items() if place >= 0}
        # With a column for each sensor, an empty cell is how a table says that nothing was sent.
        return FrameFields(columns, self.numerals, empty_is_absent=not self.settings.tag)

    def _place(self, name: str, required: bool = True) -> int:
        """Return the column that a name means, whatever its case and spacing, or -1."""
        for choice in (name, *name.split("|")):
            for same in (str, fold):
                places = [at for at, heading in enumerate(self._names) if same(heading) == same(choice)]
                if len(places) > 1:
                    raise MonitorError(f"{self.name} has {len(places)} columns named {choice!r}. Rename one")
                if places:
                    return places[0]
        quality = self.settings.quality
        if name in (FILE_NAME, KAFKA_KEY) or not required or (quality and name == quality.field):
            return -1
        similar = get_close_matches(name, self.header, 1)
        advice = f"Did you mean {similar[0]!r}?" if similar else f"It has {listed(self.header)}."
        raise MonitorError(f"{self.name} has no column {name!r}. {advice}")

    def _settle_times(self, name: str, place: int, reader: TimeReader) -> Types:
        """Learn whether the day comes first. Return the type in which the column is fastest to read."""
        column = self.head[:, place]
        date = pl.col(str(place)).str.extract(r"^\s*(\d+\D\d+\D\d+)").drop_nulls()
        try:
            reader.settle(column, (frame.select(date.unique())[:, 0] for frame in self._look_ahead([place])))
        except AmbiguousDateError as doubt:
            raise MonitorError(f"{self.name}, column {name!r}: {doubt}") from None
        is_whole = column.dtype == pl.String and column.cast(pl.Int64, strict=False).count() == column.count()
        is_only_a_time = name == self.settings.time and name not in fields_in(self.settings.key)
        return {place: pl.Int64()} if is_whole and is_only_a_time and not reader.format else {}

    def _hint_at_a_key(self, used: Collection[int]) -> None:
        for place in (place for place in self.labels if place not in used):
            name, column = self.header[place], self.head[:, place].drop_nulls()
            if 1 < column.n_unique() <= len(column) / 2 and not is_flag(column[0]):
                log.warning("All rows share one model. If %r names the machine, give --key.", name)
                return
