"""A whole backtest: the replay, then whichever of the search, the comparison and the report were asked for."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from monitor.analysis.backtest.budget import Budget, Tuning, tune
from monitor.analysis.backtest.compare import compare
from monitor.analysis.backtest.replay import Replay, replay, results
from monitor.analysis.backtest.rows import Rows
from monitor.analysis.backtest.spool import Spool
from monitor.analysis.backtest.summary import Summary, summarise
from monitor.analysis.report.contents import contents
from monitor.analysis.report.page import page
from monitor.detect.roster import KeySettings
from monitor.pipeline import Pipeline
from monitor.types import Batch, Result

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Extras:
    budget: Budget | None = None
    compare: bool = False
    report: bool = False


@dataclass(frozen=True, slots=True)
class Backtest:
    summary: Summary
    history: Replay
    pipeline: Pipeline
    """As it stands after the last record."""
    report: str | None


def run_backtest(pipeline: Pipeline, batches: Iterable[Batch], source: str, extras: Extras) -> Backtest:
    """Replay the batches through a new pipeline. They are read once, so they may come from a pipe."""
    with Spool[Batch]() as kept, Spool[Rows]() as journal:
        tuning = None
        if extras.budget:
            tuning = _search(extras.budget, pipeline, batches, kept)
            pipeline, batches = _fresh(pipeline, tuning.sensitivity), kept
        history = replay(pipeline, batches, journal if extras.compare or extras.report else None)
        summary = replace(
            summarise(history, pipeline.name, source, pipeline.detector),
            budget=tuning,
            comparison=compare(history, journal) if extras.compare else None,
        )
        rate = pipeline.detector.false_alarm_rate
        report = page(contents(summary, history, journal, rate)) if extras.report else None
    return Backtest(summary, history, pipeline, report)


def _search(budget: Budget, pipeline: Pipeline, batches: Iterable[Batch], kept: Spool[Batch]) -> Tuning:
    def keeping() -> Iterator[Batch]:
        for batch in batches:
            kept.append(batch)
            yield batch

    def attempt(sensitivity: float) -> Iterator[Result]:
        log.info("Trying a sensitivity of %g.", sensitivity)
        return results(_fresh(pipeline, sensitivity), kept)

    start = pipeline.detector.sensitivity
    return tune(budget, replay(_fresh(pipeline, start), keeping()), start, attempt)


def _fresh(pipeline: Pipeline, sensitivity: float) -> Pipeline:
    detector = pipeline.detector.model_copy(update={"sensitivity": sensitivity})
    return Pipeline(pipeline.name, pipeline.records, detector, KeySettings(max=pipeline.max_keys))
