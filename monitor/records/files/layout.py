"""Find the data among the first rows of a sheet or a CSV file, and then its names.

The last rows of the sample say what each column holds. Whatever precedes the rows that agree with them is a
preamble, and the names are its row that tells the most columns apart.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from monitor.core.errors import MonitorError
from monitor.records.cells import MISSING, show
from monitor.records.files.numerals import NUMERAL, UNIT
from monitor.records.names import fold

_BLANK, _WORD, _NUMBER, _QUANTITY, _TIME = range(5)
_A_DATE = "[0-9]{1,4}[-/. ]([0-9]{1,2}|[A-Za-z]{3,9})[-/. ,]+"
_A_TIME = "([A-Za-z]{3,9}[,.]? ){0,2}(" + _A_DATE + "|[0-9]{1,2}(:|, )|[0-9]{8}T)[0-9]{2}"
VALUE = rf"^ *({NUMERAL}({UNIT})? *$|{_A_TIME})"
"""A cell that holds a number or a time."""
UNREADABLE = "\0"
"""A first cell that starts so stands for a whole row, and says what is wrong with it."""
_CLOCK_NAME = re.compile(r"time|date|zeit|datum|stamp|^ts?$", re.IGNORECASE)
_OPTION = "records.file.header_line (--header-line)"


class TableLayout:
    def __init__(self, rows: pl.DataFrame, name: str, is_named: bool, wanted: Collection[str]) -> None:
        """`is_named` says that the first row has the names. `wanted` are those that the settings use."""
        cells = pl.concat(rows.get_columns()).str.strip_chars().fill_null("")
        self._cells = cells.to_numpy().reshape(rows.width, -1).T
        if not self._cells.any():
            raise MonitorError(f"{name} has no rows")
        self._kinds = kinds = _kinds(cells).reshape(rows.width, -1).T
        self._usual = usual = _usual_kinds(kinds)
        self._fits = ((kinds == usual) & (usual > _WORD)).sum(axis=1)
        self._differs = (kinds != usual) & (kinds > _BLANK) & (usual > _WORD)
        self.header_row = 0 if is_named else self._find_names(name, set(map(fold, wanted)))
        self.first_record = self._find_records()
        names = self._cells[self.header_row]
        width = np.flatnonzero(names.astype(bool) | (usual > _BLANK)).max(initial=0) + 1
        self.header: list[str] = [names[0].removeprefix("# "), *names[1:width]]  # numpy writes a #

    def columns(self, width: int) -> tuple[list[int], list[int]]:
        """Return those that hold numbers or times, and those that hold words."""
        usual = self._usual[:width]
        return np.flatnonzero(usual > _WORD).tolist(), np.flatnonzero(usual == _WORD).tolist()

    def _find_names(self, name: str, wanted: set[str]) -> int:
        cells, kinds, usual, fits = self._cells, self._kinds, self._usual, self._fits
        top, filled = int(cells.astype(bool).any(axis=1).argmax()), (kinds > _BLANK).sum(axis=1)
        if not fits.any():
            return int(filled.argmax())
        numbered = list(filter(None, cells[top]))
        if len(numbered) > 1 and numbered == list(map(str, range(len(numbered)))):
            return top  # as pandas names the columns of an array
        is_wordy = self._differs.sum(axis=1) > fits
        is_data = (fits > 0) & ~self._differs.any(axis=1) & (filled >= np.median(filled[fits > 0][-5:]))
        is_name = self._differs | ((kinds == _WORD) & (usual == _WORD))
        counts = {at: len(set(cells[at, is_name[at]])) for at in np.flatnonzero(is_wordy).tolist()}
        least = max(0.75 * max(counts.values(), default=0), 0.5 * np.count_nonzero(usual))
        choices = [at for at, count in counts.items() if count >= least]
        if not choices or is_data[top]:
            first = show(" ".join(cells[top]).strip())
            advice = f"If line {choices[0] + 1} has the names" if choices else "Add one or, if it has one"
            raise MonitorError(f"{name} has no header above {first}. {advice}, set {_OPTION}")
        end = choices[0] + np.append(is_data[choices[0] :], True).argmax()
        paragraph = np.cumsum(~is_wordy)
        ranks = {
            at: (
                len(wanted.intersection(map(fold, cells[at]))),
                any(map(_CLOCK_NAME.search, cells[at, usual == _TIME])),
                paragraph[at],
                counts[at],
                not cells[at, 0].startswith("#"),
                at * (np.count_nonzero(usual) == 1),  # a title is as wide as a single column
            )
            for at in choices
            if at < end
        }
        best = max(ranks.values())
        at, *rivals = (each for each in ranks if ranks[each] == best)
        if rivals and not _are_units(cells[rivals[0], usual > _WORD]):
            raise MonitorError(f"{name} has its names on line {at + 1} or {rivals[0] + 1}. Set {_OPTION}")
        return at

    def _find_records(self) -> int:
        """A record has a number or a word that other records have, and no word for its time."""
        cells, first = self._cells, self.header_row + 1
        words = np.flatnonzero(self._usual == _WORD)
        known = {place: set(cells[first:, place][self._fits[first:] > 0]) - {""} for place in words}
        has_labels = bool(known) or _TIME in self._usual
        for at in range(first, len(cells) * self._fits.any()):
            is_familiar = self._fits[at] or any(cells[at, place] in known[place] for place in known)
            if is_familiar and not self._differs[at, self._usual == _TIME].any():
                break
            if (cells[at].any() if has_labels else self._kinds[at].any()) and cells[at, 0][:1] != UNREADABLE:
                first = at + 1
        return first


def _kinds(cells: pl.Series) -> Any:
    tests = {
        _TIME: cells.str.contains(f"^{_A_TIME}"),
        _NUMBER: cells.str.contains(f"^{NUMERAL}$"),
        _QUANTITY: cells.str.contains(VALUE),
        _BLANK: cells.str.to_lowercase().is_in([*MISSING, "nan", "inf", "-inf"]),
    }
    return np.select([test.to_numpy() for test in tests.values()], list(tests), _WORD)


def _usual_kinds(kinds: Any) -> Any:
    """Let the rows that have a value vote on each column: the later and the fuller, the more."""
    kinds = kinds[(kinds > _WORD).any(axis=1)][::-1][:200]
    weights = 0.9 ** np.arange(len(kinds)) * (kinds > _BLANK).sum(axis=1)
    votes = np.array([weights @ (kinds == kind) for kind in range(_TIME + 1)])
    votes[_BLANK] = 0
    # What a single row fills is no column: it may be a logger's details.
    return votes.argmax(axis=0) * ((kinds > _BLANK).sum(axis=0) >= min(2, len(kinds) - 1))


def _are_units(cells: Collection[str]) -> bool:
    return len("".join(cells)) <= 4 * len(cells) or not set("".join(cells)).isdisjoint("/%°([")
