"""Find the highest sensitivity that stays within a budget of incidents, of every kind that notifies.

Sensitivity also decides what a model learns, so each candidate needs a replay of its own.
"""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from monitor.analysis.backtest.replay import Replay
from monitor.core.errors import MonitorError
from monitor.core.types import Result, Status

LOWEST, HIGHEST = 0.001, 1000.0
_DAYS = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": 30.0}
_BUDGET = re.compile(
    rf"(?P<count>\d+(?:\.\d+)?)/(?:(?P<key>key/)?(?P<unit>{'|'.join(_DAYS)})|(?P<records>[1-9]\d*)records)"
)
_CLOSE_ENOUGH = 1.1
_EXTRA_TIME_IN_INCIDENTS = 0.05
"""A monitor that is too sensitive opens few incidents, because they never close. So a sensitivity above the
configured one may put only this much more of the records inside incidents."""


@dataclass(frozen=True, slots=True)
class Budget:
    text: str
    count: float
    days: float | None
    per_key: bool
    records: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _BUDGET.fullmatch(text.replace(" ", "").lower())):
            raise MonitorError(
                f"--budget: got {text!r}, expected incidents per hour, day, week or month, "
                "such as 2/day, 1/key/week or 1/10000records"
            )
        records = int(match["records"]) if match["records"] else None
        return cls(text, float(match["count"]), _DAYS.get(match["unit"]), bool(match["key"]), records)

    def allowance(self, history: Replay) -> int:
        """Return how many incidents the history may have."""
        if self.records:
            units = history.scored / self.records
        elif self.days and history.period.days:
            units = (float(history.days_of_key().sum()) if self.per_key else history.period.days) / self.days
        else:
            raise MonitorError(
                f"--budget {self.text} needs records that span some time. "
                "Name the time field with --time, or give a budget such as 1/10000records"
            )
        return math.floor(self.count * units + 1e-9)


@dataclass(frozen=True, slots=True)
class Trial:
    sensitivity: float
    incidents: int
    share_in_incidents: float
    verdict: Literal["fits", "too many", "they stay open"]

    @property
    def fits(self) -> bool:
        return self.verdict == "fits"


@dataclass(frozen=True, slots=True)
class Tuning:
    budget: str
    allowed: int
    sensitivity: float
    trials: list[Trial]
    """By sensitivity."""


def tune(budget: Budget, first: Replay, start: float, run: Callable[[float], Iterable[Result]]) -> Tuning:
    """Search outwards from the sensitivity `start`, which gave `first`, and then bisect."""
    allowed = budget.allowance(first)
    process = [incident for incident in first.incidents if incident.is_process]
    share = sum(incident.records for incident in process) / first.scored

    def judge(sensitivity: float, incidents: int, inside: float) -> Trial:
        if incidents > allowed:
            return Trial(sensitivity, incidents, inside, "too many")
        stay_open = sensitivity > start and inside > share + _EXTRA_TIME_IN_INCIDENTS
        return Trial(sensitivity, incidents, inside, "they stay open" if stay_open else "fits")

    trials = [judge(start, len(first.incidents), share)]
    while (sensitivity := _next_to_try(trials)) is not None:
        incidents, inside = _count(run(sensitivity))
        trials.append(judge(sensitivity, incidents, inside / first.scored))

    trials.sort(key=lambda trial: trial.sensitivity)
    if not (fitting := [trial.sensitivity for trial in trials if trial.fits]):
        sensors = len(first.incidents) - len(process)
        advice = "Look for a missing mode or transform with `outlier-monitor init`"
        if sensors > allowed:
            advice = (
                f"Sensitivity does not govern the {sensors:,} about sensors: mend or ignore those sensors"
            )
        raise MonitorError(
            f"--budget {budget.text} allows {allowed:,} in this history, but even the lowest sensitivity "
            f"opens {trials[0].incidents:,}. {advice}"
        )
    return Tuning(budget.text, allowed, fitting[-1], trials)


def _next_to_try(trials: list[Trial]) -> float | None:
    low = max((trial.sensitivity for trial in trials if trial.fits), default=None)
    high = min((trial.sensitivity for trial in trials if not trial.fits), default=None)
    if low is not None and high is not None:
        wanted = math.sqrt(low * high) if high / low > _CLOSE_ENOUGH else low
    elif low is not None:
        wanted = min(2 * low, HIGHEST)
    else:
        # Gross faults score in the hundreds, so the steps down grow.
        wanted = max((high or LOWEST) / 2 ** len(trials), LOWEST)
    rounded = float(f"{wanted:.2g}")
    between = (low is None or rounded > low) and (high is None or rounded < high)
    return rounded if between and wanted != low else None


def _count(results: Iterable[Result]) -> tuple[int, int]:
    """Return the incidents that opened, and the scored records inside process incidents."""
    incidents = inside = 0
    for scores in (result.scores for result in results):
        incidents += sum(alert.status == "firing" for alert in scores.alerts)
        inside += int(np.count_nonzero((scores.incident >= 0) & (scores.status == Status.SCORED)))
    return incidents, inside
