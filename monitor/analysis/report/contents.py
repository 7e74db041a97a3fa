"""What goes into the report. Every part has a cap, so its size has one, however long the history."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from heapq import nlargest
from typing import Any

import numpy as np

from monitor.analysis.backtest.incidents import Incident
from monitor.analysis.backtest.labels import Fault
from monitor.analysis.backtest.replay import Replay
from monitor.analysis.backtest.rows import Rows
from monitor.analysis.backtest.summary import Summary
from monitor.analysis.report.likeness import look_alikes
from monitor.analysis.report.portrait import Portrait
from monitor.analysis.report.series import Peaks, Trace, milliseconds, numbers
from monitor.analysis.terminal import short
from monitor.core.types import Longs

MOST_KEYS = 300
MOST_INCIDENTS = 1000
_MOST_SENSOR_INCIDENTS = _MOST_TRACES = _MOST_FAULTS = 200
_MOST_PORTRAITS, _CORRELATION_CELLS = 100, 400_000
_KEY_BUCKETS, _BUCKETS_OF_ONE_KEY, _FLEET_BUCKETS = 180_000, 30_000, 5000
_LISTED_FEATURES = 8
_LONGEST_NAME = 120


def contents(summary: Summary, history: Replay, journal: Iterable[Rows], rate: float) -> dict[str, Any]:
    """Gather everything in one pass over the rows. `rate` is the false alarm rate, for the ellipses."""
    number_of = {key: number for number, key in enumerate(history.keys)}
    figures = {number_of[each.key]: each for each in summary.keys}
    highest = int(history.per_key["peak"].argmax())
    shown = list(dict.fromkeys([*list(figures)[: MOST_KEYS - 1], highest, *list(figures)[:MOST_KEYS]]))[
        :MOST_KEYS
    ]
    incidents = _listed(history.incidents)
    traces = {
        incident.opened.id: Trace(incident, int(history.rows_of_key[number_of[incident.opened.key]]))
        for incident in nlargest(_MOST_TRACES, filter(_is_explained, incidents), key=lambda each: each.peak)
    }
    portraits = {
        key: Portrait(int(history.rows_of_key[key]), figures[key].outliers)
        for key in shown[: min(_MOST_PORTRAITS, _CORRELATION_CELLS // len(history.features) ** 2)]
    }
    readers: dict[int, list[Trace | Portrait]] = defaultdict(list)
    for key, portrait in portraits.items():
        readers[key].append(portrait)
    for incident in incidents:
        if trace := traces.get(incident.opened.id):
            readers[number_of[incident.opened.key]].append(trace)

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
        "incidents": _incidents(incidents, traces, names, history),
        "faults": [
            {
                "key": names[history.keys[fault.key]],
                "time": milliseconds(fault.start[0]),
                "position": fault.start[1],
                "verdict": fault.verdict,
                "delay": fault.delay_records,
            }
            for fault in sorted(history.faults, key=_missed_first)[:_MOST_FAULTS]
        ],
        "names": list(map(_short, names)),
    }


def _missed_first(fault: Fault) -> tuple[bool, tuple[int, int]]:
    return fault.verdict == "caught", fault.start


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


def _is_explained(incident: Incident) -> bool:
    return incident.expected is not None


def _listed(incidents: list[Incident]) -> list[Incident]:
    """Return the first sensor incidents and the process incidents with the highest scores, as they opened."""
    sensor = [incident for incident in incidents if not incident.is_process][:_MOST_SENSOR_INCIDENTS]
    process = (incident for incident in incidents if incident.is_process)
    kept = sensor + nlargest(MOST_INCIDENTS - len(sensor), process, key=lambda incident: incident.peak)
    return sorted(kept, key=lambda incident: (incident.opened.started_at, incident.opened.offset or 0))


def _incidents(
    incidents: list[Incident], traces: dict[str, Trace], names: _Names, history: Replay
) -> list[dict[str, Any]]:
    shares = np.zeros((len(incidents), len(history.features)))
    for row, incident in enumerate(incidents):
        if incident.shares is not None and incident.shares.any():
            shares[row] = incident.shares / incident.shares.sum()
    entries = []
    for incident, share, alike in zip(incidents, shares, look_alikes(shares), strict=True):
        opened, latest = incident.opened, incident.latest
        if incident.values is not None and incident.expected is not None:
            columns = np.array([incident.values, incident.expected, share])
            blamed = [[at, *numbers(columns[:, at], 6)] for at in incident.blamed()[:_LISTED_FEATURES]]
        else:
            blamed = [
                [history.features.index(each.name), each.value, each.expected, each.share]
                for each in opened.features
            ]
        entries.append(
            {
                "id": opened.id,
                "key": names[opened.key],
                "kind": opened.kind,
                "severity": latest.severity,
                "reason": opened.reason,
                "ending": latest.reason if latest.status == "resolved" else None,
                "time": milliseconds(opened.started_at),
                "end": milliseconds(latest.ended_at),
                "position": opened.offset,
                "first": incident.first,
                "last": incident.last,
                "records": incident.records,
                "peak": incident.peak,
                "onFault": incident.on_fault,
                "blamed": blamed,
                "alike": alike,
                "trace": traces[opened.id].chart() if opened.id in traces else None,
            }
        )
    return entries
