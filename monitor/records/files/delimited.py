"""CSV and its kin. Polars parses a chunk in which every line is a row, and `csv` takes the others."""

import csv
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice

import polars as pl

from monitor.records.fields import Problems
from monitor.records.files.columns import Chunk, Table
from monitor.records.files.dialect import LINES_TO_JUDGE, find_dialect, is_numeral
from monitor.records.files.numerals import Numerals
from monitor.records.settings import RecordsSettings

_MOST_LINES_IN_A_ROW = 50
"""Quoted cells may hold line breaks. Past this, a quote was never closed."""
_TOTALS = [
    spelling
    for word in ("Total", "Totals", "Grand Total", "Subtotal", "Sum", "Average", "Mean")
    for spelling in (word, word.lower(), word.upper(), f"{word}:")
]


class Delimited(Table):
    def __init__(
        self, name: str, settings: RecordsSettings, sample_rows: int, head: str, rest: Iterator[str]
    ) -> None:
        """Both `head` and each piece of `rest` are whole lines."""
        super().__init__(name, settings, sample_rows)
        options = settings.file
        # Loggers pad with NUL, and leave runs of it after a power cut.
        head, rest = head.replace("\0", ""), (piece.replace("\0", "") for piece in rest)
        lines = [f"{line}\n" for line in head.split("\n")[:-1]]
        dialect = find_dialect(lines, options, name)
        self.header, self._delimiter = dialect.header, dialect.delimiter
        self._header_line = lines[dialect.header_line]
        self._places = list(map(str, range(len(self.header))))
        self._unnamed = [place for place, name in zip(self._places, self.header, strict=True) if not name]
        body = lines[dialect.body_line :]
        self._pieces = chain(["".join(body)], rest)
        first, _ = self._split("".join(body[: 2 * self.sample_rows]), 0, keep_empty=False, final=True)
        self.head = first.frame.head(self.sample_rows)
        self._unnamed = [place for place in self._unnamed if not self.head[place].count()]
        self.numerals = Numerals.with_point(options.decimal) if options.decimal else self._find_numerals()

    def _find_numerals(self) -> Numerals:
        columns = [
            [cell.strip() for cell in column.drop_nulls()] for column in self.head.head(5 * LINES_TO_JUDGE)
        ]
        numeric = [cells for cells in columns if 2 * sum(map(is_numeral, cells)) > len(cells)]
        return Numerals.of(numeric, self._delimiter)

    def chunks(
        self, used: Collection[int], types: dict[int, pl.DataType], keep_empty: bool
    ) -> Iterator[Chunk]:
        as_text: dict[str, pl.DataType] = dict.fromkeys(self._places, pl.String())
        schemas = [as_text]
        if types and self.numerals.points == ".":
            schemas.insert(0, as_text | {str(place): kind for place, kind in types.items()})
        needed, rest = max(used, default=0) + 1, ""
        for piece in chain(self._pieces, [None]):
            if not (text := rest + (piece or "")):
                continue
            if (frame := self._parse(text, schemas)) is not None:
                chunk, rest = self._judge_short_rows(frame, text, needed, keep_empty), ""
            else:
                chunk, rest = self._split(text, needed, keep_empty, final=piece is None)
            if 0 not in used:
                _refuse_totals(chunk)
            if len(chunk.frame):
                yield chunk

    def _parse(self, text: str, schemas: list[dict[str, pl.DataType]]) -> pl.DataFrame | None:
        """Return a row for each line, if `_split` would find the same cells."""
        data, delimiter, has_quotes = text.encode(), self._delimiter, '"' in text
        blank = "" if has_quotes else None  # to look for "" in every cell takes time
        for schema in schemas if delimiter != " " else ():
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    data, has_header=False, separator=delimiter, schema=schema, null_values=blank
                )
                break
        else:
            return None
        if (has_quotes or frame[self._places[-1]].has_nulls()) and len(frame) != text.count("\n"):
            return None
        if has_quotes and f'{delimiter} "' in text:
            return None
        if schema is schemas[-1] and (self._header_line in text or "#" in text):
            first = frame["0"].str.strip_chars(" \ufeff")
            if (first.str.starts_with("#") | (first == self.header[0])).any():
                return None
        return None if any(frame[place].count() for place in self._unnamed) else frame

    def _judge_short_rows(self, frame: pl.DataFrame, text: str, needed: int, keep_empty: bool) -> Chunk:
        """Polars fills a short row with nulls, and a blank line too. Let `_rows` say what each is."""
        if not (last := frame[self._places[-1]]).has_nulls():
            return Chunk(frame)
        suspects = last.is_null().arg_true()
        lines = pl.Series([text]).str.split("\n")[0].gather(suspects)
        delimiters = lines.str.replace_all('"[^"]*"', "").str.count_matches(self._delimiter, literal=True)
        is_empty = frame[suspects].select(pl.all_horizontal(pl.all().is_null())).to_series()
        is_odd = (delimiters != frame.width - 1) | is_empty
        odd, dropped, malformed = suspects.filter(is_odd).to_list(), [], {}
        for row, line in zip(odd, lines.filter(is_odd), strict=True):
            cells, problems, _ = self._rows([line], needed, keep_empty, final=True)
            if not cells:
                dropped.append(row)
            elif problems:
                malformed[row - len(dropped)] = problems[0]
        return Chunk(frame.filter(~pl.int_range(pl.len()).is_in(dropped)) if dropped else frame, malformed)

    def _split(self, text: str, needed: int, keep_empty: bool, final: bool) -> tuple[Chunk, str]:
        """Return the rows, and the lines of a last one whose quote the next piece may close."""
        lines = text.split("\n")[:-1]
        rows, malformed, used = self._rows(lines, needed, keep_empty, final)
        columns = zip(*rows, strict=True) if rows else [()] * len(self._places)
        frame = pl.DataFrame(
            dict(zip(self._places, columns, strict=True)), dict.fromkeys(self._places, pl.String)
        )
        rest = "".join(f"{line}\n" for line in lines[used:])
        return Chunk(frame.select(pl.all().replace("", None)), malformed), rest

    def _rows(
        self, lines: list[str], needed: int, keep_empty: bool, final: bool
    ) -> tuple[list[list[str]], Problems, int]:
        """Return the cells of each row, what is wrong with some, and how many lines they took."""
        width, delimiter = len(self.header), self._delimiter
        named = width - len(self._unnamed) if self._unnamed[-1:] == self._places[-1:] else width
        longest = self.settings.limits.payload_bytes
        rows: list[list[str]] = []
        malformed: Problems = {}
        at = 0
        while at < len(lines):
            line, problem, used = lines[at], None, 1
            if len(line) > longest:
                cells = []
                problem = f"the line is longer than records.limits.payload_bytes, which is {longest}"
            elif '"' not in line:
                cells = line.split(None if delimiter == " " else delimiter)
            else:
                following = (f"{each}\n" for each in islice(_from(lines, at), _MOST_LINES_IN_A_ROW))
                reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
                try:
                    cells, used = next(reader), reader.line_num
                except csv.Error as error:
                    if not final and at + reader.line_num == len(lines) and "end of data" in str(error):
                        break
                    cells, problem = _split_loosely(line, delimiter)
                if used > 1 and len(cells) != width:
                    cells, used, problem = [], 1, "a quote is never closed"
            at += used
            cells = [cell.strip() for cell in cells]
            if not problem:
                if not any(cells) and not ((keep_empty and len(cells) == width > 1) or line == '""'):
                    continue
                if cells[0].startswith("#") and not any(map(is_numeral, cells[1:2])):
                    continue
                if line.lstrip("\ufeff") == self._header_line[:-1]:  # files were joined end to end
                    continue
                if len(cells) < needed or any(cells[named:]):
                    problem = f"the header has {named} cells, and the row has {len(cells)}"
            if problem:
                malformed[len(rows)], cells = problem, []
            rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        return rows, malformed, at


def _refuse_totals(chunk: Chunk) -> None:
    """A spreadsheet's sums would be gross outliers. A first column that is read refuses them itself."""
    labels = chunk.frame["0"]
    for row in labels.is_in(_TOTALS).arg_true():
        chunk.malformed[row] = f"the row sums up others: it starts with {labels[row]!r}"


def _from(lines: list[str], start: int) -> Iterator[str]:
    return map(lines.__getitem__, range(start, len(lines)))


def _split_loosely(line: str, delimiter: str) -> tuple[list[str], str | None]:
    """Read a line whose quotes break the rules, as in `"a" ,1`, if they at least come in pairs."""
    if line.count('"') % 2 == 0:
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), None
    return [], "a quote is never closed"
