"""Where `init` and `backtest` may write. They check before the work, so that none is wasted."""

import os
from collections.abc import Iterable
from pathlib import Path

from monitor.core.errors import MonitorError
from monitor.core.files import written_whole
from monitor.export.files import refuse_to_overwrite


def check_target(option: str, path: Path, others: Iterable[Path | None], may_replace: bool) -> None:
    """Refuse a path that cannot be written, that the command uses otherwise, or that exists unasked."""
    refuse_to_overwrite(option, path, others)
    if path.is_dir():
        raise MonitorError(f"{option} {path} is a folder. Name a file")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise MonitorError(f"{option} {path} cannot be written: its folder is missing, or it is read-only")
    if path.is_file() and not may_replace:
        raise MonitorError(f"{path} exists. Give another {option}, or --force to replace it")


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise MonitorError(f"{path} exists. Name a new file with --output")
    check_target("--output", path, (), may_replace=False)


def create_text(path: Path, text: str, like: Path | None) -> None:
    """Write a new file. What it copies from `like` may be secret, so it gets no more readers."""
    mode = like.stat().st_mode & 0o666 | 0o600 if like else 0o666
    with written_whole(path, may_replace=False, mode=mode) as file:
        file.write(text.encode())


def write_text(path: Path, text: str) -> None:
    with written_whole(path) as file:
        file.write(text.encode(errors="backslashreplace"))
