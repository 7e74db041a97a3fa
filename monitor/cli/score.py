"""`score`: files in, one row of scores out for each record."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import file_options as options
from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.config.settings import FileSettings
    from monitor.core.types import Result

_FILES = "CSV, JSON Lines, line protocol, Parquet or xlsx, read in turn as one stream. - is standard input."
_OUTPUT = "A .csv, .jsonl or .parquet file. Default: CSV on standard output."
_STATE = "Go on from the models in this file, if it exists, and save them there at the end."


def score(
    files: Annotated[list[Path], typer.Argument(help=_FILES, metavar="FILE...", show_default=False)],
    output: Annotated[Path | None, typer.Option("--output", "-o", help=_OUTPUT, metavar="FILE")] = None,
    config: options.Config = None,
    key: options.Key = None,
    time: options.Time = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    warmup: options.Warmup = None,
    method: options.Method = None,
    state: Annotated[Path | None, typer.Option(help=_STATE, metavar="FILE")] = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header_line: options.HeaderLine = None,
    sheet: options.Sheet = None,
    day_first: options.DayFirst = None,
    time_unit: options.TimeUnit = None,
    time_format: options.TimeFormat = None,
    timezone: options.Timezone = None,
) -> None:
    """Score the records in files or a pipe, and list the incidents."""
    _spare_the_processor()
    from monitor.export.files import refuse_to_overwrite

    options.show_notes()
    output = None if output == Path("-") else output
    refuse_to_overwrite("--output", output, [*files, config, state])
    if state:
        refuse_to_overwrite("--state", state, [*files, config])
        if not os.access(state.resolve().parent, os.W_OK):
            raise MonitorError(f"cannot write {state}: its folder is missing, or it is read-only")
    settings = options.file_settings(
        config, key=key, time=time, features=features, ignore=ignore, warmup=warmup, method=method,
        delimiter=delimiter, decimal=decimal, encoding=encoding, header_line=header_line, sheet=sheet,
        day_first=day_first, time_unit=time_unit, time_format=time_format, timezone=timezone,
    )  # fmt: skip
    _score(files, output, settings, state)


def _spare_the_processor() -> None:
    """Call before the heavy imports."""
    # Imports and payloads make many objects and little garbage, and at the exit none is worth collecting.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Scoring uses no BLAS, whose idle threads would spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _score(files: list[Path], output: Path | None, settings: "FileSettings", state: Path | None) -> None:
    from monitor.cli.score_summary import Summary
    from monitor.export.files import kind_of, table_writer
    from monitor.export.scores import score_table
    from monitor.pipeline.file import load_state, save_state
    from monitor.pipeline.pipeline import Pipeline
    from monitor.pipeline.shape import with_stored_features
    from monitor.records.files.source import FileSource
    from monitor.state.archive import read_archive

    records, kind, summary = settings.records, kind_of(output), Summary()
    resumed = state if state and state.exists() else None
    if resumed:
        records = with_stored_features(records, read_archive(resumed).shape)
    with FileSource(files, records) as source:
        pipeline = Pipeline(settings.name, source.settings, settings.detector, settings.keys)
        first = load_state(resumed, pipeline) if resumed else 0
        with (
            table_writer(output) as write,
            _in_background(lambda result: write(score_table(result, "file", first, kind))) as hand_over,
            options.progress(source, wanted=bool(output) or not sys.stdout.isatty()) as advance,
        ):

            def emit(result: "Result") -> None:
                summary.add(result, first)
                hand_over(result)
                advance()

            for batch in source.batches(first):
                emit(pipeline.process(batch))
            # With a state file the stream goes on, so half-built rows stay open.
            emit(pipeline.close_idle(0) if state else pipeline.finish())
            summary.refuse_if_unreadable()
        if state:
            save_state(state, pipeline, first + source.rows)
    for line in summary.lines(pipeline, source.rows):
        options.note(line)


@contextmanager
def _in_background(work: Callable[["Result"], None]) -> Iterator[Callable[["Result"], None]]:
    """Let a second core write one result while the next is read. Its errors come at the next call."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(lambda: None)

        def hand_over(result: "Result") -> None:
            nonlocal pending
            pending.result()
            pending = pool.submit(work, result)

        yield hand_over
        pending.result()
