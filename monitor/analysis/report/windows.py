"""Find which of their key's records each labelled fault and each sensor incident spans."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from monitor.analysis.backtest.incidents import Incident
from monitor.analysis.backtest.labels import Fault
from monitor.analysis.backtest.replay import Replay
from monitor.analysis.backtest.rows import Rows, runs
from monitor.core.types import NO_TIME


@dataclass(slots=True)
class Window:
    key: int
    first: int
    last: int


def windows(
    history: Replay, incidents: list[Incident], journal: Iterable[Rows]
) -> tuple[list[Window], list[tuple[Window, Fault | None]]]:
    """Return a window for each incident, and every fault's. One inside the first warm-up is not graded."""
    number_of = {key: number for number, key in enumerate(history.keys)}
    found = [Window(number_of[it.opened.key], it.first, it.last) for it in incidents]
    unplaced: dict[int, list[tuple[Window, Incident]]] = defaultdict(list)
    for window, incident in zip(found, incidents, strict=True):
        if window.first < 0:
            unplaced[window.key].append((window, incident))
    faults: list[Window] = []
    latest: dict[int, Window] = {}
    for rows in journal if unplaced or history.quality else ():
        for key, own in rows.of_keys(list(unplaced)):
            for window, incident in unplaced[key]:
                _place(window, incident, own)
        starts, stops = runs(rows.key, rows.truth)
        starts, stops = starts[rows.truth[starts]], stops[rows.truth[starts]]
        columns = rows.key[starts], rows.nth[starts], rows.nth[stops - 1]
        for key, first, last in zip(*(column.tolist() for column in columns), strict=True):
            if key not in latest or latest[key].last != first - 1:
                latest[key] = Window(key, first, last)
                faults.append(latest[key])
            latest[key].last = last
    for window in found:
        end = int(history.rows_of_key[window.key]) - 1
        window.first, window.last = (end if nth < 0 else nth for nth in (window.first, window.last))
    graded = {(fault.key, fault.first): fault for fault in history.faults}
    first_scored = history.per_key["first_scored"].tolist()
    return found, [
        (it, graded.get((it.key, max(it.first, min(first_scored[it.key], it.last))))) for it in faults
    ]


def _place(window: Window, incident: Incident, own: Rows) -> None:
    """Neither alone tells a record: times may be absent or repeat, and each partition has its own offsets."""

    def reached(time: int | None, position: int | None) -> int:
        is_past = (own.time >= (time or NO_TIME)) & (own.position >= (position or 0))
        return int(next(iter(own.nth[np.flatnonzero(is_past & (own.nth >= window.first))]), -1))

    if window.first < 0:
        window.first = reached(incident.opened.started_at, incident.opened.offset)
    if window.first >= 0 > window.last and incident.latest.status == "resolved":
        window.last = reached(incident.latest.ended_at, incident.latest.offset)
