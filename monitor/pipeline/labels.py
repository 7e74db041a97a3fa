"""Each key's labels. A record that omits one leaves it, and an incident keeps those it opened with."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from monitor.core.types import Alert, Batch, Labels, Status
from monitor.records.fields import members_of

_NONE: Labels = {}


class KeyLabels:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._of: dict[str, Labels] = {}
        self._of_incidents: dict[str, dict[str, Labels]] = {}
        """By key and id: those of open incidents, if the key's have changed since."""

    def of(self, key: str) -> Labels:
        return self._of.get(key, _NONE)

    def stretches(self, batch: Batch) -> Iterator[tuple[slice, dict[str, Labels]]]:
        """Cut a batch so that no key's labels change within a part. Yield each with its keys' new labels."""
        start, changes = 0, dict[str, Labels]()
        for row, before, key, labels in list(self._changes(batch)):
            if before >= start:
                yield slice(start, row), changes
                start, changes = row, {}
            changes[key] = labels
        yield slice(start, len(batch)), changes

    def _changes(self, batch: Batch) -> Iterator[tuple[int, int, str, Labels]]:
        """Yield each row that changes its key's labels, the key's row before it or -1, and the result."""
        if batch.label_set is None:
            return
        rows = np.flatnonzero(batch.status == Status.SCORED)
        rows = rows[np.argsort(batch.key[rows], kind="stable")]
        keys, sets = batch.key[rows], batch.label_set[rows]
        follows = np.r_[False, keys[1:] == keys[:-1]][: len(rows)]
        differs = np.flatnonzero((sets >= 0) & ~(follows & (sets == np.roll(sets, 1))))
        differs = differs[np.argsort(rows[differs])]
        befores = np.where(follows[differs], rows[differs - 1], -1)
        given = [self._configured(members_of(text)) for text in batch.label_sets]
        latest: dict[str, Labels] = {}
        columns = (rows[differs], befores, keys[differs], sets[differs])
        for row, before, code, own in zip(*(column.tolist() for column in columns), strict=True):
            known = latest.get(key := batch.keys[code]) or self._of.get(key, _NONE)
            if not given[own].items() <= known.items():
                latest[key] = known | given[own]
                yield row, before, key, latest[key]

    def change(self, key: str, labels: Labels, open_incidents: Iterable[Alert]) -> None:
        self.fix(key, self.of(key), open_incidents)
        self._of[key] = labels

    def fix(self, key: str, labels: Labels, open_incidents: Iterable[Alert]) -> None:
        for alert in open_incidents:
            self._of_incidents.setdefault(key, {}).setdefault(alert.id, labels)

    def shown_on(self, alerts: Iterable[Alert]) -> list[Alert]:
        """Return the alerts with their labels. Pass each `resolved` through once."""
        if not (self._of or self._of_incidents):
            return list(alerts)
        labelled = []
        for alert in alerts:
            fixed = self._of_incidents.get(alert.key, {})
            labelled.append(replace(alert, labels=fixed.get(alert.id, self.of(alert.key))))
            if alert.status == "resolved":
                fixed.pop(alert.id, None)
        return labelled

    def dump(self, key: str) -> tuple[Labels, dict[str, Labels]]:
        return self.of(key), self._of_incidents.get(key, {})

    def load(self, key: str, labels: Labels, of_incidents: dict[str, Labels]) -> bool:
        """Return whether the config no longer has some of the labels."""
        if kept := self._configured(labels):
            self._of[key] = kept
        if of_incidents:
            self._of_incidents[key] = dict(of_incidents)
        return kept != labels

    def forget(self, key: str) -> None:
        self._of.pop(key, None)
        self._of_incidents.pop(key, None)

    def _configured(self, labels: Labels) -> Labels:
        if all(name in self._names for name in labels):
            return labels
        return {name: value for name, value in labels.items() if name in self._names}
