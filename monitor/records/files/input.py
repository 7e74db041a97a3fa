"""A file or a pipe, unpacked and decoded as it is read."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import select
import shutil
import stat
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from monitor.core.errors import MonitorError

STDIN = Path("-")
CHUNK = 1 << 22
_HEAD = 1 << 18
_LARGEST_HEAD = 1 << 25
_PIPE_PATIENCE = 0.05
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


class Input(ExitStack):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.name = "standard input" if path == STDIN else str(path)
        self._raw: Any
        try:
            self._raw = sys.stdin.buffer if path == STDIN else self.enter_context(path.open("rb"))
            found = os.fstat(self._raw.fileno())
            magic = self._raw.peek(8)
        except OSError as error:
            raise MonitorError(f"cannot read {self.name}: {error.strerror}") from None
        self.is_pipe = not stat.S_ISREG(found.st_mode)
        self.can_reopen = not self.is_pipe and path != STDIN
        self._size = found.st_size
        unpack = next((opener for start, opener in _UNPACKERS.items() if magic.startswith(start)), None)
        self._stream: Any = self.enter_context(unpack(self._raw)) if unpack else self._raw
        try:
            self.head = self._read(_HEAD)
        except MonitorError:
            self.close()
            raise

    @property
    def progress(self) -> float:
        return min(1.0, self._raw.tell() / self._size) if self._size and not self.is_pipe else 0.0

    def has_more_within(self, seconds: float) -> bool:
        """Say whether a read would return within this time. A file's always does."""
        return not self.is_pipe or bool(select.select([self._raw], [], [], max(seconds, 0))[0])

    def texts(self, encoding: str | None) -> Iterator[str]:
        """Yield the text in pieces, with every kind of line end as \\n and U+FFFD for a bad byte."""
        import chardet

        encoding = (
            encoding
            or chardet.detect(
                self.head, max_bytes=_HEAD, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
            )["encoding"]
        )
        if not encoding:
            raise self.not_text()
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
        try:
            yield decoder.decode(self.head).removeprefix("\ufeff")
            while block := self._read(CHUNK):
                yield decoder.decode(block)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise MonitorError(f"{self.name} is not text in {encoding}: {error}") from None

    def not_text(self) -> MonitorError:
        return MonitorError(
            f"{self.name} is not CSV, JSON Lines, line protocol, Parquet or xlsx. "
            "If it is text, set records.file.encoding (--encoding)"
        )

    def seekable(self) -> IO[bytes]:
        """Return the whole content as a file, for formats whose index is at the end."""
        file: IO[bytes] = self._raw
        if self.is_pipe or self._stream is not file:
            file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            try:
                file.write(self.head)
                shutil.copyfileobj(self._stream, file)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise MonitorError(f"cannot read {self.name}: {error}") from None
        file.seek(0)
        return file

    def _read(self, size: int) -> bytes:
        """Return `size` bytes, or fewer at the end or when a pipe is slow."""
        try:
            if not self.is_pipe:
                whole: bytes = self._stream.read(size)
                return whole
            blocks = [self._stream.read1(size)]
            deadline = time.monotonic() + _PIPE_PATIENCE
            while blocks[-1] and (size := size - len(blocks[-1])):
                if not self.has_more_within(deadline - time.monotonic()):
                    break
                blocks.append(self._stream.read1(size))
            return b"".join(blocks)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise MonitorError(f"cannot read {self.name}: {error}") from None


def whole_lines(pieces: Iterable[str], longest: int) -> Iterator[str]:
    """Regroup text so that each piece ends a line, or is empty. An endless line is cut past `longest`."""
    rest = ""
    for piece in pieces:
        end = piece.rfind("\n") + 1
        if end:
            yield rest + piece[:end]
            rest = piece[end:]
        else:
            rest = (rest + piece)[: longest + 1]
            yield ""
    if rest:
        yield rest + "\n"


def read_head(source: Input, pieces: Iterator[str], lines: int, at_least: int) -> str:
    """Take so many lines, or all there are. From a pipe that pauses, `at_least` will do."""
    head, count, size = [], 0, 0
    deadline = time.monotonic() + 1
    for piece in pieces:
        head.append(piece)
        count, size = count + piece.count("\n"), size + len(piece)
        if count >= lines or size >= _LARGEST_HEAD:
            break
        if count >= at_least and not source.has_more_within(deadline - time.monotonic()):
            break
    return "".join(head)
