"""CSV and its kin. Polars splits every row into cells, once loose quoting has been made regular."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from statistics import median_low

import numpy as np
import polars as pl

from monitor.core.errors import MonitorError
from monitor.records.files.columns import PROBLEM, Types
from monitor.records.files.grid import Grid
from monitor.records.files.input import PREAMBLE_BYTES
from monitor.records.files.layout import UNREADABLE, VALUE
from monitor.records.settings import RecordsSettings

_MOST_LINES_IN_A_CELL = 50
_MOST_COLUMNS, _USUAL_CELLS = 16_384, 2_000_000
_LETTER = re.compile(r"[^\W\deE]")
_QUOTED = '"[^"\n]*"'


class Delimited(Grid):
    def __init__(
        self, name: str, settings: RecordsSettings, sample_rows: int, head: str, rest: Iterator[str]
    ) -> None:
        """Both `head` and each piece of `rest` are whole lines."""
        super().__init__(name, settings, sample_rows)
        head = head.split("\n", (settings.file.header_line or 1) - 1)[-1]
        lines = _start(head).split("\n")
        self._delimiter = settings.file.delimiter or _find_delimiter(lines)
        self._pieces = self._regular(chain([head], rest), _usual_count(lines, self._delimiter))
        head = next(self._pieces, "\n")
        widths = self._widths(start := _start(head), slice(-1))
        # Each line is padded to one width, so a wide one above the table is cut where lines are many.
        width = min(max(widths), max(median_low(widths[-9:]), _USUAL_CELLS // len(widths)))
        if width > _MOST_COLUMNS or width * len(widths) > 10 * _USUAL_CELLS:
            advice = "If a long preamble comes first, set records.file.header_line (--header-line)"
            raise MonitorError(f"{name} is too wide, with rows of {width:,} cells. {advice}")
        body = head.split("\n", self._lay_out(self._split(start, width, 0, {}).drop(PROBLEM), widths))[-1]
        self._pieces = chain([body], self._pieces)
        first = "\n".join([*body.split("\n", 2 * sample_rows)[:-1], ""])
        self._take_head(self._split(first, len(self.header), 0, {}), self._delimiter)

    def _frames(self, needed: int, types: Types) -> Iterator[pl.DataFrame]:
        return (self._split(text, len(self.header), needed, types) for text in self._pieces)

    def _split(self, text: str, width: int, needed: int, types: Types) -> pl.DataFrame:
        """Return a row for each line. One more column catches the cells of a row that is too long."""
        # A first line of our own keeps polars from taking a row's first bytes for those of a packed file.
        data, blank = f"\n{text}".encode(), "" if '"' in text else None
        for hints in (types, {}):
            with suppress(*[pl.exceptions.ComputeError] * bool(hints)):
                schema = {str(at): hints.get(at, pl.String()) for at in range(width)} | {PROBLEM: pl.String()}
                frame = pl.read_csv(
                    data, has_header=False, separator=self._delimiter, null_values=blank, schema=schema,
                    truncate_ragged_lines=True, missing_columns="insert",
                )[1:]  # fmt: skip
                break
        is_short = frame[:, needed - 1].is_null() & bool(needed)
        if len(odd := (frame[PROBLEM].is_not_null() | is_short).arg_true()):
            widths, is_long = self._widths(text, odd), frame[odd, PROBLEM].str.contains(r"\S")
            problem = pl.format(f"the header has {width} cells, and the row has {{}}", widths)
            frame[odd, PROBLEM] = pl.select(pl.when(is_long | (widths < needed)).then(problem))[:, 0]
        return frame

    def _widths(self, text: str, rows: pl.Series | slice) -> pl.Series:
        lines: pl.Series = pl.Series([text]).str.split("\n")[0][rows]
        return lines.str.replace_all(_QUOTED, "").str.count_matches(self._delimiter, literal=True) + 1

    def _regular(self, pieces: Iterator[str], usual: int) -> Iterator[str]:
        """Yield text with a row to each line, and with quotes only around whole cells.

        A line with the `usual` number of delimiters is a row, so a stray quote above it cannot swallow it.
        """
        d, longest, held = re.escape(self._delimiter), self.settings.limits.payload_bytes, ""
        run = rf'(?:[^"\n{d}]|"")*+'
        more_lines = rf"(?:\n{run}(?:{d}{run}){{0,{max(usual - 1, 0)}}}){{0,{_MOST_LINES_IN_A_CELL}}}"
        quoted, bare = rf'"({run}(?:{d}{run})*+{more_lines})" *(?=[\n{d}])', rf'[^\n{d}]+"[^\n{d}]*'
        cell = re.compile(rf'(?<![^\n{d}]) *+(?:{quoted}|({bare})|"(.*))')
        for piece in chain(pieces, [None]):
            # Loggers pad with NUL, and leave runs of it after a power cut.
            text, held = held + (piece or ""), ""
            text = text.replace("\0", "") if "\0" in text else text  # the search alone is much faster
            if (end := text.find("\n")) > longest:
                text = f"{UNREADABLE}the line is longer than records.limits.payload_bytes{text[end:]}"
            if self._delimiter == " ":
                cells = rf"[ \t]*({_QUOTED}|(?:(?m:^)# )?[^ \t\n]+)[ \t]*"
                text = pl.Series([text]).str.replace_all(cells, "$1 ").str.replace_all("(?m)^# ", "")[0]
            if '"' in text and not _is_regular(text, self._delimiter):
                lines = cell.sub(_requoted, text).split("\n")[:-1]
                unclosed = [at for at, line in enumerate(lines) if line.count('"') % 2]
                # The next piece may close a quote that opens near the end of this one.
                near = len(lines) - _MOST_LINES_IN_A_CELL * (piece is not None)
                end = next((at for at in unclosed if at >= near), len(lines))
                held = "\n".join([*lines[end:], ""])
                for at in unclosed:
                    lines[at] = f"{UNREADABLE}a quote is never closed"
                text = "\n".join([*lines[:end], ""])
            if text:
                yield text


def _requoted(cell: re.Match[str]) -> str:
    quoted, bare, unclosed = cell.groups()
    if unclosed is not None:
        return '"' + unclosed.replace('"', "")
    return '"' + (bare.replace('"', '""') if bare else quoted.replace("\n", " ")) + '"'


def _is_regular(text: str, delimiter: str) -> bool:
    """Say whether quotes pair up within each line, and each pair has only delimiters or pairs beside it."""
    data = np.frombuffer(text.encode(), np.uint8)
    quotes, ends = np.flatnonzero(data == ord('"')), np.flatnonzero(data == ord("\n"))
    beside = data.take(quotes[::2] - 1).tobytes() + data[1:].take(quotes[1::2]).tobytes()
    return not ((quotes.searchsorted(ends) % 2).any() or beside.translate(None, f'"\n{delimiter}'.encode()))


def _start(text: str) -> str:
    return text[: text.find("\n", PREAMBLE_BYTES) + 1 or None]


def _last_rows(lines: list[str]) -> list[str]:
    return [line for line in lines[-200:] if any(map(str.isdigit, line))][-9:] or lines[:1]


def _usual_count(lines: list[str], delimiter: str) -> int:
    return median_low(re.sub(_QUOTED, "", line).count(delimiter) for line in _last_rows(lines))


def _find_delimiter(lines: list[str]) -> str:
    """Return the one that finds the most values in the last rows. `csv.Sniffer` trips on any preamble."""

    def values(delimiter: str) -> int:
        cells = re.findall(f" *{_QUOTED}|[^\n{delimiter}]+", "\n".join(_last_rows(lines)))
        return sum(bool(re.match(VALUE, cell.strip('" \0'))) for cell in cells)

    def is_in_the_names(delimiter: str) -> bool:
        return any(delimiter in line and _LETTER.search(line) for line in lines)

    has_names = any(map(_LETTER.search, lines))
    found = [it for it in "\t;|," if _usual_count(lines, it) and (not has_names or is_in_the_names(it))]
    # A table of one column has no semicolon, and there a comma is decimal.
    return max(found or "; ", key=values)
