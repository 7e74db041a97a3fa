"""What `score` says at the end: the counts, why rows were refused, and the worst incidents."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest

from monitor.core.errors import MonitorError
from monitor.core.text import told_apart
from monitor.core.types import Alert, Result, Status, rfc3339
from monitor.core.views import Tally
from monitor.pipeline.pipeline import Pipeline

_LISTED = 10


class Summary:
    def __init__(self) -> None:
        self._tally = Tally()
        self._outliers = self._first = 0
        self._examples: dict[Status, str] = {}
        self._kinds: Counter[str] = Counter()
        self._open: dict[str, Alert] = {}
        self._worst: list[Alert] = []

    def add(self, result: Result, first_position: int) -> None:
        self._first = first_position
        self._tally.count(result.batch, result.scores.status)
        self._tally.bad_readings += result.bad_readings
        self._outliers += len(result.scores.outlier_rows)
        for each in result.batch.rejections:
            if each.status not in self._examples:
                self._examples[each.status] = f"row {each.position - first_position}: {each.detail}"
        for alert in result.scores.alerts:
            if alert.status == "firing":
                self._kinds[alert.kind] += 1
                self._open[alert.id] = alert
            elif opening := self._open.pop(alert.id, None):
                self._worst.append(replace(opening, status="resolved", severity=alert.severity))
        self._worst = nlargest(_LISTED, self._worst, key=_gravity)

    def refuse_if_unreadable(self) -> None:
        records = self._tally.records
        if (
            self._examples
            and not records[: Status.TOMBSTONE].any()
            and not records[Status.DUPLICATE : Status.UNDECODABLE].any()
        ):
            status = max(self._examples, key=self._tally.rejections.__getitem__)
            raise MonitorError(f"no row could be scored. The first is {self._examples[status]}")

    def lines(self, pipeline: Pipeline, rows: int) -> Iterator[str]:
        records = self._tally.records.tolist()
        counts = [
            f"{count:,} {Status(at).label.replace('_', ' ')}" for at, count in enumerate(records) if count
        ]
        if (waiting := rows - sum(records)) > 0:
            counts.append(f"{waiting:,} kept for rows that the next run completes")
        keys = _counted(len(pipeline.keys), "key")
        yield f"{_counted(rows, 'record')} of {keys}: {', '.join(counts) or 'none'}."
        for status, example in self._examples.items():
            yield f"Rejected {self._tally.rejections[status]:,} as {status.label}. The first is {example}"
        if bad_readings := self._tally.bad_readings:
            yield f"{_counted(bad_readings, 'row')} had a reading that is no number."
        if not records[Status.SCORED]:
            if records[Status.WARMING]:
                warmup = pipeline.detector.warmup_for(len(pipeline.features))
                yield f"Nothing was scored: each model first learns {warmup:,} records (--warmup)."
            return
        total = self._kinds.total()
        yield f"{_counted(self._outliers, 'outlier')}, {_counted(total, 'incident')}" + (
            f". The {_LISTED} gravest:" if total > _LISTED else ":" if total else "."
        )
        severities = {alert.id: alert.severity for alert in pipeline.open_incidents()}
        still_open = [
            replace(each, severity=severities.get(each.id, each.severity)) for each in self._open.values()
        ]
        for alert in sorted(
            nlargest(_LISTED, self._worst + still_open, key=_gravity), key=lambda each: each.offset or 0
        ):
            yield f"  {self._describe(alert)}"

    def _describe(self, alert: Alert) -> str:
        row = f"row {(alert.offset or 0) - self._first}"
        what = f"{alert.severity} {alert.kind} incident" + " (still open)" * (alert.status == "firing")
        blame = alert.reason
        if alert.features:
            top = alert.features[0]
            blame = f"{top.name} {alert.reason}"
            if alert.kind == "process" and top.value is not None and top.expected is not None:
                blame = "{} was {}, expected {}".format(top.name, *told_apart(top.value, top.expected))
        return "  ".join(filter(None, (row, rfc3339(alert.started_at), alert.key, f"{what}: {blame}")))


def _gravity(alert: Alert) -> tuple[bool, float]:
    return alert.severity == "critical", alert.score or 0


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
