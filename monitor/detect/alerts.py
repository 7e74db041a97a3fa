"""Turn the kernel's notes into alerts, and remember those that are open."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.types import NO_TIME, Alert, Batch, Blame, Kind, Severity, incident_id
from monitor.detect import layouts

PROCESS = -1
"""Stands where a sensor alert has the index of its feature."""
MOST_BLAMED = 5
SEVERITIES: dict[int, Severity] = {layouts.WARNING: "warning", layouts.CRITICAL: "critical"}
FAULTS = {layouts.FROZEN: "frozen", layouts.MISSING: "missing", layouts.OUT_OF_RANGE: "out_of_range"}


def number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


class OpenAlerts:
    """Each open alert as it fired, by key and then by sensor."""

    def __init__(self, monitor: str, features: tuple[str, ...]) -> None:
        self.monitor, self.features = monitor, features
        self.of: dict[str, dict[int, Alert]] = {}

    def blames(self, verdict: np.void, features: Sequence[int]) -> tuple[Blame, ...]:
        value, expected, share = (verdict[name].tolist() for name in ("value", "expected", "share"))
        return tuple(
            Blame(self.features[i], number(value[i]), number(expected[i]), share[i]) for i in features
        )

    def _worst(self, verdict: np.void) -> tuple[Blame, ...]:
        order = np.argsort(-verdict["share"], kind="stable")[:MOST_BLAMED]
        return self.blames(verdict, order[verdict["share"][order] > 0].tolist())

    def as_they_stand(self, key: str, state: np.void) -> list[Alert]:
        """Return a key's open alerts, with the present severity and the blame of the latest outlier."""
        alerts = dict(self.of.get(key, {}))
        if PROCESS in alerts:
            verdict = state["latest_outlier"]
            alerts[PROCESS] = replace(
                _with_severity(alerts[PROCESS], state["severity"]),
                score=float(verdict["score"]),
                distance=float(verdict["distance"]),
                features=self._worst(verdict),
            )
        return list(alerts.values())

    def with_severities(self, severities: list[int]) -> list[Alert]:
        """Return all open alerts, given the present severity of each key in `of`."""
        return [
            _with_severity(alert, severity) if sensor == PROCESS and severity != layouts.WARNING else alert
            for alerts, severity in zip(self.of.values(), severities, strict=True)
            for sensor, alert in alerts.items()
        ]

    def resolve_all(self, key: str, severity: int, now: int, reason: str) -> list[Alert]:
        return [self._resolve(key, sensor, severity, reason, now) for sensor in list(self.of.get(key, ()))]

    def follow(self, batch: Batch, notes: NDArray[Any]) -> tuple[list[Alert], list[str], list[str]]:
        """Act on notes, in order. Return the alerts, and the incident and broken sensors after each."""
        alerts: list[Alert] = []
        incidents, faults = [], []
        codes = batch.key[notes["row"]].tolist()
        for place, (code, events) in enumerate(zip(codes, notes["events"].tolist(), strict=True)):
            key = batch.keys[code]
            if events > layouts.OUTLIER | layouts.STILL_OPEN:
                alerts += self._changes(batch, key, events, notes[place])
            now_open = self.of.get(key, {})
            incidents.append(now_open[PROCESS].id if PROCESS in now_open else "")
            faults.append(";".join([self.features[i] for i in sorted(now_open) if i != PROCESS]))
        return alerts, incidents, faults

    def _changes(self, batch: Batch, key: str, events: int, note: np.void) -> list[Alert]:
        row, verdict, severity = note["row"], note["verdict"], note["severity"]
        time = int(batch.time[row] if batch.time[row] != NO_TIME else batch.arrived[row])
        partition, offset = int(batch.partition[row]), int(batch.position[row])
        alerts = []

        def fire(sensor: int, severity: Severity, reason: str, **detail: Any) -> None:
            kind: Kind = "process" if sensor == PROCESS else "sensor"
            name = "" if sensor == PROCESS else self.features[sensor]
            identity = incident_id(self.monitor, key, kind, name, partition, offset, batch.index[row])
            detail |= {"partition": partition, "offset": offset}
            alerts.append(
                Alert(identity, self.monitor, key, kind, "firing", severity, reason, time, **detail)
            )
            self.of.setdefault(key, {})[sensor] = alerts[-1]

        if events & layouts.SENSORS:
            before = set(self.of.get(key, ())) - {PROCESS}
            after = set(np.flatnonzero(note["fault"]).tolist())
            for sensor in sorted(before - after):
                alerts.append(self._resolve(key, sensor, severity, "recovered", time, partition, offset))
            for sensor in sorted(after - before):
                blame = replace(self.blames(verdict, [sensor])[0], share=1.0)
                fire(sensor, "warning", FAULTS[int(note["fault"][sensor])], features=(blame,))
        if events & layouts.OPENED:
            score, distance = float(verdict["score"]), float(verdict["distance"])
            fire(
                PROCESS,
                SEVERITIES[severity],
                "outlier",
                score=score,
                distance=distance,
                features=self._worst(verdict),
            )
        if events & (layouts.RECOVERED | layouts.NEW_NORMAL):
            reason = "recovered" if events & layouts.RECOVERED else "new_normal"
            alerts.append(self._resolve(key, PROCESS, severity, reason, time, partition, offset))
        return alerts

    def _resolve(
        self,
        key: str,
        sensor: int,
        severity: int,
        reason: str,
        time: int,
        partition: int | None = None,
        offset: int | None = None,
    ) -> Alert:
        alert = self.of[key].pop(sensor)
        if not self.of[key]:
            del self.of[key]
        if sensor == PROCESS:
            alert = _with_severity(alert, severity)
        return replace(
            alert, status="resolved", reason=reason, ended_at=time, partition=partition, offset=offset
        )


def _with_severity(fired: Alert, severity: int) -> Alert:
    return replace(fired, severity=SEVERITIES[severity], escalated=SEVERITIES[severity] != fired.severity)
