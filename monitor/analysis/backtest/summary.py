"""A backtest's figures, once, for the terminal, `--json` and the report."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from monitor.analysis.backtest.budget import Tuning
from monitor.analysis.backtest.compare import Comparison
from monitor.analysis.backtest.labels import Quality
from monitor.analysis.backtest.period import DAY
from monitor.analysis.backtest.replay import Replay
from monitor.core.types import NO_TIME, Status, rfc3339
from monitor.detect.settings import DetectorSettings


@dataclass(frozen=True, slots=True)
class KeyFigures:
    key: str
    scored: int
    outliers: int
    peak: float
    incidents: int
    pages: int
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
    """Process incidents: `pages`, which became critical, and `warnings`, which did not."""
    pages: int
    warnings: int
    sensor_incidents: int
    per_day: float | None
    pages_per_key_month: float | None
    """For every 30 days that a key was scored."""
    days_in_incidents: float | None
    """Summed over the keys."""
    share_in_incidents: float
    """Of the time that keys were scored, or of their scored records where those have no times."""
    keys: list[KeyFigures]
    """Those with the most incidents first."""
    by_day: dict[str, dict[str, int]]
    """Process incidents by the day on which they opened, in UTC, and then by key."""
    quality: Quality | None
    baseline: str | None = None
    keys_from_baseline: int = 0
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
    keys, key_days = _key_figures(history), float(np.maximum(history.days_of_key(), 0).sum())
    pages, days_inside = sum(each.pages for each in keys), _days_in_incidents(history)
    records_inside = sum(incident.records for incident in history.incidents)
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
        pages=pages,
        warnings=len(process) - pages,
        sensor_incidents=len(history.incidents) - len(process),
        per_day=len(process) / days if days else None,
        pages_per_key_month=30 * pages / key_days if key_days else None,
        days_in_incidents=days_inside if key_days else None,
        share_in_incidents=days_inside / key_days if key_days else records_inside / history.scored,
        keys=keys,
        by_day={day: dict(by_day[day].most_common()) for day in sorted(by_day)},
        quality=history.quality,
    )


def _days_in_incidents(history: Replay) -> float:
    last_time = dict(zip(history.keys, history.per_key["last_time"].tolist(), strict=True))
    spans = [
        (incident.opened.started_at, incident.latest.ended_at or last_time[incident.opened.key])
        for incident in history.incidents
        if incident.is_process and incident.opened.started_at != NO_TIME
    ]
    starts, ends = map(history.period.elapsed, np.array(spans, np.int64).reshape(-1, 2).T)
    return float(np.maximum(ends - starts, 0).sum() / DAY)


def _key_figures(history: Replay) -> list[KeyFigures]:
    opened = Counter((incident.opened.key, incident.is_process) for incident in history.incidents)
    pages = Counter(it.opened.key for it in history.incidents if it.latest.severity == "critical")
    columns = [history.per_key[name].tolist() for name in ("scored", "outliers", "peak")]
    spans = np.maximum(history.days_of_key(), 0).tolist()
    figures = []
    for key, scored, outliers, peak, days in zip(history.keys, *columns, spans, strict=True):
        process, sensor = opened[key, True], opened[key, False]
        per_day = process / days if days else None
        figures.append(KeyFigures(key, scored, outliers, peak, process, pages[key], sensor, per_day))
    return sorted(figures, key=lambda each: (-each.incidents, -each.sensor_incidents, -each.peak))
