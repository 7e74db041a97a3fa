"""A backtest in the terminal."""

from collections.abc import Iterator, Sequence
from heapq import nlargest

import numpy as np

from monitor.analysis.backtest.budget import Tuning
from monitor.analysis.backtest.compare import Comparison
from monitor.analysis.backtest.incidents import Incident
from monitor.analysis.backtest.labels import Quality
from monitor.analysis.backtest.summary import Summary
from monitor.analysis.terminal import counted, figure, paragraphs, percent, short, table
from monitor.core.angles import Explanation
from monitor.core.text import told_apart
from monitor.core.types import rfc3339

_MOST_KEYS, _MOST_DAYS, _MOST_INCIDENTS, _KEYS_A_DAY = 20, 31, 10, 5


def describe(summary: Summary, incidents: Sequence[Incident]) -> str:
    sections = [_overview(summary), _keys(summary), _days(summary), _worst(incidents, summary.features)]
    if summary.quality:
        sections.append(_quality(summary.quality))
    if summary.comparison:
        sections.append(_comparison(summary.comparison))
    if summary.budget:
        sections.append(_budget(summary.budget))
    return paragraphs(sections)


def _clock(time: str | None) -> str:
    return time[:19].replace("T", " ") if time else ""


def _overview(summary: Summary) -> Iterator[str]:
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in summary.records.items() if count)
    records, keys = counted(sum(summary.records.values()), "record"), counted(len(summary.keys), "key")
    yield f"{records} of {keys}, with {counted(len(summary.features), 'feature')}: {outcomes}."
    if summary.first_rejection:
        yield f"The first rejection: {summary.first_rejection}"
    if summary.baseline:
        yield f"{counted(summary.keys_from_baseline, 'key')} started from the models in {summary.baseline}."
    if summary.start:
        yield f"Scored from {_clock(summary.start)} to {_clock(summary.end)} UTC."
    rate = "" if summary.per_day is None else f" ({figure(summary.per_day)} a day)"
    yield (
        f"{counted(summary.incidents, 'process incident')}{rate} and "
        f"{counted(summary.sensor_incidents, 'sensor incident')}. "
        f"{percent(summary.outlier_share)} of the scored records are outliers."
    )
    monthly = summary.pages_per_key_month
    rate = "" if monthly is None else f" ({figure(monthly)} a machine-month)"
    yield (
        f"That is {counted(summary.pages, 'page')}{rate}, {counted(summary.warnings, 'warning')} and "
        f"{counted(summary.sensor_incidents, 'sensor alert')}."
    )
    spent = "scored records were"
    if summary.days_in_incidents is not None:
        spent = f"machines' time ({figure(summary.days_in_incidents)} days) was"
    yield f"{percent(summary.share_in_incidents)} of the {spent} in a process incident."


def _keys(summary: Summary) -> Iterator[str]:
    yield "By key"
    yield from table(
        ["key", ">incidents", ">a day", ">pages", ">sensor", ">scored", ">outliers", ">peak score"],
        (
            [
                short(each.key) or "(all)",
                f"{each.incidents:,}",
                figure(each.per_day),
                f"{each.pages:,}",
                f"{each.sensor_incidents:,}",
                f"{each.scored:,}",
                percent(each.outliers / each.scored if each.scored else None),
                figure(each.peak if each.scored else None),
            ]
            for each in summary.keys[:_MOST_KEYS]
        ),
    )
    if len(summary.keys) > _MOST_KEYS:
        yield f"  and {len(summary.keys) - _MOST_KEYS:,} more, which --json lists"


def _days(summary: Summary) -> Iterator[str]:
    days = summary.by_day
    if not days:
        return
    yield "By day" if len(days) <= _MOST_DAYS else f"By day: the worst {_MOST_DAYS} of {len(days):,}"
    rows = []
    for day in sorted(nlargest(_MOST_DAYS, days, key=lambda day: sum(days[day].values()))):
        named = [f"{short(key, 30) or '(all)'} ({count})" for key, count in days[day].items()]
        more = f" and {len(named) - _KEYS_A_DAY:,} more" * (len(named) > _KEYS_A_DAY)
        rows.append([day, f"{sum(days[day].values()):,}", ", ".join(named[:_KEYS_A_DAY]) + more])
    yield from table(["day", ">incidents", "keys"], rows)


def _worst(incidents: Sequence[Incident], features: Sequence[str]) -> Iterator[str]:
    rows = []
    worst = nlargest(_MOST_INCIDENTS, incidents, key=lambda it: (it.latest.severity == "critical", it.peak))
    for incident in worst:
        alert = incident.opened
        if incident.values is None or incident.expected is None or incident.shares is None:
            continue
        told = Explanation(features, incident.values, incident.expected, incident.shares).in_degrees()
        top = int(told.share.argmax())
        pair = float(told.value[top]), float(told.expected[top])
        value, expected = (
            ("missing" if np.isnan(side) else figure(side, 4) for side in pair)
            if np.isnan(pair).any()
            else told_apart(*pair)
        )
        rows.append(
            [
                short(alert.key) or "(all)",
                _clock(rfc3339(alert.started_at)) or f"row {alert.offset}",
                f"{incident.records:,}",
                figure(incident.peak),
                f"{short(told.names[top])} {value}, expected {expected}",
            ]
        )
    if rows:
        yield "Incidents with the highest scores"
        yield from table(["key", "opened", ">records", ">peak score", "at the peak"], rows)


def _quality(quality: Quality) -> Iterator[str]:
    others = {
        "in an incident that was already open": quality.already_open,
        "with a sensor alert only": quality.sensor_alert_only,
    }
    caught = f"{quality.caught:,} of {quality.faults:,}"
    caught += "".join(f"; {count:,} more {how}" for how, count in others.items() if count)
    delay = "-" if quality.median_delay_records is None else f"{figure(quality.median_delay_records)} records"
    if quality.median_delay_seconds is not None:
        delay += f", {figure(quality.median_delay_seconds)} s"
    rows = [
        ["median delay", delay],
        ["false incidents", f"{quality.false_incidents:,}"],
        ["F1", figure(quality.f1)],
        ["average precision", figure(quality.average_precision)],
        ["healthy records flagged", percent(quality.false_alarm_share)],
        ["fault records missed", percent(quality.missed_share)],
    ]
    if quality.unscored_fault_records:
        rows.append(
            ["fault records not scored", f"{quality.unscored_fault_records:,}, counted nowhere above"]
        )
    yield "Against the labels, with no point adjustment"
    yield from table(["faults caught", caught], rows)


def _comparison(comparison: Comparison) -> Iterator[str]:
    aim = "the labelled faults" if comparison.labelled else "this monitor's outliers (there are no labels)"
    extent = f"{counted(comparison.records, 'record')} of {counted(comparison.keys, 'key')}"
    yield f"How well each method ranks {aim}, on {extent}"
    yield from table(
        ["method", "scaling", ">average precision"],
        ([rival.method, rival.scaling, f"{rival.average_precision:.3f}"] for rival in comparison.rivals),
    )


def _budget(tuning: Tuning) -> Iterator[str]:
    allowed = counted(tuning.allowed, "incident")
    yield f"A budget of {tuning.budget} allows {allowed} in this history: pages, warnings and sensor alerts"
    yield from table(
        [">sensitivity", ">incidents", ">records in incidents", ""],
        (
            [
                f"{trial.sensitivity:g}",
                f"{trial.incidents:,}",
                percent(trial.share_in_incidents),
                trial.verdict,
            ]
            for trial in tuning.trials
        ),
    )
    yield f"The figures above are for {tuning.sensitivity:g}. To keep it, put this under `detector:`"
    yield f"  sensitivity: {tuning.sensitivity:g}"
