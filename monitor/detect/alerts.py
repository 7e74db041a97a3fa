"""Turn what the kernel found into alerts, and remember those that are open."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from monitor.core.angles import Explanation
from monitor.core.types import Alert, Blame, Kind, incident_id
from monitor.detect import layouts
from monitor.detect.store import Key

MOST_BLAMED = 5
FAULTS = {layouts.FROZEN: "frozen", layouts.MISSING: "missing", layouts.OUT_OF_RANGE: "out_of_range"}


class Cause(NamedTuple):
    """The record, or the moment, at which something happened."""

    time: int
    partition: int | None = None
    offset: int | None = None
    index_in_record: int = 0


def number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _explained(key: Key, fields: Any) -> Explanation:
    return Explanation(key.sensors, fields["value"], fields["expected"], fields["share"])


def blames(key: Key, fields: Any, sensors: Sequence[int]) -> tuple[Blame, ...]:
    return _listed(_explained(key, fields), sensors)


def _listed(explanation: Explanation, sensors: Sequence[int]) -> tuple[Blame, ...]:
    names, (value, expected, share) = explanation.names, (array.tolist() for array in explanation[1:])
    return tuple(Blame(names[i], number(value[i]), number(expected[i]), share[i]) for i in sensors)


def at_its_worst(alert: Alert, key: Key) -> Alert:
    """Return the process incident with its present severity, and the reading at its worst."""
    incident = key.block.fields["incident"]
    worst, is_critical = incident["worst"], bool(incident["severity"] == layouts.CRITICAL)
    told = _explained(key, worst).in_degrees()
    order = np.argsort(-told.share, kind="stable")[:MOST_BLAMED]
    return replace(
        alert,
        severity="critical" if is_critical else "warning",
        escalated=is_critical,
        score=float(worst["score"]),
        distance=float(worst["distance"]),
        features=_listed(told, order[told.share[order] > 0].tolist()),
    )


class OpenAlerts:
    """By key, and then by the first sensor of a sensor alert, or None for the process incident."""

    def __init__(self, monitor: str) -> None:
        self.monitor = monitor
        self.of: dict[str, dict[str | None, Alert]] = {}

    def incident_id(self, name: str) -> str:
        alert = self.of.get(name, {}).get(None)
        return alert.id if alert else ""

    def as_they_stand(self, name: str, key: Key) -> list[Alert]:
        broken = broken_sensors(key)
        return [
            at_its_worst(alert, key)
            if sensor is None
            else replace(alert, features=tuple(it for it in alert.features if it.name in broken))
            for sensor, alert in self.of.get(name, {}).items()
        ]

    def open(self, name: str, key: Key, cause: Cause) -> Alert:
        return self._keep(name, None, at_its_worst(self._new(name, None, "outlier", cause), key))

    def change(self, name: str, key: Key, cause: Cause) -> Alert:
        alert = self._keep(name, None, at_its_worst(self.of[name][None], key))
        return replace(alert, partition=cause.partition, offset=cause.offset)

    def follow_sensors(self, name: str, key: Key, cause: Cause) -> list[Alert]:
        """Sensors that break on one record share an alert, which resolves once all of them have recovered."""
        broken, alerts = broken_sensors(key), []
        for sensor, alert in list(self.of.get(name, {}).items()):
            if sensor is not None and not [broken.pop(it.name) for it in alert.features if it.name in broken]:
                alerts.append(self.resolve(name, key, sensor, "recovered", cause))
        for fault in sorted(set(broken.values())):
            sensors = [key.sensors.index(sensor) for sensor, its in broken.items() if its == fault]
            features = blames(key, key.block.fields["latest"], sensors)
            alert = self._new(name, features[0].name, FAULTS[fault], cause)
            features = tuple(replace(it, share=1 / len(features)) for it in features)
            # The first sensor of an alert that is still open is covered by it, so the names cannot clash.
            alerts.append(self._keep(name, features[0].name, replace(alert, features=features)))
        return alerts

    def resolve(self, name: str, key: Key, sensor: str | None, reason: str, cause: Cause) -> Alert:
        alert = self.of[name].pop(sensor)
        if not self.of[name]:
            del self.of[name]
        return replace(
            at_its_worst(alert, key) if sensor is None else alert,
            status="resolved",
            reason=reason,
            ended_at=cause.time,
            partition=cause.partition,
            offset=cause.offset,
        )

    def _new(self, name: str, sensor: str | None, reason: str, cause: Cause) -> Alert:
        kind: Kind = "process" if sensor is None else "sensor"
        time, partition, offset, index = cause
        identity = incident_id(self.monitor, name, kind, sensor or "", partition or 0, offset or 0, index)
        return Alert(
            identity,
            self.monitor,
            name,
            kind,
            "firing",
            "warning",
            reason,
            time,
            partition=partition,
            offset=offset,
        )

    def _keep(self, name: str, sensor: str | None, alert: Alert) -> Alert:
        self.of.setdefault(name, {})[sensor] = alert
        return alert


def broken_sensors(key: Key) -> dict[str, int]:
    faults = key.block.fields["fault"].tolist()
    return {sensor: int(fault) for sensor, fault in zip(key.sensors, faults, strict=True) if fault}
