"""Find the delimiter and the header in the first lines of a table.

`csv.Sniffer` is no help here: a title above the header or a decimal comma misleads it.
"""

import csv
import logging
import re
from collections import Counter
from dataclasses import dataclass

from monitor.core.errors import MonitorError
from monitor.records.cells import is_missing, show
from monitor.records.options import FileOptions

log = logging.getLogger(__name__)

LINES_TO_JUDGE = 200
_DELIMITERS = "\t;|,"
_NUMERAL = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


@dataclass(frozen=True, slots=True)
class Dialect:
    delimiter: str
    header: list[str]
    """A column that has no heading has an empty one."""
    header_line: int
    body_line: int
    """Both count from 0."""


def is_numeral(cell: str) -> bool:
    return bool(_NUMERAL.fullmatch(cell))


def find_dialect(lines: list[str], options: FileOptions, name: str) -> Dialect:
    first = (options.header_line or 1) - 1
    lines = lines[first : first + LINES_TO_JUDGE]
    delimiter = options.delimiter or _find_delimiter(lines)
    rows = _rows(lines, delimiter)
    if not rows:
        raise MonitorError(f"{name} has no rows" + f" from line {first + 1} on" * bool(first))
    end, header = rows[0] if options.header_line else _find_header(rows, name)
    below = [row for row in rows if row[0] > end]
    if len(below) > 2 and _is_units(below[0][1], [cells for _, cells in below[1:]]):
        body_line = below[0][0]
        log.info("%s: line %d is taken for units, and is not scored.", name, first + body_line)
    else:
        body_line = end
    if header and header[0].startswith("# "):  # as numpy writes it
        header[0] = header[0][2:]
    # A delimiter at the end of each row but the header makes one more column, which is empty.
    body = [cells for line, cells in rows if line > body_line]
    width = _usual_width(body)[0]
    if 2 * sum(any(cells[len(header) :]) for cells in body) < len(body):
        header += [""] * (width - len(header))
    return Dialect(delimiter, header, first + end - 1, first + body_line)


def _is_units(cells: list[str], body: list[list[str]]) -> bool:
    """Say whether the row under the header has words where the others have numbers, and no key or time."""
    known = {cell for row in body for cell in row if not is_missing(cell)}
    if any(cell in known or cell[:2].isdigit() or is_numeral(cell) for cell in cells):
        return False
    pairs = [pair for row in body for pair in zip(cells, row, strict=False)]
    units = {unit for unit, below in pairs if is_numeral(below)}
    # A dash may be no unit or no reading. A row of readings would have its key or time.
    is_nameless = any(not cell and below and not is_numeral(below) for cell, below in pairs)
    return not all(map(is_missing, units)) or ("-" in units and is_nameless)


def _rows(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Return each row that is not blank, after the number of lines up to its end."""
    rows, start = [], 0
    while start < len(lines):
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = lines[start].split(delimiter), 1
        start += used
        if any(cells := [cell.strip() for cell in cells]):
            rows.append((start, cells))
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return the most common number of cells, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))


def _find_delimiter(lines: list[str]) -> str:
    def fit(delimiter: str) -> tuple[bool, bool, int]:
        rows = [cells for _, cells in _rows(lines, delimiter)]
        width, count = _usual_width([cells for cells in rows if len(cells) > 1])
        is_common = count > 0 and 2 * count >= sum(any(map(str.isdigit, "".join(row))) for row in rows[-20:])
        has_header = any(width - 1 <= len(cells) > 1 and not any(map(is_numeral, cells)) for cells in rows)
        return is_common and has_header, is_common, count

    fits = {
        delimiter: fit(delimiter) for delimiter in _DELIMITERS if any(delimiter in line for line in lines)
    }
    best = max(fits, key=fits.__getitem__, default=",")
    if fits and fits[best][0]:
        return best
    last = next((line.split() for line in reversed(lines) if line.strip()), [])
    if len(last) > 1 and any(map(is_numeral, last[1:])) and fit(" ")[0]:
        return " "
    has_one_name = any(line.strip() and "," not in line for line in lines)
    if has_one_name and len(last) == 1 and is_numeral(last[0]) and last[0].count(",") < 2:
        return ";"  # one column, in which a comma is decimal
    return best


def _find_header(rows: list[tuple[int, list[str]]], name: str) -> tuple[int, list[str]]:
    """Return the fullest row without a number that comes before the data. Titles have fewer cells."""
    filled = [sum(not is_missing(cell) for cell in cells) for _, cells in rows]
    has_numbers = [any(map(is_numeral, cells)) for _, cells in rows]
    fullest = sorted(count for count, numeric in zip(filled, has_numbers, strict=True) if numeric) or [0]
    usual = fullest[len(fullest) // 2]
    data = next((at for at in range(len(rows)) if has_numbers[at] and filled[at] >= usual), len(rows))
    if data < len(rows):
        line, cells = rows[data]
        counting = [cell for cell in cells if is_numeral(cell)]
        if data == 0 and len(counting) > 1 and counting == list(map(str, range(len(counting)))):
            return rows[0]  # as pandas names the columns of an array
    width = _usual_width([cells for _, cells in rows[data:] or rows])[0]
    above = [at for at in range(data) if not has_numbers[at] and 2 * filled[at] >= usual]
    if not above:
        raise MonitorError(
            f"{name} seems to have no header: line {line} is {show(' '.join(cells))}. Add a line of column "
            "names or, if it has one, give its number in records.file.header_line (--header-line)"
        )
    if width == 1:
        return rows[above[-1]]
    return rows[max(above, key=lambda at: (len(rows[at][1]) <= width + 1, filled[at], -at))]
