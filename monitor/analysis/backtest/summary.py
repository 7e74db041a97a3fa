"""A backtest's figures, once, for the terminal, `--json` and the report."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from monitor.analysis.backtest.budget import Tuning
from monitor.analysis.backtest.compare import Comparison
from monitor.analysis.backtest.labels import Quality
from monitor.analysis.backtest.replay import Replay
from monitor.core.types import Status, rfc3339
from monitor.detect.settings import DetectorSettings


@dataclass(frozen=True, slots=True)
class KeyFigures:
    key: str
    scored: int
    outliers: int
    peak: float
    incidents: int
    sensor_incidents: int
    per_day: float | None
    """Process incidents, over the time that the key was scored."""


@dataclass(frozen=True, slots=True)
class Summary:
    monitor: str
    source: str
    method: str
    sensitivity: float
    features: tuple[str, ...]
    records: dict[str, int]
    """Input records by outcome."""
    first_rejection: str | None
    start: str | None
    end: str | None
    days: float
    outlier_share: float
    incidents: int
    sensor_incidents: int
    per_day: float | None
    keys: list[KeyFigures]
    """Those with the most incidents first."""
    by_day: dict[str, dict[str, int]]
    """Process incidents by the day on which they opened, in UTC, and then by key."""
    quality: Quality | None
    budget: Tuning | None = None
    comparison: Comparison | None = None


def summarise(history: Replay, monitor: str, source: str, settings: DetectorSettings) -> Summary:
    records = dict.fromkeys(("scored", "warming", "skipped", "rejected"), 0)
    for status in Status:
        records[status.outcome] += int(history.tally.records[status])
    process = [incident.opened for incident in history.incidents if incident.is_process]
    by_day: dict[str, Counter[str]] = defaultdict(Counter)
    for alert in process:
        if time := rfc3339(alert.started_at):
            by_day[time[:10]][alert.key] += 1
    stretches, days = history.period.stretches, history.period.days
    return Summary(
        monitor=monitor,
        source=source,
        method=settings.method,
        sensitivity=settings.sensitivity,
        features=history.features,
        records=records,
        first_rejection=history.first_rejection.detail if history.first_rejection else None,
        start=rfc3339(int(stretches[0, 0])) if len(stretches) else None,
        end=rfc3339(int(stretches[-1, 1])) if len(stretches) else None,
        days=days,
        outlier_share=history.outlier_share,
        incidents=len(process),
        sensor_incidents=len(history.incidents) - len(process),
        per_day=len(process) / days if days else None,
        keys=_key_figures(history),
        by_day={day: dict(by_day[day].most_common()) for day in sorted(by_day)},
        quality=history.quality,
    )


def _key_figures(history: Replay) -> list[KeyFigures]:
    opened = Counter((incident.opened.key, incident.is_process) for incident in history.incidents)
    columns = [history.per_key[name].tolist() for name in ("scored", "outliers", "peak")]
    spans = np.maximum(history.days_of_key(), 0).tolist()
    figures = []
    for key, scored, outliers, peak, days in zip(history.keys, *columns, spans, strict=True):
        process, sensor = opened[key, True], opened[key, False]
        figures.append(
            KeyFigures(key, scored, outliers, peak, process, sensor, process / days if days else None)
        )
    return sorted(figures, key=lambda each: (-each.incidents, -each.sensor_incidents, -each.peak))
