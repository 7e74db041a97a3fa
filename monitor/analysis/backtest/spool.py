"""Keep batches on disk for a second pass, so that memory does not grow with the length of the history."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Generic, Self, TypeVar

from monitor.core.errors import MonitorError

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """A list in a temporary file. Each pass gets fresh copies, which it may change.

    The file has no name and ends with the process, so pickle reads nothing but what it wrote here.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._items = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, item: Item) -> None:
        try:
            pickle.dump(item, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise MonitorError(
                f"cannot keep the records in {tempfile.gettempdir()} ({error.strerror}). "
                "Set TMPDIR to a folder with more room"
            ) from None
        self._items += 1

    def __iter__(self) -> Iterator[Item]:
        self._file.seek(0)
        for _ in range(self._items):
            yield pickle.load(self._file)
