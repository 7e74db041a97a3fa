"""Follow each incident from the alert that opens it to its end."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.analysis.backtest.rows import Rows, runs
from monitor.core.types import Alert, Floats


@dataclass(slots=True)
class Incident:
    opened: Alert
    latest: Alert
    """The alert that resolved it, or how it stood when the history ended."""
    # The rest is for process incidents.
    first: int = -1
    last: int = -1
    """With `first`, which of its key's rows it spans."""
    records: int = 0
    peak: float = 0.0
    values: Floats | None = None
    expected: Floats | None = None
    """With `values`, the record with the highest score."""
    shares: Floats | None = None
    """Summed over its outliers."""
    on_fault: bool = False
    """Whether it overlaps a labelled fault."""

    @property
    def is_process(self) -> bool:
        return self.opened.kind == "process"

    def blamed(self) -> list[int]:
        """Return the features, those most to blame over the whole incident first."""
        return [] if self.shares is None else np.argsort(-self.shares, kind="stable").tolist()


class IncidentLog:
    def __init__(self) -> None:
        self.by_id: dict[str, Incident] = {}

    def note(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            self.by_id.setdefault(alert.id, Incident(alert, alert)).latest = alert

    def add(self, scored: Rows, ids: Sequence[str]) -> None:
        """Follow the incidents through some rows, whose alerts have been noted."""
        starts, stops = runs(scored.incident)
        inside = scored.incident[starts] >= 0
        for start, stop in zip(starts[inside].tolist(), stops[inside].tolist(), strict=True):
            incident = self.by_id[ids[scored.incident[start]]]
            if incident.first < 0:
                incident.first = int(scored.nth[start])
            incident.last = int(scored.nth[stop - 1])
            incident.records += stop - start
            incident.on_fault |= bool(scored.truth[start:stop].any())
            top = start + int(scored.score[start:stop].argmax())
            if scored.score[top] > incident.peak:
                incident.peak = float(scored.score[top])
                incident.values = scored.values[top].copy()
                if scored.blame[top] >= 0:
                    incident.expected = scored.expected[scored.blame[top]].copy()
            blame = scored.blame[start:stop]
            shares = np.nansum(scored.share[blame[blame >= 0]], axis=0)
            incident.shares = shares if incident.shares is None else incident.shares + shares
