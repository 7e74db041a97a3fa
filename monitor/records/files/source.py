"""Files as one stream of batches. What kind each file is, its content says."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import cast

import polars as pl

from monitor.core.errors import MonitorError
from monitor.core.types import Batch
from monitor.records.features import SAMPLE_ROWS, TAGGED_SAMPLE_ROWS, choose_among
from monitor.records.files.columns import Table
from monitor.records.files.delimited import Delimited
from monitor.records.files.input import PREAMBLE_BYTES, STDIN, Input, read_head, whole_lines
from monitor.records.files.lines import Lines, payload_format
from monitor.records.files.merge import by_time
from monitor.records.files.parquet import Parquet
from monitor.records.settings import RecordsSettings

_LINES_FROM_A_SLOW_PIPE = 20
"""Enough that one odd record does not decide the features."""


class FileSource(ExitStack):
    """A context manager. The files are read in turn, once, and their rows are numbered through."""

    def __init__(
        self,
        paths: Sequence[Path],
        settings: RecordsSettings,
        label: str | None = None,
        sample_rows: int | None = None,
    ) -> None:
        super().__init__()
        self._paths, self._given, self._label = list(paths), settings, label
        self._sample_rows = sample_rows or (TAGGED_SAMPLE_ROWS if settings.tag else SAMPLE_ROWS)
        if self._paths.count(STDIN) > 1:
            raise MonitorError("standard input can be read only once")
        if absent := [path for path in paths if path != STDIN and not path.exists()]:
            raise MonitorError(f"cannot read {absent[0]}: there is no such file")
        self.is_pipe = not all(path != STDIN and path.is_file() for path in paths)
        self.rows = 0
        """Records read so far."""
        self.starts: list[tuple[Path, int]] = []
        """The files that have been begun, each with the position of its first row."""
        self._done = 0
        self._sizes = [0 if self.is_pipe else path.stat().st_size for path in paths]
        self._current = self.enter_context(ExitStack())
        self._open(paths[0])

    @cached_property
    def settings(self) -> RecordsSettings:
        """The given settings, with features."""
        if (given := self._given).features:
            return given
        return given.with_features(choose_among(self.reader.sample, given, self._label))

    @property
    def progress(self) -> float | None:
        """The share that has been read, where it can be known."""
        if self.is_pipe:
            return None
        share = self.reader.progress if isinstance(self.reader, Parquet) else self._input.progress
        done = sum(self._sizes[: self._done]) + share * self._sizes[self._done]
        return done / max(sum(self._sizes), 1)

    def batches(self, first_position: int = 0) -> Iterator[Batch]:
        batches = self._in_turn(first_position)
        return by_time(batches) if self.settings.assemble and not self.is_pipe else batches

    def _in_turn(self, first_position: int) -> Iterator[Batch]:
        settings = self.settings
        units: dict[str, dict[str, str]] = {}
        for at, path in enumerate(self._paths):
            if at:
                self._open(path)
                self._done = at
            self.starts.append((path, first_position + self.rows))
            if isinstance(self.reader, Table):  # one file's 950 W and the next one's 1.2 kW share a scale
                units = self.reader.units = self.reader.units | units
            for batch in self.reader.batches(settings, self._label, first_position + self.rows):
                self.rows = int(batch.position[-1]) + 1 - first_position
                yield batch

    def _open(self, path: Path) -> None:
        self._current.close()
        self._input = self._current.enter_context(Input(path))
        self.reader = _reader_for(self._input, self._given, self._sample_rows)
        if self._input.can_reopen and isinstance(self.reader, Table):
            self.reader.reread = partial(self._reread, path)

    def _reread(self, path: Path, places: Collection[int]) -> Iterator[pl.DataFrame]:
        with Input(path) as source:
            twin = cast(Table, _reader_for(source, self._given, self._sample_rows))
            yield from twin.chunks(places, {}, False)


def _reader_for(source: Input, settings: RecordsSettings, sample_rows: int) -> Table | Lines:
    options = settings.file
    if source.head.startswith(b"PAR1"):
        return Parquet(source, settings, sample_rows)
    if source.head.startswith(b"PK\x03\x04"):
        from monitor.records.files.workbook import Workbook

        return Workbook(source, settings, sample_rows)
    pieces, above = source.texts(options.encoding), options.header_line or 0
    fewest = 2 if settings.features else _LINES_FROM_A_SLOW_PIPE
    head = read_head(source, pieces, above + sample_rows, above + fewest)
    if not head.strip():
        raise MonitorError(f"{source.name} is empty")
    if form := payload_format(head, settings.format):
        return Lines(source.name, settings, sample_rows, form, head, pieces)
    if len(head.partition("\n")[0]) > (longest := settings.limits.payload_bytes):
        raise MonitorError(f"{source.name}: the first line is longer than records.limits.payload_bytes")
    lines = whole_lines(chain([head], pieces), longest)
    head = next(lines)
    if len(head) < PREAMBLE_BYTES:  # the last line may have no end
        head += next(lines, "")
    return Delimited(source.name, settings, sample_rows, head, lines)
