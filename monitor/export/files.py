"""Write the table of scores as CSV, JSON Lines or Parquet. A failed run leaves an existing file as it was."""

import gzip
import io
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Literal, cast

import polars as pl

from monitor.core.errors import MonitorError
from monitor.core.files import written_whole

Kind = Literal["csv", "jsonl", "parquet"]
_KINDS: dict[str, Kind] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[-+=@＝＋－＠]|[\t\r\n])")
_ROWS_IN_A_GROUP = 1 << 17


def spreadsheet_texts(names: Iterable[str]) -> list[str]:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> spreadsheet_texts(["=1+1", "-7"])
    ["'=1+1", '-7']
    """
    return [name if name[:1].isalnum() or not _FORMULA.match(name) else f"'{name}" for name in names]


def kind_of(path: Path | None) -> Kind:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
    if suffix in (".xlsx", ".xls", ".zip"):
        raise MonitorError(f"cannot write {suffix}. Name a .csv, .jsonl or .parquet file")
    return _KINDS.get(suffix, "csv")


def refuse_to_overwrite(option: str, target: Path | None, others: Iterable[Path | None]) -> None:
    """Stop if the target, or else standard output, is a file that the command uses for something else."""

    def identity(path: Path | None, stream: IO[str]) -> object:
        try:
            found = path.stat() if path and str(path) != "-" else os.fstat(stream.fileno())
        except (OSError, ValueError):
            return path and path.resolve()
        return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None

    if (own := identity(target, sys.stdout)) and own in [
        identity(path, sys.stdin) for path in others if path
    ]:
        name = f"{option} {target}" if target else "standard output"
        raise MonitorError(f"{name} is a file that this command also uses. Choose another")


@contextmanager
def table_writer(path: Path | None) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Give a function that appends rows to the file, or to standard output."""
    kind = kind_of(path)
    with ExitStack() as stack:
        file = stack.enter_context(written_whole(path)) if path else sys.stdout.buffer
        if path and path.suffix.lower() == ".gz":
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 3, file)))
        yield stack.enter_context(_parquet(file) if kind == "parquet" else _text(file, kind))


@contextmanager
def _text(file: IO[bytes], kind: Kind) -> Iterator[Callable[[pl.DataFrame], None]]:
    is_first = True

    def write(table: pl.DataFrame) -> None:
        nonlocal is_first
        # Given the file itself, polars would write past a gzip layer, to its descriptor.
        lines = io.BytesIO()
        if kind == "csv":
            table.write_csv(lines, include_header=is_first)
        else:
            table.write_ndjson(lines)
        rest = lines.getbuffer()
        while rest:  # an unbuffered standard output may take only a part
            rest = rest[file.write(rest) :]
        file.flush()
        is_first = False

    yield write


@contextmanager
def _parquet(file: IO[bytes]) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Polars cannot append to Parquet, so the rows wait on disk."""
    with tempfile.TemporaryDirectory() as folder:
        parts: list[Path] = []

        def write(table: pl.DataFrame) -> None:
            parts.append(Path(folder, str(len(parts))))
            table.write_ipc(parts[-1], compression="lz4")

        yield write
        pl.scan_ipc(parts, glob=False).sink_parquet(file, row_group_size=_ROWS_IN_A_GROUP)
