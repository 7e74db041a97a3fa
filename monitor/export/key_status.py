"""One key as JSON, for the status page of this worker or of another."""

import time
from typing import Any

import msgspec
import numpy as np

from monitor.core.alert_json import alert_fields
from monitor.core.angles import as_modelled
from monitor.core.text import printable
from monitor.core.types import SECOND, Alert, Floats, rfc3339
from monitor.core.views import Sample, View
from monitor.export.recents import Recents
from monitor.export.wording import blamed, finding, is_whole_topic, worst_first

Json = dict[str, Any]


def key_status(key: str, view: View, recents: Recents, most_sensors: int | None) -> Json | None:
    if not (detail := view.describe(key)):
        return None
    now, points = time.time_ns(), recents.chart(key)
    muted_until = view.mutes().get(key)
    # After a move or a restart, the few records that are stored with the key are all there is.
    sample = _merged(view.latest_records(key), points)
    columns = {name: column for column, name in enumerate(sample.sensors)}
    blames = {it.name: it.share for alert in detail.incidents for it in as_modelled(blamed(alert), columns)}
    names = [feature.name for feature in as_modelled(detail.features, columns) if feature.name in columns]
    charted = sorted(names, key=lambda name: -blames.get(name, -1))[:most_sensors]
    return {
        "key": key,
        "label": printable(key),
        "labels": detail.labels,
        "as_of": rfc3339(now),
        "state": detail.state,
        "mode": detail.mode,
        "records": detail.records,
        "warmup": detail.warmup,
        "last_time": rfc3339(detail.last_time),
        "score": detail.score,
        "distance": detail.distance,
        "muted_until": rfc3339(muted_until),
        "features": msgspec.to_builtins(detail.features),
        "incidents": list(map(incident_status, worst_first(detail.incidents, len(detail.incidents)))),
        "history": list(zip((points.time // SECOND).tolist(), points.score.tolist(), strict=True)),
        "series": {
            "time_ms": (sample.time // 1_000_000).tolist(),
            "score": _listed(sample.score),
            "sensors": [
                {
                    "name": name,
                    "value": _listed(sample.values[:, columns[name]]),
                    "expected": _listed(sample.expected[:, columns[name]]),
                }
                for name in charted
            ],
        },
    }


def incident_status(alert: Alert) -> Json:
    label = "All keys" if is_whole_topic(alert) else printable(alert.key)
    return alert_fields(alert) | {"label": label, "finding": finding(alert)}


def _merged(stored: Sample, points: Sample) -> Sample:
    """Put the latest record after the points, and before them the stored ones that are older."""
    if points.sensors != stored.sensors or not len(points.time):
        return stored
    wanted = stored.time < points.time.min()
    wanted[-1:] |= stored.time[-1:] > points.time.max()
    parts: list[Any] = [
        np.concatenate([ours[wanted], theirs]) for ours, theirs in zip(stored[1:], points[1:], strict=True)
    ]
    order = np.argsort(parts[0], kind="stable")
    return Sample(stored.sensors, *(part[order] for part in parts))


def _listed(numbers: Floats) -> list[float | None]:
    return [float(f"{number:.9g}") if np.isfinite(number) else None for number in numbers.tolist()]
