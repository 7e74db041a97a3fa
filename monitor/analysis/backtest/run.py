"""A whole backtest: the replay, and the search, the comparison and the report if they are wanted."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monitor.analysis.backtest.budget import Budget, Tuning, tune
from monitor.analysis.backtest.compare import compare
from monitor.analysis.backtest.replay import Replay, replay, results
from monitor.analysis.backtest.rows import Rows
from monitor.analysis.backtest.spool import Spool
from monitor.analysis.backtest.summary import Summary, summarise
from monitor.analysis.report.contents import contents
from monitor.analysis.report.page import page
from monitor.config.settings import FileSettings
from monitor.core.errors import MonitorError
from monitor.core.types import Batch, Result
from monitor.pipeline.edits import require_usable
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.shape import shape_of
from monitor.records.names import fold
from monitor.records.settings import RecordsSettings
from monitor.state.archive import archive_of, models_in, write_archive
from monitor.state.detector import DetectorState
from monitor.state.schema import Archive

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class History:
    name: str
    records: RecordsSettings
    """With the features chosen."""
    batches: Iterable[Batch]
    """Read once, so they may come from a pipe."""
    label: str | None = None
    files: Sequence[tuple[Path, int]] = ()
    """Once the batches are read, each file and the position of its first row."""


@dataclass(frozen=True, slots=True)
class Extras:
    budget: Budget | None = None
    compare: bool = False
    report: bool = False
    baseline: tuple[Path, Archive] | None = None


@dataclass(frozen=True, slots=True)
class Backtest:
    summary: Summary
    replay: Replay
    pipeline: Pipeline
    """As it stands after the last record."""
    report: str | None


def run_backtest(history: History, settings: FileSettings, extras: Extras) -> Backtest:
    models = _starting_models(history, settings, extras)

    def pipeline_at(sensitivity: float, explain: bool = False) -> Pipeline:
        detector = settings.detector.model_copy(update={"sensitivity": sensitivity})
        return Pipeline(settings.name, history.records, detector, settings.keys, models, explain=explain)

    batches, sensitivity, tuning = history.batches, settings.detector.sensitivity, None
    if history.label:
        batches = _labelled(history, history.label)
    with Spool[Batch]() as kept, Spool[Rows]() as journal:
        if extras.budget:
            tuning = _search(extras.budget, sensitivity, pipeline_at, batches, kept)
            batches, sensitivity = kept, tuning.sensitivity
        pipeline = pipeline_at(sensitivity, explain=extras.report)
        played = replay(pipeline, batches, journal if extras.compare or extras.report else None)
        summary = replace(
            summarise(played, settings.name, history.name, pipeline.detector),
            baseline=extras.baseline[0].name if extras.baseline and models else None,
            keys_from_baseline=len(models.keys() & played.keys),
            budget=tuning,
            comparison=compare(played, journal) if extras.compare else None,
        )
        rate = settings.detector.false_alarm_rate
        report = page(contents(summary, played, journal, rate, history.files)) if extras.report else None
    return Backtest(summary, played, pipeline, report)


def _starting_models(history: History, settings: FileSettings, extras: Extras) -> dict[str, DetectorState]:
    """Other settings are tried in a backtest, so a baseline that does not suit them is no error."""
    if not extras.baseline:
        return {}
    path, archive = extras.baseline
    try:
        if change := require_usable(archive, shape_of(history.records, settings.detector.method), path):
            log.info("%s", change)
    except MonitorError as error:
        log.warning("Every key starts with its warm-up, since %s.", error)
        return {}
    return models_in(archive)


def _labelled(history: History, label: str) -> Iterator[Batch]:
    """Pass the batches on, unless their labels would make the figures a lie."""
    if any(fold(each.field) == fold(label) for each in history.records.inputs()):
        raise MonitorError(f"the detector would see the label {label!r}. Take it out of the features")
    has_a_value = False
    for batch in history.batches:
        if batch.label is not None:
            if (batch.label < 0).any():
                raise MonitorError(
                    f"a label is {np.nanmin(batch.label):g}, which could mean either. "
                    "Write 0 for healthy and 1 for a fault"
                )
            has_a_value = has_a_value or not np.isnan(batch.label).all()
        yield batch
    if not has_a_value:
        raise MonitorError(f"--label: no record of {history.name} has a number in {label!r}")


def _search(
    budget: Budget,
    start: float,
    pipeline_at: Callable[[float], Pipeline],
    batches: Iterable[Batch],
    kept: Spool[Batch],
) -> Tuning:
    def keeping() -> Iterator[Batch]:
        for batch in batches:
            kept.append(batch)
            yield batch

    def attempt(sensitivity: float) -> Iterator[Result]:
        log.info("Trying a sensitivity of %g.", sensitivity)
        return results(pipeline_at(sensitivity), kept)

    return tune(budget, replay(pipeline_at(start), keeping()), start, attempt)


def write_baseline(path: Path, pipeline: Pipeline) -> None:
    write_archive(path, archive_of(pipeline.shape, pipeline.models()))
