"""What CSV, Parquet and xlsx have in common: named columns, read a frame at a time."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, Batch, Status
from monitor.records.cells import is_flag, is_missing
from monitor.records.features import SAMPLE_ROWS, Sample, count_numbers, fold, listed
from monitor.records.fields import Problems
from monitor.records.files.frames import FrameFields
from monitor.records.files.numerals import Numerals
from monitor.records.mapping import Mapping, compose, fields_in, refuse, text_fields, wanted_rows
from monitor.records.settings import FILE_NAME, KAFKA_KEY, RecordsSettings
from monitor.records.times import TimeReader

log = logging.getLogger(__name__)

_CELLS_IN_A_BATCH = 1 << 21


@dataclass(slots=True)
class Chunk:
    frame: pl.DataFrame
    """Each column is named by its place in the header."""
    malformed: Problems = field(default_factory=dict)

    def cut(self, rows: int) -> Iterator["Chunk"]:
        for start in range(0, len(self.frame), rows):
            problems = {row - start: why for row, why in self.malformed.items() if 0 <= row - start < rows}
            yield Chunk(self.frame.slice(start, rows), problems)


class Table:
    """A subclass sets `header`, `head` and `numerals`, and gives `chunks`."""

    header: list[str]
    head: pl.DataFrame
    """The first rows, which `chunks` gives again."""
    numerals = Numerals()
    reopen: Callable[[], AbstractContextManager[Any]] | None = None
    """Starts a second reading, to settle what the first rows leave open. A pipe has none."""

    def __init__(self, name: str, settings: RecordsSettings, sample_rows: int) -> None:
        self.name, self.settings, self.sample_rows = name, settings, sample_rows

    def chunks(
        self, used: Collection[int], types: dict[int, pl.DataType], keep_empty: bool
    ) -> Iterator[Chunk]:
        """Yield the rows. `types` is a hint, and `keep_empty` says that a row of empty cells is a record."""
        raise NotImplementedError

    @cached_property
    def _names(self) -> list[str]:
        return [name or f"Unnamed: {place}" for place, name in enumerate(self.header)]

    @cached_property
    def sample(self) -> Sample:
        settings, head = self.settings, self.head
        if not len(head):
            raise MonitorError(f"{self.name} has a header and no rows")
        places = {name: self._place(name) for name in text_fields(settings) if name != KAFKA_KEY}
        fields = self._fields(head, places)
        wanted = wanted_rows(fields, settings, len(head))
        sample = Sample(int(wanted.sum()))
        if settings.tag:
            tags = compose(fields, settings.tag.name, settings.tag.pattern)
            for row, value in enumerate(self._cells(head[:, self._place(settings.tag.value)])):
                if wanted[row] and (tag := tags.at(row)):
                    sample.cells[tag].append(value)
            return sample
        for place, name in enumerate(self._names):
            cells = self._cells(head[:, place].filter(wanted))
            if self.header[place] or any(count_numbers(cells)):
                sample.cells[name] = cells
            if 2 * len(self._doubts(cells)) >= count_numbers(cells)[1] > 0:
                sample.presumed.append(name)
        empty = [name for name, cells in sample.cells.items() if all(map(is_missing, cells))]
        if empty and not settings.features and (len(head) >= self.sample_rows or not self.reopen):
            sample.presumed += self._numeric_later(empty)
        return sample

    def _cells(self, column: pl.Series) -> list[Any]:
        if column.dtype.is_temporal():
            return column.cast(pl.String).to_list()
        if column.dtype != pl.String:
            return column.to_list()
        values, problems = FrameFields({"": column}, self.numerals, False).numbers([""])
        return [
            cell if row in problems or value != value or is_flag(cell) else value
            for row, (cell, value) in enumerate(zip(column.to_list(), values[:, 0].tolist(), strict=True))
        ]

    def _numeric_later(self, names: list[str]) -> list[str]:
        """Of columns that begin empty, return those that go on with numbers. In a pipe, any may."""
        if not self.reopen:
            return names
        waiting, numeric = {self.header.index(name): name for name in names}, []
        for frame in self._look_ahead(list(waiting)):
            for place, name in list(waiting.items()):
                cells = frame[str(place)].drop_nulls().unique(maintain_order=True).head(SAMPLE_ROWS)
                numbers, others = count_numbers(self._cells(cells))
                numeric += [name] * (numbers > others)
                if numbers or others:
                    del waiting[place]
            if not waiting:
                break
        return numeric

    def _look_ahead(self, places: list[int]) -> Iterator[pl.DataFrame]:
        if self.reopen:
            with self.reopen() as twin:
                yield from (chunk.frame for chunk in twin.chunks(places, {}, False))

    def batches(self, settings: RecordsSettings, label: str | None, position: int) -> Iterator[Batch]:
        key = None if settings.key == KAFKA_KEY else settings.key
        mapping = Mapping(settings, key, settings.time, label)
        numbers, texts = mapping.fields()
        optional = [settings.quality.field] if settings.quality else []
        if settings.tag:
            optional += mapping.tags_or_fields()
        places = {
            name: self._place(name, required=name not in optional)
            for name in (*numbers, *texts, *optional)
            if name != KAFKA_KEY
        }
        types: dict[int, pl.DataType] = {places[name]: pl.Float64() for name in numbers if name not in texts}
        types = {
            place: kind for place, kind in types.items() if place not in map(places.get, texts + optional)
        }
        for name in numbers:
            if doubts := self._doubts(self._cells(self.head[:, places[name]])):
                raise MonitorError(f"{self.name}, column {name!r}: {doubts[0]}")
        for name in fields_in(settings.time):
            types |= self._settle_times(name, places[name], mapping.time_reader)
        if not key:
            self._hint_at_a_key(places.values())
        used = {place for place in places.values() if place >= 0}
        for chunk in self.chunks(used, types, keep_empty=not texts and len(used) == len(self.header)):
            # A row of one reading grows to a row of every feature.
            for part in chunk.cut(_CELLS_IN_A_BATCH // len(mapping.columns)):
                rows = len(part.frame)
                batch = mapping.blank(0, np.arange(position, position + rows), np.full(rows, NO_TIME))
                refuse(batch, part.malformed, Status.UNDECODABLE)
                yield mapping.fill(batch, self._fields(part.frame, places))
                position += rows

    def _fields(self, frame: pl.DataFrame, places: dict[str, int]) -> FrameFields:
        columns = {
            name: frame[str(place)]
            if place >= 0
            else pl.repeat(self.name if name == FILE_NAME else None, len(frame), dtype=pl.String, eager=True)
            for name, place in places.items()
        }
        # With a column for each sensor, an empty cell is how a table says that nothing was sent.
        return FrameFields(columns, self.numerals, empty_is_absent=not self.settings.tag)

    def _place(self, name: str, required: bool = True) -> int:
        """Return the column that a name means, whatever its case and spacing, or -1."""
        for choice in (name, *name.split("|")):
            for same in (str, fold):
                places = [at for at, heading in enumerate(self._names) if same(heading) == same(choice)]
                if len(places) > 1:
                    raise MonitorError(
                        f"{self.name} has {len(places)} columns named {choice!r}. Rename all but one"
                    )
                if places:
                    return places[0]
        quality = self.settings.quality
        if name == FILE_NAME or not required or (quality and name == quality.field):
            return -1
        similar = get_close_matches(name, self.header, 1)
        advice = f"Did you mean {similar[0]!r}?" if similar else f"It has {listed(self.header)}."
        raise MonitorError(f"{self.name} has no column {name!r}. {advice}")

    def _doubts(self, cells: list[Any]) -> list[str]:
        """Return what is ambiguous about each cell that could be two numbers."""
        return [doubt for cell in cells if isinstance(cell, str) and (doubt := self.numerals.doubt(cell))]

    def _settle_times(self, name: str, place: int, reader: TimeReader) -> dict[int, pl.DataType]:
        """Learn whether the day comes first. Return the type in which the column is fastest to read."""
        column = self.head[:, place]
        if doubt := reader.doubt_about_numbers(column):
            raise MonitorError(f"{self.name}, column {name!r}: {doubt}")
        if column.dtype != pl.String or reader.format:
            return {}
        if column.cast(pl.Int64, strict=False).count() == column.count():
            is_only_a_time = name == self.settings.time and name not in fields_in(self.settings.key)
            return {place: pl.Int64()} if is_only_a_time else {}
        # A file that starts on 01/01 shows its order only later, so the head need not be in doubt.
        doubt = None
        for frame in chain([self.head], self._look_ahead([place])):
            dates = frame[str(place)].str.extract(r"^\s*(\d+\D\d+\D\d+)").drop_nulls()
            reader.learn_date_order(dates := dates.unique(maintain_order=True))
            if not reader.needs_date_order(column.drop_nulls()):
                return {}
            doubt = doubt or reader.doubt_about(dates)
        if doubt:
            raise MonitorError(f"{self.name}, column {name!r}: {doubt}")
        return {}

    def _hint_at_a_key(self, used: Collection[int]) -> None:
        for place, name in enumerate(self.header):
            column = self.head[:, place].drop_nulls()
            if place not in used and column.dtype == pl.String and 1 < column.n_unique() <= len(column) / 2:
                cells = self._cells(column)
                if not count_numbers(cells)[0] and not any(map(is_flag, cells)) and "time" not in fold(name):
                    log.warning("All rows share one model. If %r names the machine, give --key.", name)
                    return
