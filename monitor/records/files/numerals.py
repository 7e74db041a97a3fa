"""Numbers as tables write them, with either decimal mark and with grouped thousands.

Most cells can be read only one way. For those such as 1,234, the rest of the file decides.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

from monitor.records.cells import number, show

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
_HUNDREDS = re.compile(r"[-+]?[1-9]\d\d")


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
    def of(cls, columns: Iterable[Sequence[str]], delimiter: str) -> Self:
        """Learn the marks from columns of cells, each of which has some number in it."""
        shown, doubted = set(), set()
        for cells in columns:
            for cell in cells:
                if found := _EITHER_WAY.fullmatch(cell):
                    doubted.add(found[1])
                elif len(points := [point for point in ".," if _ONE_WAY[point].fullmatch(cell)]) == 1:
                    shown.add(points[0])
        if shown:
            return cls.with_point(shown.pop()) if len(shown) == 1 else cls(".,")
        # Semicolons are what spreadsheets use where the comma is decimal, and there 987 may precede 1.012.
        if delimiter != ";":
            return cls()
        mixed = any(
            any(map(_HUNDREDS.fullmatch, cells)) and any(map(_EITHER_WAY.fullmatch, cells))
            for cells in columns
        )
        return cls("" if mixed or len(doubted) > 1 else ".,")

    def read(self, cell: str) -> float:
        """
        >>> Numerals().read("1.234,5"), Numerals.with_point(",").read("1,234")
        (1234.5, 1.234)
        """
        if found := _EITHER_WAY.fullmatch(plain := _plain(cell)):
            if doubt := self.doubt(cell):
                raise ValueError(doubt)
            return float(plain.replace(found[1], "." if found[1] in self.points else ""))
        for point, form in _ONE_WAY.items():
            if form.fullmatch(plain) and plain[-1:].isdigit():
                return number(".".join(_NOT_DIGITS.sub("", part) for part in plain.split(point)))
        return number(cell)

    def doubt(self, cell: str) -> str | None:
        """Return what is ambiguous about a cell, if it could be two numbers."""
        if not (found := _EITHER_WAY.fullmatch(_plain(cell))) or found[1] in self.points + self.groups:
            return None
        return (
            f"{show(cell)} could have a decimal mark or grouped thousands. "
            "Set records.file.decimal (--decimal) to . or ,"
        )


def _plain(cell: str) -> str:
    plain = normalize("NFKC", cell).strip().replace("−", "-")
    return f"-{found[1] or found[2]}" if (found := _NEGATIVE.fullmatch(plain)) else plain
