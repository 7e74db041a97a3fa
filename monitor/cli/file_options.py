"""The options, the notes and the progress bar of commands that read files."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.config.settings import FileSettings
    from monitor.records.files.source import FileSource


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Config = Annotated[Path | None, _option("A config file. Options override it.", "FILE", "--config", "-c")]
Key = Annotated[
    str | None, _option("The field that names the machine, or $file. Each gets a model.", "FIELD")
]
Time = Annotated[str | None, _option("The field that holds the time, or two as in '{Date} {Time}'.", "FIELD")]
Features = Annotated[str | None, _option("The fields to watch. Default: the numeric ones.", "A,B")]
Ignore = Annotated[str | None, _option("Fields to leave out. * stands for any text.", "A,B")]
Warmup = Annotated[int | None, _option("Records that a model learns before it scores.", "N")]
Method = Annotated[str | None, _option("adaptive (the default) or plain.", "NAME")]
Delimiter = Annotated[str | None, _option("Between the cells of a CSV file: a character, or tab.", "CHAR")]
Decimal = Annotated[str | None, _option("The decimal mark, . or ,", "CHAR")]
Encoding = Annotated[str | None, _option("For text that is not Unicode or Windows-1252.", "NAME")]
HeaderLine = Annotated[int | None, _option("The line with the column names, from 1.", "N")]
Sheet = Annotated[str | None, _option("The sheet of an xlsx workbook.", "NAME")]
DayFirst = Annotated[bool | None, _option("How to read 01/02/2024.", None, "--day-first/--month-first")]
TimeUnit = Annotated[str | None, _option("Of times that are numbers: s, ms, us, ns or excel.", "UNIT")]
TimeFormat = Annotated[str | None, _option("For unusual times, such as %Y%m%d%H%M%S.", "FORMAT")]
Timezone = Annotated[str | None, _option("For times that name no zone. Default: UTC.", "ZONE")]

_SECTIONS = {
    **dict.fromkeys(("key", "features", "ignore"), ("records",)),
    **dict.fromkeys(("time", "day_first", "time_unit", "time_format", "timezone"), ("records",)),
    **dict.fromkeys(("delimiter", "decimal", "encoding", "header_line", "sheet"), ("records", "file")),
    **dict.fromkeys(("warmup", "method"), ("detector",)),
}


def file_settings(config: Path | None, **options: Any) -> "FileSettings":
    """Return the config's settings, or the defaults, with the options that were given laid over them."""
    from pydantic import ValidationError

    from monitor.config.settings import FileSettings, load_settings

    settings = load_settings(config, live=False) if config else FileSettings()
    changes: dict[str, Any] = {}
    for name, value in options.items():
        if value is None:
            continue
        if name in ("features", "ignore"):
            value = [part.strip() for part in value.split(",") if part.strip()]
        elif name == "delimiter" and value in ("tab", "\\t"):
            value = "\t"
        section = changes
        for step in _SECTIONS[name]:
            section = section.setdefault(step, {})
        section[name] = value
    try:
        changed: FileSettings = _changed(settings, changes)
    except ValidationError as errors:
        error = errors.errors()[0]
        option = f"--{error['loc'][0]}: ".replace("_", "-") if error["loc"] else ""
        cause = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        raise MonitorError(option + cause) from None
    return changed


def _changed(section: Any, changes: dict[str, Any]) -> Any:
    """Validate the changed keys alone: the others have been parsed, and may not parse twice."""
    for name, value in changes.items():
        if isinstance(value, dict):
            value = _changed(getattr(section, name), value)
        section = section.model_copy()
        section.__pydantic_validator__.validate_assignment(section, name, value)
    return section


class _Notes(logging.Handler):
    """Says each thing once, though a command may read its file several times."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (line := record.getMessage()) not in self._said:
            self._said.add(line)
            note(line)


def note(line: str) -> None:
    """Print to standard error. Text from the data cannot move the cursor."""
    from monitor.core.text import printable

    print(printable(line), file=sys.stderr)


def show_notes() -> None:
    """Let the log speak in plain sentences, without times and levels."""
    logging.basicConfig(level=logging.WARNING, handlers=[_Notes()], force=True)
    logging.getLogger("monitor").setLevel(logging.INFO)


@contextmanager
def progress(source: "FileSource", wanted: bool = True) -> Iterator[Callable[[], None]]:
    """Give a function to call after each batch. It moves a bar, if standard error is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = (BarColumn(), TaskProgressColumn(), "{task.fields[rows]:,} rows", TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None if source.is_pipe else 1, rows=0)
        yield lambda: bar.update(task, completed=source.progress or 0, rows=source.rows)
