"""Write a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from monitor.core.errors import MonitorError


@contextmanager
def written_whole(path: Path, may_replace: bool = True, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Give a draft that takes the path's place if the block ends well. A device or a pipe has no draft."""
    try:
        if path.exists() and (
            not path.is_file() or path.is_relative_to("/dev/fd") or path.parent == Path("/dev")
        ):
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=f".{target.name[:100]}.", dir=target.parent) as folder:
            (draft := Path(folder, target.name)).touch(mode)
            with draft.open("wb") as file:
                if target.exists():
                    target.open("ab").close()  # a read-only file must not be replaced
                    shutil.copymode(target, draft)
                yield file
            if not may_replace and os.path.lexists(path):
                raise MonitorError(f"{path} exists. Name a new file")
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MonitorError(f"cannot write {path}: {error.strerror or error}") from None
