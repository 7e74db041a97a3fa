"""A file or a pipe, unpacked and decoded as it is read."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import stat
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from queue import Empty, Queue
from threading import Thread
from typing import IO, Any

from monitor.core.errors import MonitorError

STDIN = Path("-")
CHUNK = 1 << 22
_HEAD = 1 << 18
PREAMBLE_BYTES = 1 << 20
"""The data of a table must start within these."""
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
        with self._reading():
            # A reader of our own, since Python cannot exit while a thread waits in `sys.stdin`.
            self._raw: Any = open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN)  # noqa: SIM115
            found, magic = os.fstat(self._raw.fileno()), self._raw.peek(8)
        self.is_pipe, self._size = not stat.S_ISREG(found.st_mode), found.st_size
        self.can_reopen = not self.is_pipe and path != STDIN
        unpack = next((opener for start, opener in _UNPACKERS.items() if magic.startswith(start)), None)
        self._stream: Any = unpack(self._raw) if unpack else self._raw
        self._blocks = self._from_a_pipe() if self.is_pipe else self._from_a_file()
        self.head = next(self._blocks, b"")

    @property
    def progress(self) -> float:
        return min(1.0, self._raw.tell() / self._size) if self._size and not self.is_pipe else 0.0

    def texts(self, encoding: str | None) -> Iterator[str]:
        """Yield the text in pieces, with every kind of line end as \\n and U+FFFD for a bad byte."""
        import chardet

        detect = partial(chardet.detect, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
        if not (encoding := encoding or detect(self.head, max_bytes=_HEAD)["encoding"]):
            raise MonitorError(
                f"{self.name} is not CSV, JSON Lines, line protocol, Parquet or xlsx. "
                "If it is text, set records.file.encoding (--encoding)"
            )
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
        try:
            yield decoder.decode(self.head).removeprefix("\ufeff")
            yield from map(decoder.decode, self._blocks)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise MonitorError(f"{self.name} is not text in {encoding}: {error}") from None

    def seekable(self) -> IO[bytes]:
        """Return the whole content as a file, for formats whose index is at the end."""
        file: IO[bytes] = self._raw
        if self.is_pipe or self._stream is not file:
            file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(chain([self.head], self._blocks))
        file.seek(0)
        return file

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise MonitorError(f"cannot read {self.name}: {getattr(error, 'strerror', 0) or error}") from None

    def _from_a_file(self) -> Iterator[bytes]:
        self.push(self._raw)
        with self._reading():
            yield self._stream.read(_HEAD)
            yield from iter(lambda: self._stream.read(CHUNK), b"")

    def _from_a_pipe(self) -> Iterator[bytes]:
        """Yield what has come within a short time, which after the first block may be nothing."""
        blocks: Queue[bytes] = Queue(CHUNK >> 16)
        failures: list[MonitorError] = []

        def read() -> None:
            try:
                with self._raw, self._reading():
                    while block := self._stream.read1(1 << 16):
                        blocks.put(block)
            except MonitorError as error:
                failures.append(error)
            blocks.put(b"")

        Thread(target=read, daemon=True).start()
        got = [blocks.get()]
        while b"" not in got:
            deadline = time.monotonic() + _PIPE_PATIENCE
            with suppress(Empty):
                while len(got) < blocks.maxsize and b"" not in got[-1:]:
                    got.append(blocks.get(timeout=max(deadline - time.monotonic(), 0)))
            yield b"".join(got)
            got = [block for block in got if not block]
        if failures:
            raise failures[0]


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
    """Take a preamble and so many lines, or all there are. From a pipe that pauses, `at_least` will do."""
    head, count, size = [], 0, 0
    deadline = time.monotonic() + 1
    for piece in pieces:
        head.append(piece)
        count, size = count + piece.count("\n"), size + len(piece)
        if (count >= lines and size >= PREAMBLE_BYTES) or size >= _LARGEST_HEAD:
            break
        if count >= at_least and source.is_pipe and time.monotonic() > deadline:
            break
    return "".join(head)
