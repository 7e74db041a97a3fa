"""A table of text cells, from CSV or a sheet. One rule says which of its rows are records."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from monitor.core.errors import MonitorError
from monitor.records.cells import is_missing
from monitor.records.files.columns import PROBLEM, Table, Types
from monitor.records.files.layout import UNREADABLE, VALUE, TableLayout
from monitor.records.files.numerals import Numerals, find_units, without_units
from monitor.records.mapping import label_fields, text_fields


class Grid(Table):
    def _frames(self, needed: int, types: Types) -> Iterator[pl.DataFrame]:
        """Yield the rows from the first record on. One with fewer cells than `needed` has a problem."""
        raise NotImplementedError

    def _lay_out(self, rows: pl.DataFrame, widths: pl.Series | None = None) -> int:
        """Return the row of the first record. `rows` start at `header_line`, if that is given."""
        line, wanted = self.settings.file.header_line, self.settings.features or ()
        layout = TableLayout(rows, self.name, bool(line), [*text_fields(self.settings), *wanted])
        self.header = layout.header[: None if widths is None else widths[layout.header_row]]
        self._values, self.labels = layout.columns(len(self.header))
        self._preamble = set(map(_stripped, rows[: layout.first_record].iter_rows()))
        if (above := (line or 1) - 1 + layout.first_record) > 1:
            self.passed[f"above the records, with the names on line {line or layout.header_row + 1}"] = above
        return layout.first_record

    def _take_head(self, rows: pl.DataFrame, delimiter: str) -> None:
        """Learn from the first records how numbers are written."""
        settings, head = self.settings, self._records(rows, False, count=False).head(self.sample_rows)
        texts = [*text_fields(settings), *(each.field for each in settings.inputs() if each.equals)]
        texts += [*settings.mode_fields, *label_fields(settings)]
        places = {*self._values} - {self._place(name, False) for name in texts}
        found = {self.header[at]: find_units(head[:, at], self.header[at]) for at in places}
        self.units = {name: units for name, units in found.items() if units}
        self.head = self._without_units(head)
        decimal, columns = settings.file.decimal, [self.head[:1000, place] for place in self._values]
        self.numerals = Numerals.with_point(decimal) if decimal else Numerals.of(columns, delimiter)

    def chunks(self, used: Collection[int], types: Types, keep_empty: bool) -> Iterator[pl.DataFrame]:
        is_plain = self.numerals.points == "."
        types = {at: kind for at, kind in types.items() if is_plain and self.header[at] not in self.units}
        for frame in self._frames(max(used, default=0) + 1, types):
            yield self._without_units(self._records(frame, keep_empty))

    def _records(self, frame: pl.DataFrame, keep_empty: bool, count: bool = True) -> pl.DataFrame:
        """Drop blank rows, comments and repeats of the preamble. A row with a value is none of these."""
        idle = pl.int_range(len(frame), eager=True)
        for place in sorted(self._values, key=lambda place: frame[:, place].dtype == pl.String):
            column = frame[:, place] if len(idle) == len(frame) else frame[idle, place]
            idle = idle.filter(
                ~column.str.contains(VALUE).fill_null(False)
                if column.dtype == pl.String
                else column.is_null()
            )
            if not len(idle):
                return frame
        dropped, names = [], set(self.header) - {""}
        for row, (*given, problem) in zip(idle, frame[idle].iter_rows(), strict=True):
            cells = _stripped(given)
            first, marks = "".join(cells[:1]), ("#", "```") if len(cells) < len(self.header) else "# "
            if not cells:
                dropped += [row] * (not keep_empty or bool(problem))
            elif cells in self._preamble or (first.startswith(marks) and not is_missing(first)):
                self.passed["with a comment or a repeated header"] += count
                dropped.append(row)
            elif len(names.intersection(cells)) > max(len(names) / 2, 1):
                raise MonitorError(f"{self.name} has a second header, with other columns. Split it there")
        if (first_cell := frame[:, 0]).dtype == pl.String:
            unreadable = first_cell.str.starts_with(UNREADABLE).arg_true()
            frame[unreadable, PROBLEM] = first_cell[unreadable].str.slice(1)
        return frame.filter(~pl.int_range(pl.len()).is_in(dropped))

    def _without_units(self, frame: pl.DataFrame) -> pl.DataFrame:
        places = [at for at, name in enumerate(self.header) if name in self.units]
        return frame.with_columns(without_units(frame[:, at], self.units[self.header[at]]) for at in places)


def _stripped(cells: Iterable[object]) -> tuple[str, ...]:
    """Return the cells without padding, up to the last that is filled."""
    texts = [str("" if cell is None else cell).strip(" \t\ufeff") for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return tuple(texts)
