"""Rows whose fields can be read by name, a whole column at a time, whatever they were parsed from."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from types import NoneType
from typing import Any, Protocol, Self, TypeVar

import msgspec
import numpy as np

from monitor.core.types import NO_TIME, Bools, Codes, Floats, Longs
from monitor.records.cells import ABSENT, Absent, number, text
from monitor.records.times import TimeReader

Problems = dict[int, str]
"""What is wrong, by row."""
_Item = TypeVar("_Item", bound=Hashable)


def factorize(items: Sequence[_Item]) -> tuple[list[_Item], Codes]:
    """Return the distinct items, and each item's index among them."""
    index: defaultdict[_Item, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(index.__getitem__, items), np.int32, len(items))
    return list(index), codes


@dataclass(slots=True)
class Texts:
    """A column of text, so that work is done once for each distinct value."""

    names: list[str]
    codes: Codes
    """Index into `names`, or -1."""

    @classmethod
    def of(cls, names: list[Any], codes: Codes) -> Self:
        """Build from names that may repeat or be None."""
        distinct = dict.fromkeys(names)
        if len(distinct) == len(names) and None not in distinct:
            return cls(names, codes)
        distinct.pop(None, None)
        index = dict(zip(distinct, count()))
        return cls(list(index), np.array([*(index.get(name, -1) for name in names), -1], np.int32)[codes])

    def map(self, change: Callable[[str], str | None]) -> Self:
        return self.of(list(map(change, self.names)), self.codes)

    def test(self, holds: Callable[[str], object]) -> Bools:
        """Return the rows that have a text for which `holds`."""
        passed: Bools = np.array([*map(holds, self.names), False], bool)[self.codes]
        return passed

    def at(self, row: int) -> str | None:
        return self.names[self.codes[row]] if self.codes[row] >= 0 else None


def combinations(parts: Sequence[Texts]) -> tuple[list[tuple[str | None, ...]], Codes]:
    """Return the distinct rows of several columns, and each row's index among them."""
    combined = parts[0].codes.astype(np.int64)
    for other in parts[1:]:
        combined = np.unique(combined, return_inverse=True)[1] * (len(other.names) + 1) + other.codes
    _, rows, codes = np.unique(combined, return_index=True, return_inverse=True)
    return [tuple(part.at(row) for part in parts) for row in rows.tolist()], codes.astype(np.int32)


def as_objects(parts: dict[str, Texts]) -> Texts:
    """Return several columns as one, whose texts are JSON objects of the members that a row has."""
    rows, codes = combinations(list(parts.values()))
    objects = ({name: value for name, value in zip(parts, row, strict=True) if value} for row in rows)
    return Texts.of([json.dumps(each) if each else None for each in objects], codes)


@lru_cache(1 << 14)
def members_of(text: str) -> dict[str, str]:
    """Read a text of `as_objects`. The result is shared, so leave it unchanged."""
    try:
        return msgspec.json.decode(text, type=dict[str, str])
    except ValueError:
        return {}


class Fields(Protocol):
    def numbers(self, names: Sequence[str]) -> tuple[Floats, Problems]:
        """Return a new array of rows by names, not finite where a value is missing."""

    def absent(self, name: str) -> Bools: ...

    def texts(self, name: str) -> Texts: ...

    def times(self, name: str, reader: TimeReader) -> tuple[Longs, Problems]: ...


def read_each(
    name: str, cells: Iterable[Any], read: Callable[[Any], float], missing: float
) -> tuple[list[float], Problems]:
    """The slow way, for columns with something unusual in them."""
    values, problems = [], {}
    for row, cell in enumerate(cells):
        try:
            values.append(read(cell))
        except ValueError as error:
            values.append(missing)
            problems[row] = f"{name}: {error}"
    return values, problems


class CellFields:
    """Fields whose columns are lists of Python values."""

    def cells(self, name: str) -> Sequence[Any]:
        raise NotImplementedError

    def numbers(self, names: Sequence[str]) -> tuple[Floats, Problems]:
        columns = []
        problems: Problems = {}
        for name in names:
            cells = self.cells(name)
            try:
                columns.append(np.fromiter(cells, np.float64, len(cells)))
            except (ValueError, TypeError, OverflowError):
                values, found = read_each(name, cells, number, np.nan)
                columns.append(np.array(values))
                problems = found | problems
        return np.array(columns).T.copy(), problems

    def absent(self, name: str) -> Bools:
        return np.array([cell is ABSENT for cell in self.cells(name)], bool)

    def texts(self, name: str) -> Texts:
        cells = self.cells(name)
        # A list has no hash, and True has that of 1.
        if set(map(type, cells)) - {Absent, NoneType} not in (set(), {str}, {int}, {bool}):
            cells = list(map(text, cells))
        distinct, codes = factorize(cells)
        return Texts.of(list(map(text, distinct)), codes)

    def times(self, name: str, reader: TimeReader) -> tuple[Longs, Problems]:
        cells = self.cells(name)
        kinds = set(map(type, cells))
        if kinds in ({int}, {float}) and not reader.format:
            try:
                times = reader.from_numbers(np.fromiter(cells, kinds.pop(), len(cells)))
                if times.min() != NO_TIME:
                    return times, {}
            except OverflowError:
                pass
        if kinds == {str} and (regular := reader.from_iso(cells)) is not None:
            return regular, {}
        values, problems = read_each(name, cells, reader.read, NO_TIME)
        return np.array(values, np.int64), problems
