"""The JSON behind the status page. Lists are searched and cut here, so an answer stays small in any fleet."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from heapq import nlargest

import numpy as np

from monitor.core.entries import Entry
from monitor.core.errors import MonitorError, UnavailableError
from monitor.core.text import printable
from monitor.core.types import rfc3339
from monitor.core.views import MODEL_STATES
from monitor.export.incidents import Filter, Row
from monitor.export.key_status import Json, incident_status
from monitor.export.registry import StatusRegistry
from monitor.export.wording import worst_first

_REJECTED_IN_A_ROW = 10
_MOST_LABEL_VALUES = 200


def fleet(registry: StatusRegistry, wanted: Filter, limit: int, keep: Collection[str] = ()) -> Json:
    """Return this worker's health, and its worst `limit` incidents and keys. Keys in `keep` are not cut."""
    now = time.time_ns()
    keys: list[str] = []
    states, records, scores = [np.zeros(0, np.uint8)], [np.zeros(0, np.int64)], [np.zeros(0)]
    admitted: list[bool] = []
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
            if wanted.labels:
                admitted += [wanted.admits_key(key, share.view.labels(key)) for key in overview.keys]
        incidents, mutes = registry.open_incidents(), registry.mutes(now)
        partitions, lag = sorted(registry.shares), sum(registry.vitals.lag.values())
        tally = registry.vitals.tally
        read, rejected, rejecting = int(tally.records.sum()), tally.rejections.total(), tally.rejected_lately
        is_rejecting = rejecting.total() >= min(_REJECTED_IN_A_ROW, max(read, 1))
        rejecting_json = {status.label: count for status, count in rejecting.most_common() if is_rejecting}
    state, count, score = np.concatenate(states), np.concatenate(records), np.concatenate(scores)

    critical = {alert.key for alert in incidents if alert.severity == "critical"}
    troubled = {alert.key for alert in incidents}
    if wanted.search and not wanted.labels:
        admitted = [wanted.search in key.casefold() for key in keys]
    matches = np.flatnonzero(admitted) if admitted else np.arange(len(keys))
    found = [alert for alert in incidents if wanted.admits_key(alert.key, alert.labels)]
    calm = ~np.fromiter(map(troubled.__contains__, keys), np.bool_, len(keys))
    ranked = matches[np.lexsort((-score[matches], calm[matches]))].tolist()
    shown = ranked[:limit] + [row for row in (ranked[limit:] if keep else ()) if keys[row] in keep]
    worst = worst_first(found, limit)
    with registry.lock:
        worst = [replace(registry.freshened(alert), muted_until=mutes.get(alert.key)) for alert in worst]
    health, explanation = registry.health()
    return {
        "monitor": registry.name,
        "now": rfc3339(now),
        "health": health,
        "explanation": explanation,
        "rejecting": rejecting_json,
        "failing_receivers": [
            name for name, deliveries in list(registry.deliveries.items()) if deliveries.failing
        ],
        "partitions": partitions,
        "has_kafka": registry.ask_other_workers is not None,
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
        "incidents": list(map(incident_status, worst)),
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
            for row in shown
        ],
    }


def one_key(registry: StatusRegistry, key: str) -> Json | None:
    """Return all that is known of a key, or None if no worker holds it. Raise if that cannot be told."""
    if (status := registry.key_status(key)) or not registry.ask_other_workers:
        return status
    if not registry.incidents.is_current:
        raise UnavailableError("Kafka does not answer")
    return registry.ask_other_workers(key)


def incidents(registry: StatusRegistry, wanted: Filter, limit: int, keep: Collection[str] = ()) -> Json:
    """Return the whole fleet's open incidents, the gravest and newest first, and the newest past ones."""
    known = registry.incidents
    is_current, rows = known.is_current, known.rows()
    values: defaultdict[str, set[str]] = defaultdict(set)
    for row in rows:
        for name, value in row.labels.items():
            values[name].add(value)
    found = list(filter(wanted.admits, rows))

    def listed(is_open: bool) -> Json:
        def rank(row: Row) -> tuple[bool, int, str]:
            return is_open and row.listing.severity == "critical", row.listing.started_at, row.listing.id

        own = [row for row in found if row.listing.is_open == is_open]
        shown = {row.listing.id: row for row in nlargest(limit, own, rank)}
        shown |= {row.listing.id: row for row in own if row.listing.id in keep}
        entries = (_freshened(registry, row.listing.entry) for row in shown.values())
        return {"matching": len(own), "incidents": list(map(_entry, entries))}

    severities = [row.listing.severity for row in rows if row.listing.is_open]
    return {
        "as_of": rfc3339(known.as_of),
        "is_current": is_current,
        "problem": known.problem,
        "cut_at": rfc3339(known.cut_at),
        "open_incidents": len(severities),
        "critical_incidents": severities.count("critical"),
        "labels": {name: sorted(values[name])[:_MOST_LABEL_VALUES] for name in sorted(values)},
        "open": listed(True),
        "past": listed(False),
    }


def one_incident(registry: StatusRegistry, incident_id: str) -> Json | None:
    """Return an incident's latest entry. While Kafka is away, that is without timeline and evidence."""
    listing, problem = registry.incidents.listing(incident_id), None
    try:
        entry = registry.incidents.fetch(incident_id, listing)
    except MonitorError as error:
        if not listing:
            raise
        entry, problem = listing.entry, str(error)
    if not entry:
        return None
    return _entry(entry) | {"timeline": entry.timeline, "evidence": entry.evidence, "problem": problem}


def _freshened(registry: StatusRegistry, entry: Entry) -> Entry:
    """The log has an open incident's worst reading only from time to time. Its worker is up to date."""
    with registry.lock:
        alert = registry.freshened(entry.alert) if entry.is_open else entry.alert
    return replace(entry, alert=replace(entry.alert, features=alert.features, score=alert.score))


def _entry(entry: Entry) -> Json:
    return incident_status(entry.alert) | {
        "logged_at": rfc3339(entry.logged_at),
        "notified": entry.notified,
        "held": entry.held,
        "verdict": entry.verdict,
    }
