"""Numbers as tables write them, with either decimal mark, with grouped thousands and with units.

Most cells can be read only one way. For those such as 1,234, the rest of the file decides.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

import polars as pl

from monitor.records.cells import number, show

NUMERAL = "(?:[-+−(] ?)?[.,]?[0-9](?:[0-9.,'’]|[ \xa0\u202f][0-9]{3})*(?:[eE][-+]?[0-9]+)?[-)]?"
UNIT = "[ \xa0\u202f]?[A-Za-z%°µμΩ℃℉‰$€][^ ,;0-9]{0,11}[23]?[^ ,;0-9]{0,6}"
_IN_DOUBT = "could have a decimal mark or grouped thousands. Set records.file.decimal (--decimal) to . or ,"
_PREFIXES = {"n": -9, "µ": -6, "μ": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9}
EITHER_WAY = r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}"
_EITHER_WAY = re.compile(EITHER_WAY)
_ONE_WAY = {
    point: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{point}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_NOT_DIGITS = re.compile(r"[^-+\deE]")
_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")


@dataclass(frozen=True, slots=True)
class Numerals:
    points: str = "."
    """The marks that are known to be decimal."""
    groups: str = ""
    """The mark that is known to group thousands."""

    @classmethod
    def with_point(cls, point: str) -> Self:
        return cls(point, ".,".replace(point, ""))

    @classmethod
    def of(cls, columns: Sequence[pl.Series], delimiter: str) -> Self:
        """Learn the marks from columns that mostly hold numbers."""
        cells = pl.concat([*columns, pl.Series([], dtype=pl.String)]).str.strip_chars()
        doubted = cells.str.extract(f"^{EITHER_WAY}$")
        fits = {mark: cells.str.contains(f"^{form.pattern}$") for mark, form in _ONE_WAY.items()}
        is_telling = doubted.is_null() & (fits["."] != fits[","])
        if shown := [mark for mark in fits if (fits[mark] & is_telling).any()]:
            return cls.with_point(shown[0]) if len(shown) == 1 else cls(".,")
        # Semicolons are what spreadsheets use where the comma is decimal, and there 987 may precede 1.012.
        if delimiter != ";":
            return cls()
        forms = r"^ *[-+]?[1-9]\d\d *$", f"^ *{EITHER_WAY} *$"
        mixed = any(all(column.str.contains(form).any() for form in forms) for column in columns)
        return cls("" if mixed or doubted.drop_nulls().n_unique() > 1 else ".,")

    def read(self, cell: str) -> float:
        """
        >>> Numerals().read("1.234,5"), Numerals.with_point(",").read("1,234")
        (1234.5, 1.234)
        """
        if found := _EITHER_WAY.fullmatch(plain := _plain(cell)):
            if found[1] not in self.points + self.groups:
                raise ValueError(f"{show(cell)} {_IN_DOUBT}")
            return float(plain.replace(found[1], "." if found[1] in self.points else ""))
        for point, form in _ONE_WAY.items():
            if form.fullmatch(plain) and plain[-1:].isdigit():
                return number(".".join(_NOT_DIGITS.sub("", part) for part in plain.split(point)))
        return number(cell)

    def doubt(self, column: pl.Series) -> str | None:
        """Return what is ambiguous, if a cell could be two numbers."""
        marks = pl.first().str.extract(f"^ *{EITHER_WAY} *$").is_in(list(self.points + self.groups))
        cells = column.to_frame().filter(~marks)[:, 0] if column.dtype == pl.String else ()
        return next((f"{show(cell)} {_IN_DOUBT}" for cell in cells), None)


def _plain(cell: str) -> str:
    plain = normalize("NFKC", cell).strip().replace("−", "-").replace("- ", "-").replace("+ ", "+")
    return f"-{found[1] or found[2]}" if (found := _NEGATIVE.fullmatch(plain)) else plain


def find_units(column: pl.Series, name: str) -> dict[str, str]:
    """Return the units that may end a column's cells, each with the exponent that replaces it.

    A dashboard writes 950 W and then 1.2 kW. Only a column of the readings of many sensors has several units.

    >>> units = find_units(pl.Series(["950 W", "980 W", "1.2 kW"]), "power")
    >>> units["W"], units["kW"]
    ('', 'e3')
    """
    cells = column.str.strip_chars().filter(column.str.contains("[1-9]"))
    found = cells.filter(~cells.str.contains(f"^{NUMERAL}$")).str.extract(f"^{NUMERAL}({UNIT})$").drop_nulls()
    units: dict[str, str] = {}
    if len(found) > 0.9 * len(cells):  # beside bare numbers, the K of 1.2 K may be a thousand
        for unit, _ in Counter(found.str.strip_chars()).most_common(None if "value" in name.lower() else 1):
            prefix = unit[0] if unit[0] in _PREFIXES and len(unit) > 1 else ""
            for each, power in _PREFIXES.items():
                exponent = f"e{power - _PREFIXES[prefix]}" * (each != prefix)
                units.setdefault(each + unit.removeprefix(prefix), exponent)
    return units


def without_units(column: pl.Series, units: dict[str, str]) -> pl.Series:
    cell, unit = pl.first().str.strip_chars(), pl.first().str.strip_chars().str.replace(f"^{NUMERAL}", "")
    exponent = unit.str.strip_chars().replace_strict(units, default=None)
    plain = (cell.str.strip_suffix(unit) + exponent).fill_null(cell)
    return column.to_frame().select(plain.alias(column.name)).to_series()
