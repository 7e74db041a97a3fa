"""What goes into the report. Every part has a cap, so its size has one, however long the history."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from heapq import nlargest
from pathlib import Path
from typing import Any

import numpy as np

from monitor.analysis.backtest.incidents import Incident
from monitor.analysis.backtest.labels import Fault
from monitor.analysis.backtest.replay import Replay
from monitor.analysis.backtest.rows import Rows
from monitor.analysis.backtest.summary import Summary
from monitor.analysis.report.likeness import look_alikes
from monitor.analysis.report.portrait import Portrait
from monitor.analysis.report.series import Peaks
from monitor.analysis.report.trace import Trace
from monitor.analysis.report.windows import Window, windows
from monitor.analysis.terminal import short
from monitor.core.angles import as_modelled
from monitor.core.types import Longs

MOST_KEYS = 300
MOST_INCIDENTS = 1000
_MOST_SENSOR_INCIDENTS, _MOST_FAULTS = 200, 500
_TRACE_NUMBERS, _MOST_POINTS = 800_000, 600
_GATHERED_READINGS = 4_000_000
"""A fault has no blame, so all its sensors are gathered before some are chosen."""
_MOST_PORTRAITS, _CORRELATION_CELLS = 100, 400_000
_KEY_BUCKETS, _BUCKETS_OF_ONE_KEY, _FLEET_BUCKETS = 180_000, 30_000, 5000
_LISTED_FEATURES, _CHARTED_FEATURES, _CHARTED_SHARE = 8, 4, 0.05
_LONGEST_NAME = 120


def contents(
    summary: Summary, history: Replay, journal: Iterable[Rows], rate: float, files: Sequence[tuple[Path, int]]
) -> dict[str, Any]:
    """`rate` is the false alarm rate, for the ellipses. `files` have the position of their first row."""
    number_of = {key: number for number, key in enumerate(history.keys)}
    figures = {number_of[each.key]: each for each in summary.keys}
    highest = int(history.per_key["peak"].argmax())
    shown = list(dict.fromkeys([*list(figures)[: MOST_KEYS - 1], highest, *list(figures)[:MOST_KEYS]]))[
        :MOST_KEYS
    ]
    incidents = _listed(history.incidents)
    spans, all_faults = windows(history, incidents, journal)
    faults = sorted(all_faults, key=_missed_first)[:_MOST_FAULTS]
    numbers_each = _TRACE_NUMBERS // max(len(incidents) + len(faults), 1)
    every_feature = list(range(len(history.features)))

    def trace(window: Window, features: list[int], charted: int) -> Trace:
        gathered = _GATHERED_READINGS // ((len(faults) or 1) * len(features))
        points = min(numbers_each // (5 + 2 * charted), gathered, _MOST_POINTS)
        return Trace(window, int(history.rows_of_key[window.key]), features, points)

    blames = [_blame(incident, history.features) for incident in incidents]
    traces = [trace(span, list(blame), _charted(blame)) for span, blame in zip(spans, blames, strict=True)]
    fault_traces = [
        trace(span, every_feature, min(len(every_feature), _LISTED_FEATURES)) for span, _ in faults
    ]
    portraits = {
        key: Portrait(int(history.rows_of_key[key]), figures[key].outliers)
        for key in shown[: min(_MOST_PORTRAITS, _CORRELATION_CELLS // len(history.features) ** 2)]
    }
    readers: dict[int, list[Trace | Portrait]] = defaultdict(list)
    for key, portrait in portraits.items():
        readers[key].append(portrait)
    for each in traces + fault_traces:
        readers[each.window.key].append(each)

    charts = _ScoreCharts(history, shown)
    for rows in journal:
        charts.add(rows)
        for key, own in rows.of_keys(list(readers)):
            for reader in readers[key]:
                reader.add(own)

    names = _Names(history.keys[key] for key in shown)
    return {
        "summary": replace(summary, keys=[], by_day={}, features=tuple(map(_short, summary.features))),
        "keyCount": len(history.keys),
        "days": {day: sum(keys.values()) for day, keys in list(summary.by_day.items())[-3660:]},
        "keys": [
            {
                "figures": replace(figures[key], key=""),
                "rows": int(history.rows_of_key[key]),
                "chart": charts.of_key(key),
                "portrait": portraits[key].chart(history.modes, rate) if key in portraits else None,
            }
            for key in shown
        ],
        "fleet": charts.of_fleet(names) if len(history.keys) > 1 else None,
        "incidents": _incidents(incidents, blames, traces, names, history),
        "faults": [
            {
                "key": names[history.keys[span.key]],
                "verdict": fault.verdict if fault else "in the warm-up",
                "delay": fault and fault.delay_records,
                "trace": each.chart(_LISTED_FEATURES, is_ranked=False),
            }
            for (span, fault), each in zip(faults, fault_traces, strict=True)
        ],
        "faultCount": len(all_faults),
        "warmupFaults": sum(fault is None for _, fault in all_faults),
        "files": _named(files),
        "names": list(map(_short, names)),
    }


def _missed_first(found: tuple[Window, Fault | None]) -> tuple[bool, bool, tuple[int, int]]:
    _, fault = found
    return (
        (fault.verdict == "caught", fault.verdict != "missed", fault.start) if fault else (True, True, (0, 0))
    )


def _named(files: Sequence[tuple[Path, int]]) -> list[tuple[str, int]]:
    """A report gets passed around, so it names a folder only to tell files apart."""
    parts = 1 + (len({path.name for path, _ in files}) < len({path for path, _ in files}))
    names = ("/".join(path.parts[-parts:]).encode(errors="replace").decode() for path, _ in files)
    return [(_short(name), first) for name, (_, first) in zip(names, files, strict=True)]


def _short(name: str) -> str:
    return short(name, _LONGEST_NAME)


class _Names(dict[str, int]):
    """Numbers each key as the report first mentions it. Those with a chart come first."""

    def __init__(self, first: Iterable[str]) -> None:
        super().__init__((name, number) for number, name in enumerate(first))

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))


class _ScoreCharts:
    """A chart for each key that is shown, over its records, and one of all keys together, over time."""

    def __init__(self, history: Replay, shown: list[int]) -> None:
        self._history = history
        self._buckets: Longs = np.zeros(len(history.keys), np.int64)
        most = min(_KEY_BUCKETS // len(shown), _BUCKETS_OF_ONE_KEY)
        self._buckets[shown] = np.minimum(history.rows_of_key[shown], most)
        self._first = np.cumsum(self._buckets) - self._buckets
        # The keys that are not shown share one last bucket.
        self._first[self._buckets == 0] = self._buckets.sum()
        self._keys, self._fleet = Peaks(int(self._buckets.sum()) + 1), Peaks(_FLEET_BUCKETS)

    def add(self, rows: Rows) -> None:
        history = self._history
        within = rows.nth * self._buckets[rows.key] // history.rows_of_key[rows.key]
        self._keys.add(self._first[rows.key] + within, rows)
        if len(history.keys) > 1:
            scored = rows.scored()
            self._fleet.add((history.progress(scored) * (_FLEET_BUCKETS - 1)).astype(np.int64), scored)

    def of_key(self, key: int) -> dict[str, Any]:
        return self._keys.chart(slice(self._first[key], self._first[key] + self._buckets[key]))

    def of_fleet(self, names: _Names) -> dict[str, Any]:
        filled = self._fleet.filled()
        keys = [self._history.keys[key] for key in self._fleet.key[filled].tolist()]
        chart = self._fleet.chart(filled)
        # Naming the key of every quiet bucket would cost more than it tells.
        named = [key in names or score > 1 for key, score in zip(keys, chart["score"], strict=True)]
        return chart | {"key": [names[key] if name else None for key, name in zip(keys, named, strict=True)]}


def _blame(incident: Incident, features: Sequence[str]) -> dict[int, float]:
    """Return the features to list with their shares over the whole incident, the largest first."""
    if incident.shares is None or not incident.shares.any():
        blames = as_modelled(incident.opened.features[:_LISTED_FEATURES], features)
        return {features.index(it.name): it.share for it in blames} or {0: 0}
    shares = incident.shares / incident.shares.sum()
    return {at: round(float(shares[at]), 3) for at in incident.blamed()[:_LISTED_FEATURES] if shares[at]}


def _charted(blame: dict[int, float]) -> int:
    return min(max(sum(share >= _CHARTED_SHARE for share in blame.values()), 1), _CHARTED_FEATURES)


def _listed(incidents: list[Incident]) -> list[Incident]:
    """Return the first sensor incidents and the process incidents with the highest scores, as they opened."""
    sensor = [incident for incident in incidents if not incident.is_process][:_MOST_SENSOR_INCIDENTS]
    process = (incident for incident in incidents if incident.is_process)
    kept = sensor + nlargest(MOST_INCIDENTS - len(sensor), process, key=lambda incident: incident.peak)
    return sorted(kept, key=lambda incident: (incident.opened.started_at, incident.opened.offset or 0))


def _incidents(
    incidents: list[Incident],
    blames: list[dict[int, float]],
    traces: list[Trace],
    names: _Names,
    history: Replay,
) -> list[dict[str, Any]]:
    shares = np.zeros((len(incidents), len(history.features)))
    for row, incident in enumerate(incidents):
        if incident.shares is not None and incident.shares.any():
            shares[row] = incident.shares / incident.shares.sum()
    return [
        {
            "id": incident.opened.id,
            "key": names[incident.opened.key],
            "kind": incident.opened.kind,
            "severity": incident.latest.severity,
            "reason": incident.opened.reason,
            "ending": incident.latest.reason if incident.latest.status == "resolved" else None,
            "peak": incident.peak,
            "onFault": incident.on_fault,
            "shares": list(blame.values()),
            "alike": alike,
            "trace": trace.chart(_charted(blame), is_ranked=True),
        }
        for incident, blame, trace, alike in zip(incidents, blames, traces, look_alikes(shares), strict=True)
    ]
