"""An xlsx sheet as lines of CSV, so that titles, blank rows and numbers typed as text need no new rules."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from monitor.core.errors import MonitorError
from monitor.records.features import fold, listed
from monitor.records.files.dialect import is_numeral

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000
_ROWS_IN_A_PIECE = 25_000
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


def sheet_as_csv(file: IO[bytes], name: str, sheet: str | None) -> Iterator[str]:
    try:
        _check_size(file, name)
        file.seek(0)
        rows = _choose(CalamineWorkbook.from_filelike(file), name, sheet).iter_rows()
    except (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
        raise MonitorError(
            f"cannot read {name} as an xlsx workbook: {error}. Unpack any other zip archive"
        ) from None
    while some := list(islice(rows, _ROWS_IN_A_PIECE)):
        piece = io.StringIO()
        csv.writer(piece, lineterminator="\n").writerows([_text(cell) for cell in row] for row in some)
        yield piece.getvalue()


def _text(cell: object) -> object:
    if type(cell) is not float:
        return cell
    if cell.is_integer():
        return int(cell)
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
    return sum(any(is_numeral(str(cell)) for cell in row) for row in sheet.to_python(nrows=100)) > 2
