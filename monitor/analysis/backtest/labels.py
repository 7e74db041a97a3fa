"""Compare what the monitor said with what the labels say.

From a key's first score on, each record counts once, as it was flagged. Nothing is point-adjusted: one
outlier inside a fault earns that record, and not the rest of the fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import numpy as np

from monitor.analysis.backtest.incidents import Incident
from monitor.analysis.backtest.ranking import Ranking
from monitor.analysis.backtest.rows import Rows, runs
from monitor.core.types import NO_TIME, SECOND

Verdict = Literal["caught", "already open", "sensor alert", "missed"]


@dataclass(slots=True)
class Fault:
    """A run of one key's records that are labelled faulty. Each end is a time and a position."""

    key: int
    first: int
    start: tuple[int, int]
    end: tuple[int, int]
    delay_records: int | None = None
    delay_seconds: float | None = None
    under_incident: bool = False
    sensor_broken: bool = False

    @property
    def verdict(self) -> Verdict:
        if self.delay_records is not None:
            return "caught"
        return "already open" if self.under_incident else "sensor alert" if self.sensor_broken else "missed"


@dataclass(frozen=True, slots=True)
class Quality:
    """A figure is None where nothing defines it."""

    faults: int
    caught: int
    """Faults during which a process incident opened."""
    already_open: int
    """Other faults, which fell in an incident that had opened earlier."""
    sensor_alert_only: int
    false_incidents: int
    """Process incidents that overlap no fault."""
    median_delay_records: float | None
    median_delay_seconds: float | None
    f1: float | None
    false_alarm_share: float | None
    missed_share: float | None
    average_precision: float | None
    unscored_fault_records: int
    """In a key's first warm-up, skipped or rejected. They count in no other figure."""


class Grader:
    def __init__(self, ranking: Ranking) -> None:
        self.faults: list[Fault] = []
        self._ranking = ranking
        self._ongoing: dict[int, Fault] = {}
        self._incidents_seen: set[int] = set()
        self._confusion = np.zeros(4, np.int64)

    def add(self, rows: Rows) -> None:
        self._ranking.add(rows.key, rows.score, rows.truth)
        self._confusion += np.bincount(2 * rows.truth + (rows.score > 1), minlength=4)
        for start, stop in zip(*runs(rows.key, rows.truth, rows.incident), strict=True):
            key, incident = int(rows.key[start]), int(rows.incident[start])
            opens = incident >= 0 and incident not in self._incidents_seen
            self._incidents_seen.add(incident)
            if not rows.truth[start]:
                self._ongoing.pop(key, None)
                continue
            nth, time = int(rows.nth[start]), int(rows.time[start])
            end = int(rows.time[stop - 1]), int(rows.position[stop - 1])
            if (fault := self._ongoing.get(key)) is None:
                fault = self._ongoing[key] = Fault(key, nth, (time, int(rows.position[start])), end)
                self.faults.append(fault)
            fault.end = end
            fault.under_incident |= incident >= 0
            fault.sensor_broken |= bool(rows.broken[start:stop].any())
            if opens and fault.delay_records is None:
                fault.delay_records = nth - fault.first
                if NO_TIME not in (time, fault.start[0]):
                    fault.delay_seconds = (time - fault.start[0]) / SECOND

    def quality(self, incidents: Sequence[Incident], fault_records: int) -> Quality:
        quiet, false_alarms, missed, hits = self._confusion.tolist()
        verdicts = [fault.verdict for fault in self.faults]
        return Quality(
            faults=len(verdicts),
            caught=verdicts.count("caught"),
            already_open=verdicts.count("already open"),
            sensor_alert_only=verdicts.count("sensor alert"),
            false_incidents=sum(incident.is_process and not incident.on_fault for incident in incidents),
            median_delay_records=_median([fault.delay_records for fault in self.faults]),
            median_delay_seconds=_median([fault.delay_seconds for fault in self.faults]),
            f1=_ratio(2 * hits, 2 * hits + false_alarms + missed) if verdicts else None,
            false_alarm_share=_ratio(false_alarms, false_alarms + quiet),
            missed_share=_ratio(missed, missed + hits),
            average_precision=self._ranking.average_precision(),
            unscored_fault_records=fault_records - missed - hits,
        )


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _median(delays: Sequence[float | None]) -> float | None:
    known = [delay for delay in delays if delay is not None]
    return median(known) if known else None
