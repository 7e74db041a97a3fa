"""A sample as columns, with each key's rows together and in the order in which they came."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from monitor.analysis.bounds import bounded
from monitor.core.types import Bools, Codes, Floats, Longs
from monitor.records.fields import Texts
from monitor.records.names import words_of


@dataclass(frozen=True)
class Column:
    name: str
    values: Floats
    """NaN where the cell is missing or is not a number."""
    texts: Texts | None = None
    """Only for a column that is mostly not numbers."""
    stray: int = 0
    """Cells of a numeric column that hold something else."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", bounded(self.values))

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.name)

    def is_named(self, words: str) -> bool:
        return not set(self.words).isdisjoint(words.split())

    @cached_property
    def present(self) -> Bools:
        return ~np.isnan(self.values) if self.texts is None else self.texts.codes >= 0

    @cached_property
    def codes(self) -> Longs:
        """Each row's value as a number from 0, or -1 where it is missing."""
        codes = np.full(len(self.values), -1)
        cells = self.values if self.texts is None else self.texts.codes
        codes[self.present] = np.unique(cells[self.present], return_inverse=True)[1]
        return codes

    @cached_property
    def distinct(self) -> int:
        return int(self.codes.max(initial=-1)) + 1

    @cached_property
    def is_whole(self) -> bool:
        return self.texts is None and bool((self.values[self.present] % 1 == 0).all())

    def take(self, rows: Longs | Bools) -> Self:
        texts = self.texts and Texts(self.texts.names, self.texts.codes[rows])
        return type(self)(self.name, self.values[rows], texts, self.stray)


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    key: Longs
    """Ascending."""
    time: Longs

    @classmethod
    def by_key(cls, columns: list[Column], key: Codes | Longs, time: Longs) -> Self:
        return cls(columns, np.unique(key, return_inverse=True)[1], time).take(np.argsort(key, kind="stable"))

    def __len__(self) -> int:
        return len(self.key)

    @property
    def keys(self) -> int:
        return len(np.unique(self.key))

    def take(self, rows: Longs | Bools) -> Self:
        return type(self)([column.take(rows) for column in self.columns], self.key[rows], self.time[rows])

    def steps(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each value that has a successor in its key, and that successor. Gaps are passed over."""
        known = ~np.isnan(values)
        values, key = values[known], self.key[known]
        follows = key[1:] == key[:-1]
        return values[:-1][follows], values[1:][follows]

    def standardised(self, values: Floats) -> Floats:
        """Return z-scores within each key, so that what sets machines apart is not taken for a relation."""
        deviation = values - group_means(values, self.key)
        spread = np.sqrt(group_means(deviation**2, self.key))
        # What is left of a constant is rounding error.
        return deviation / np.where(spread > 1e-12 * np.abs(values), spread, np.inf)


def group_means(values: Floats, group: Longs) -> Floats:
    """Return, for each row, the mean of the known values in its group."""
    known = ~np.isnan(values)
    means: Floats = np.bincount(group, np.where(known, values, 0)) / np.maximum(np.bincount(group, known), 1)
    return means[group]


def combined(*codes: Codes | Longs) -> Longs:
    """Number the distinct combinations of some columns of codes, each from -1."""
    joint = np.zeros(len(codes[0]), np.int64)
    for column in codes:
        joint = np.unique(joint * (int(column.max(initial=0)) + 2) + column + 1, return_inverse=True)[1]
    return joint


def determines(cause: Codes | Longs, effect: Codes | Longs) -> bool:
    """Return whether rows that agree in `cause` always agree in `effect`."""
    return bool(combined(cause, effect).max(initial=0) == combined(cause).max(initial=0))
