"""Files as one stream of batches. What kind each file is, its content says."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path

from monitor.core.errors import MonitorError
from monitor.core.types import Batch, Messages
from monitor.records.features import SAMPLE_ROWS, TAGGED_SAMPLE_ROWS, Sample, choose_among
from monitor.records.files.columns import Table
from monitor.records.files.delimited import Delimited
from monitor.records.files.dialect import LINES_TO_JUDGE
from monitor.records.files.input import STDIN, Input, read_head, whole_lines
from monitor.records.files.lines import Lines, payload_format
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
        self._done = 0
        self._sizes = [0 if self.is_pipe else path.stat().st_size for path in paths]
        self._current = self.enter_context(ExitStack())
        self._open(paths[0])

    @cached_property
    def sample(self) -> Sample:
        """The fields in the first rows of the first file, with their values."""
        return self._reader.sample

    @property
    def sample_messages(self) -> Messages | None:
        """The first payloads, unless the file is a table."""
        return self._reader.sample_messages if isinstance(self._reader, Lines) else None

    @cached_property
    def settings(self) -> RecordsSettings:
        """The given settings, with features."""
        given = self._given
        return given if given.features else given.with_features(choose_among(self.sample, given, self._label))

    @property
    def progress(self) -> float | None:
        """The share that has been read, where it can be known."""
        if self.is_pipe:
            return None
        share = self._reader.progress if isinstance(self._reader, Parquet) else self._input.progress
        done = sum(self._sizes[: self._done]) + share * self._sizes[self._done]
        return done / max(sum(self._sizes), 1)

    def batches(self, first_position: int = 0) -> Iterator[Batch]:
        settings = self.settings
        for at, path in enumerate(self._paths):
            if at:
                self._open(path)
                self._done = at
            for batch in self._reader.batches(settings, self._label, first_position + self.rows):
                self.rows = int(batch.position[-1]) + 1 - first_position
                yield batch

    def _open(self, path: Path) -> None:
        self._current.close()
        self._input = self._current.enter_context(Input(path))
        self._reader = _reader_for(self._input, self._given, self._sample_rows)
        if self._input.can_reopen and isinstance(self._reader, Table):
            self._reader.reopen = lambda: _opened(path, self._given)


@contextmanager
def _opened(path: Path, settings: RecordsSettings) -> Iterator[Table | Lines]:
    with Input(path) as source:
        yield _reader_for(source, settings, SAMPLE_ROWS)


def _reader_for(source: Input, settings: RecordsSettings, sample_rows: int) -> Table | Lines:
    options = settings.file
    if source.head.startswith(b"PAR1"):
        return Parquet(source, settings, sample_rows)
    if is_workbook := source.head.startswith(b"PK\x03\x04"):
        from monitor.records.files.workbook import sheet_as_csv

        pieces = sheet_as_csv(source.seekable(), source.name, options.sheet)
        settings = settings.model_copy(update={"file": options.model_copy(update={"delimiter": ","})})
    else:
        pieces = source.texts(options.encoding)
    above = options.header_line or 0
    wanted = sample_rows + LINES_TO_JUDGE + above
    head = read_head(source, pieces, wanted, above + (2 if settings.features else _LINES_FROM_A_SLOW_PIPE))
    if not head.strip():
        raise MonitorError(f"{source.name} is empty")
    if not is_workbook and (form := payload_format(head, settings.format)):
        return Lines(source.name, settings, sample_rows, form, head, pieces)
    if head[:200].count("\0") > 20:
        raise source.not_text()
    if len(head.partition("\n")[0]) > (longest := settings.limits.payload_bytes):
        raise MonitorError(f"{source.name}: the first line is longer than records.limits.payload_bytes")
    lines = whole_lines(chain([head], pieces), longest)
    head = next(lines)
    if head.count("\n") < 2:  # the last line may have no end
        head += next(lines, "") + next(lines, "") * (not source.is_pipe)
    return Delimited(source.name, settings, sample_rows, head, lines)
