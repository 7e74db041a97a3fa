"""The JSON behind the status page. Lists are searched and cut here, so an answer stays small in any fleet."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from monitor.core.text import printable
from monitor.core.types import Alert, rfc3339
from monitor.core.views import MODEL_STATES
from monitor.export.registry import StatusRegistry
from monitor.export.wording import finding, worst_first

Json = dict[str, Any]


def fleet(registry: StatusRegistry, search: str, limit: int) -> Json:
    """Return the monitor's health, and the worst `limit` incidents and keys whose key contains `search`."""
    now, needle = time.time_ns(), search.casefold()
    keys: list[str] = []
    states, records, scores = [np.zeros(0, np.uint8)], [np.zeros(0, np.int64)], [np.zeros(0)]
    with registry.lock:
        for share in registry.shares.values():
            overview = share.view.overview()
            keys += overview.keys
            states.append(overview.state.copy())
            records.append(overview.records.copy())
            # A key with no score has slot -1, and so gets the NaN.
            scores.append(
                np.append(share.recents.peaks(now).score, np.nan)[share.recents.slots.find(overview.keys)]
            )
        incidents, mutes = registry.open_incidents(), registry.mutes(now)
        lag = sum(registry.vitals.lag.values())
        read = int(registry.vitals.tally.records.sum())
        rejected = registry.vitals.tally.rejections.total()
    state, count, score = np.concatenate(states), np.concatenate(records), np.concatenate(scores)

    critical = {alert.key for alert in incidents if alert.severity == "critical"}
    troubled = {alert.key for alert in incidents}
    matches = np.arange(len(keys))
    found = incidents
    if needle:
        matches = np.array([row for row, key in enumerate(keys) if needle in key.casefold()], np.int64)
        found = [alert for alert in incidents if needle in alert.key.casefold()]
    calm = ~np.fromiter(map(troubled.__contains__, keys), np.bool_, len(keys))
    shown = matches[np.lexsort((-score[matches], calm[matches]))[:limit]]
    worst = worst_first(found, limit)
    with registry.lock:
        worst = list(map(registry.freshened, worst))
    health, explanation = registry.health()
    return {
        "monitor": registry.name,
        "health": health,
        "explanation": explanation,
        "failing_receivers": [
            name for name, deliveries in list(registry.deliveries.items()) if deliveries.failing
        ],
        "records": read,
        "rejections": rejected,
        "lag": lag,
        "last_record_at": rfc3339(registry.last_record_at),
        "models": dict(
            zip(MODEL_STATES, np.bincount(state, minlength=len(MODEL_STATES)).tolist(), strict=True)
        ),
        "open_incidents": len(incidents),
        "critical_incidents": sum(alert.severity == "critical" for alert in incidents),
        "matching_incidents": len(found),
        "incidents": _incidents(worst, mutes),
        "matching_keys": len(matches),
        "keys": [
            {
                "key": keys[row],
                "label": printable(keys[row]),
                "state": MODEL_STATES[state[row]],
                "records": int(count[row]),
                "peak_score": float(score[row]),
                "severity": None if calm[row] else "critical" if keys[row] in critical else "warning",
                "muted_until": rfc3339(mutes.get(keys[row])),
            }
            for row in shown.tolist()
        ],
    }


def one_key(registry: StatusRegistry, key: str) -> Json | None:
    """Return all that is known of a key, or None if this worker does not hold it."""
    with registry.lock:
        for partition, share in registry.shares.items():
            if detail := share.view.describe(key):
                mutes = registry.mutes(time.time_ns())
                return {
                    "key": key,
                    "label": printable(key),
                    "partition": partition,
                    "state": detail.state,
                    "mode": detail.mode,
                    "records": detail.records,
                    "warmup": detail.warmup,
                    "last_time": rfc3339(detail.last_time),
                    "score": detail.score,
                    "distance": detail.distance,
                    "muted_until": rfc3339(mutes.get(key)),
                    "features": detail.features,
                    "incidents": _incidents(worst_first(detail.incidents, len(detail.incidents)), mutes),
                    "history": share.recents.chart(key),
                }
    return None


def _incidents(alerts: Iterable[Alert], mutes: dict[str, int]) -> list[Json]:
    return [
        {
            "id": alert.id,
            "key": alert.key,
            "label": printable(alert.key),
            "kind": alert.kind,
            "severity": alert.severity,
            "finding": finding(alert),
            "started_at": rfc3339(alert.started_at),
            "muted_until": rfc3339(mutes.get(alert.key)),
        }
        for alert in alerts
    ]
