"""A sheet of an xlsx workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from monitor.core.errors import MonitorError
from monitor.records.features import listed
from monitor.records.files.columns import PROBLEM, Types
from monitor.records.files.grid import Grid
from monitor.records.files.input import Input
from monitor.records.files.layout import VALUE
from monitor.records.names import fold
from monitor.records.settings import RecordsSettings

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000
_ROWS_IN_A_FRAME = 25_000
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


class Workbook(Grid):
    def __init__(self, source: Input, settings: RecordsSettings, sample_rows: int) -> None:
        super().__init__(source.name, settings, sample_rows)
        try:
            _check_size(file := source.seekable(), self.name)
            file.seek(0)
            rows = _choose(CalamineWorkbook.from_filelike(file), self.name, settings.file.sheet).iter_rows()
        except (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
            advice = "Unpack any other zip archive"
            raise MonitorError(f"cannot read {self.name} as an xlsx workbook: {error}. {advice}") from None
        self._rows = islice(rows, (settings.file.header_line or 1) - 1, None)
        first = self._take(sample_rows + 5000)
        self._first = first[self._lay_out(first[:5000].drop(PROBLEM)) :]
        self._take_head(self._first, ",")

    def _frames(self, needed: int, types: Types) -> Iterator[pl.DataFrame]:
        yield self._first
        while len(frame := self._take(_ROWS_IN_A_FRAME)):
            yield frame

    def _take(self, count: int) -> pl.DataFrame:
        columns = list(zip(*islice(self._rows, count), strict=True)) or [()]
        texts = {str(at): pl.Series(map(_text, cells), dtype=pl.String) for at, cells in enumerate(columns)}
        return pl.DataFrame(texts).with_columns(pl.lit(None, pl.String).alias(PROBLEM))


def _text(cell: object) -> str | None:
    if type(cell) is not float:
        return str(cell).replace("\n", " ").replace("\0", "") or None
    if cell.is_integer():
        return str(int(cell))
    # A fourth decimal shows that the point in 1.234 groups no thousands, whatever cells of text suggest.
    return f"{written}0" if (written := repr(cell))[-4:-3] == "." else written


def _check_size(file: IO[bytes], name: str) -> None:
    """A sheet is held in memory whole, empty cells too."""
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise MonitorError(f"{name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB. Save it as CSV")
        for member in archive.namelist():
            with archive.open(member) as part:
                if found := _EXTENT.search(part.read(4096)):
                    columns = sum(26**at * (letter - 64) for at, letter in enumerate(found[1][::-1]))
                    if columns * int(found[2]) > MAX_CELLS:
                        raise MonitorError(
                            f"a sheet of {name} spans over {MAX_CELLS:,} cells. Save it as CSV"
                        )


def _choose(workbook: CalamineWorkbook, name: str, wanted: str | None) -> Any:
    names, load = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted:
        if not (names := [each for each in names if fold(each) == fold(wanted)]):
            raise MonitorError(f"{name} has no sheet {wanted!r}. It has {listed(workbook.sheet_names)}")
    elif len(names) > 1:
        names = [each for each in names if _holds_readings(load(each))] or names[:1]
        if len(names) > 1:
            raise MonitorError(
                f"{name} has numbers in {listed(names)}. Choose one with records.file.sheet (--sheet)"
            )
    if not names or not (sheet := load(names[0])).height:
        raise MonitorError(f"{name} has no rows")
    return sheet


def _holds_readings(sheet: Any) -> bool:
    return sum(any(re.match(VALUE, str(cell)) for cell in row) for row in sheet.to_python(nrows=100)) > 2
