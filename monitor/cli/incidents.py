"""`ctl incidents` and `ctl incident`: what the incident log holds, as tables or JSON."""

import sys
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

import msgspec

from monitor.cli.globs import is_glob, matcher
from monitor.cli.tables import print_fields, print_table, readings
from monitor.core.entries import Entry, Evidence, Listing, Step, encode_entry
from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, SECOND, rfc3339
from monitor.export.wording import finding, subject
from monitor.stream.incidents.log import IncidentLog

MOST_LISTED = 50
_HOLDS = {
    "muted": "muted",
    "dismissed": "dismissed",
    "history": "from before the first start",
    "backlog": "the monitor was catching up",
}


def list_incidents(
    log: IncidentLog, since: int | None, key: str | None, most: int | None, as_json: bool
) -> None:
    """Print those that were open at `since` or later, the newest last."""
    fits = None if key is None else matcher(key)
    listings = list(log.incidents(fits and (lambda it: fits(it.key)))[0].values())
    if key and is_glob(key) and not listings:
        raise MonitorError(f"no incident in the log has a key that matches {key!r}")
    if since is not None:
        listings = [it for it in listings if it.is_open or (it.ended_at or it.started_at) >= since]
    listings.sort(key=attrgetter("started_at"))
    if as_json:
        shown = listings if most is None else _chosen(listings, most)
        sys.stdout.flush()
        sys.stdout.buffer.writelines([b"[", b",\n".join([listing.json for listing in shown]), b"]\n"])
        return
    if shown := _chosen(listings, most or MOST_LISTED):
        columns = ["ID", "KEY", "STARTED (UTC)", "LASTED", "SEVERITY", "NOTIFIED", "VERDICT", "FINDING"]
        print_table(columns, [_row(listing.entry) for listing in shown])
        print()
    verdicts, still_open = Counter(it.verdict for it in listings), sum(it.is_open for it in listings)
    print(
        f"{len(listings):,} incident{'s' * (len(listings) != 1)}: {still_open:,} open, "
        f"{verdicts['confirmed']:,} confirmed, {verdicts['dismissed']:,} dismissed."
        + f" Showing {len(shown):,}: for others, give --since, --key or --limit."
        * (len(shown) < len(listings))
    )


def find_incident(log: IncidentLog, incident_id: str) -> Entry:
    if not (entry := log.incident(incident_id)):
        raise MonitorError(f"there is no incident {incident_id!r} in the log. `ctl incidents` lists the ids")
    return entry


def show_incident(entry: Entry, as_json: bool) -> None:
    if as_json:
        sys.stdout.flush()
        sys.stdout.buffer.write(msgspec.json.format(encode_entry(entry)) + b"\n")
        return
    alert = entry.alert
    print_fields(
        {
            "id": alert.id,
            "key": subject(alert),
            "labels": alert.labels,
            "what": f"{alert.severity} {alert.kind} incident",
            "finding": finding(alert),
            "started": rfc3339(alert.started_at),
            "ended": "still open" if entry.is_open else rfc3339(alert.ended_at),
            "notified": _notified(entry) + (f" ({_HOLDS[entry.held]})" if entry.held else ""),
            "verdict": entry.verdict,
        }
    )
    if alert.kind == "process" and alert.features:
        print(f"\nAt its worst, with a score of {alert.score or 0:.3g}:")
        rows = [[it.name, *readings(it.value, it.expected), f"{it.share:.0%}"] for it in alert.features]
        print_table(["SENSOR", "VALUE", "EXPECTED", "BLAME"], rows)
    print()
    print_table(["TIME", "CHANGE", "SEVERITY", "SENSOR", "RECEIVERS", "BY"], list(map(_step, entry.timeline)))
    if entry.evidence:
        print(f"\nSome of its records, as of {_clock(entry.logged_at)} UTC:" if entry.is_open else "")
        _print_evidence(entry.evidence, entry.is_open)


def _chosen(listings: Sequence[Listing], most: int) -> list[Listing]:
    """Keep the open ones, and then the newest."""
    places = sorted(range(len(listings)), key=lambda place: listings[place].is_open)[-most:]
    return [listings[place] for place in sorted(places)]


def _row(entry: Entry) -> list[str | None]:
    alert = entry.alert
    is_timed = alert.ended_at is not None and NO_TIME not in (alert.started_at, alert.ended_at)
    lasted = _period((alert.ended_at or 0) - alert.started_at) if is_timed else None
    started, lasted = _clock(alert.started_at), "open" if entry.is_open else lasted
    return [
        alert.id,
        subject(alert),
        started,
        lasted,
        alert.severity,
        _notified(entry),
        entry.verdict,
        finding(alert),
    ]


def _notified(entry: Entry) -> str:
    if not entry.notified:
        return "no"
    return "yes" if entry.notified == entry.alert.severity else f"as a {entry.notified}"


def _step(step: Step) -> list[str | None]:
    change = step.change.replace("_", " ")
    if step.change == "judged":
        change = step.verdict or "verdict undone"
    told = "notified" if step.notify else f"held: {step.held}" if step.held else None
    return [step.at[:19].replace("T", " "), change, step.severity, step.sensor, told, step.by]


def _print_evidence(evidence: Evidence, is_open: bool) -> None:
    rows = []
    for point, time in enumerate(evidence.time_ms):
        cells = [it for each in evidence.sensors for it in readings(each.value[point], each.expected[point])]
        is_end = not is_open and point == len(evidence.time_ms) - 1
        mark = "<- opened" if point == evidence.onset else "<- ended" * is_end
        rows.append([_clock(time and time * 1_000_000), evidence.score[point], *cells, mark])
    names = [name for each in evidence.sensors for name in (each.name, "EXPECTED")]
    print_table(["TIME", "SCORE", *names, ""], rows)


def _clock(time: int | None) -> str | None:
    return text[:19].replace("T", " ") if (text := rfc3339(time)) else None


def _period(nanoseconds: int) -> str:
    """
    >>> _period(45 * SECOND), _period(5400 * SECOND), _period(3 * 86400 * SECOND)
    ('45s', '90m', '3d')
    """
    seconds = max(0, nanoseconds) / SECOND
    unit, size = next((it for it in (("d", 86400), ("h", 3600), ("m", 60)) if seconds >= 2 * it[1]), ("s", 1))
    return f"{seconds / size:.0f}{unit}"
