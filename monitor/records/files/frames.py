"""The columns of a table as fields. Polars reads what is regular, and `cells` and `times` read the rest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from monitor.core.types import NO_TIME, Bools, Codes, Floats, Longs
from monitor.records.cells import number, text
from monitor.records.fields import Problems, Texts, read_each
from monitor.records.files.numerals import EITHER_WAY, Numerals
from monitor.records.times import EARLIEST, LATEST, TimeReader


def _distinct(column: pl.Series) -> tuple[list[Any], Codes]:
    """Return the distinct values in order of arrival, and each row's index among them or -1."""
    values = column.drop_nulls().unique(maintain_order=True)
    if column.dtype == pl.String:
        codes = column.cast(pl.Enum(values)).to_physical()
    else:
        codes = column.replace_strict(values, pl.int_range(len(values), eager=True), default=None)
    return values.to_list(), codes.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def _read_rest(
    name: str, column: pl.Series, rows: Longs, read: Callable[[Any], float], missing: float
) -> tuple[Any, Problems]:
    """Read the given rows in Python, each distinct value once."""
    cells, codes = _distinct(column.gather(rows))
    values, problems = read_each(name, cells, read, missing)
    bad = np.isin(codes, list(problems))
    details = map(problems.__getitem__, codes[bad].tolist())
    return np.array(values)[codes], dict(zip(rows[bad].tolist(), details, strict=True))


class FrameFields:
    def __init__(self, columns: dict[str, pl.Series], numerals: Numerals, empty_is_absent: bool) -> None:
        self._columns, self._numerals, self._empty_is_absent = columns, numerals, empty_is_absent

    def numbers(self, names: Sequence[str]) -> tuple[Floats, Problems]:
        columns: list[pl.Series] = []
        problems: Problems = {}
        for name in names:
            column = self._columns[name]
            if column.dtype == pl.String:
                column, found = self._parse(name, column)
                problems = found | problems
            elif not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
                values, found = read_each(name, column.to_list(), number, np.nan)
                column, problems = pl.Series(values), found | problems
            columns.append(column.cast(pl.Float64).alias(str(len(columns))))
        return pl.DataFrame(columns).to_numpy(order="c", writable=True), problems

    def _parse(self, name: str, column: pl.Series) -> tuple[pl.Series, Problems]:
        points = self._numerals.points
        plain = column.str.replace(",", ".", literal=True) if "," in points else column
        values = plain.cast(pl.Float64, strict=False)
        unread = values.is_null() & column.is_not_null()
        if "." not in points:
            in_doubt = EITHER_WAY.replace("[.,]", "[.]") if points else EITHER_WAY
            unread |= column.str.contains(f"^{in_doubt}$").fill_null(False)
        if not unread.any():
            return values, {}
        rows = unread.arg_true().to_numpy().astype(np.int64)
        rest, problems = _read_rest(name, column, rows, self._numerals.read, np.nan)
        return values.scatter(rows, rest), problems

    def absent(self, name: str) -> Bools:
        return (self._columns[name].is_null() & self._empty_is_absent).to_numpy()

    def texts(self, name: str) -> Texts:
        cells, codes = _distinct(self._columns[name])
        return Texts.of(list(map(text, cells)), codes)

    def times(self, name: str, reader: TimeReader) -> tuple[Longs, Problems]:
        column = self._columns[name]
        times = _regular_times(column, reader)
        rows = np.flatnonzero(times == NO_TIME)
        if not len(rows) or not len(rows := rows[column.gather(rows).is_not_null().to_numpy()]):
            return times, {}
        if isinstance(column.dtype, pl.Datetime):  # Python has no datetime for some of these
            column = column.cast(pl.String)
        times[rows], problems = _read_rest(name, column, rows, reader.read, NO_TIME)
        return times, problems


def _regular_times(column: pl.Series, reader: TimeReader) -> Longs:
    """Read the times that are written like the first, and leave NO_TIME for the others."""
    if column.dtype == pl.String and not reader.format and len(first := column.drop_nulls().head(1)):
        if form := reader.form_of(first[0]):
            column = column.str.to_datetime(form, time_unit="us", strict=False)
            column = column.dt.replace_time_zone("UTC") if form.endswith("Z") else column
        elif first.cast(pl.Float64, strict=False).count():
            whole = column.cast(pl.Int64, strict=False)
            column = whole if whole.count() == column.count() else column.cast(pl.Float64, strict=False)
    if isinstance(column.dtype, pl.Datetime):
        if not column.dtype.time_zone:
            if (offset := reader.zone.utcoffset(None)) is None:
                column = column.dt.replace_time_zone(str(reader.zone), ambiguous="null", non_existent="null")
            column = column - offset if offset else column
        micros = column.dt.epoch("us").fill_null(NO_TIME).to_numpy()
        return np.where((micros >= EARLIEST // 1000) & (micros <= LATEST // 1000), micros * 1000, NO_TIME)
    if column.dtype.is_numeric() and not reader.format:
        kind = pl.Int64 if column.dtype.is_integer() else pl.Float64
        return reader.from_numbers(column.cast(kind, strict=False).fill_null(NO_TIME).to_numpy())
    return np.full(len(column), NO_TIME)
