"""Where `init` and `backtest` may write. They check before the work, so that none is wasted."""

import os
from collections.abc import Iterable
from pathlib import Path

from monitor.errors import MonitorError


def check_target(option: str, path: Path, others: Iterable[Path | None], may_replace: bool) -> None:
    """Refuse a path that cannot be written, that the command uses otherwise, or that exists unasked."""
    for other in filter(None, others):
        if other.resolve() == path.resolve() or (other.exists() and path.exists() and other.samefile(path)):
            raise MonitorError(f"{option} {path} is a file that this command also uses. Choose another name")
    if path.is_dir():
        raise MonitorError(f"{option} {path} is a folder. Name a file")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise MonitorError(f"{option} {path} cannot be written: its folder is missing, or it is read-only")
    if path.is_file() and not may_replace:
        raise MonitorError(f"{path} exists. Give another {option}, or --force to replace it")


def write_text(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise MonitorError(f"cannot write {path}: {error.strerror}") from None
