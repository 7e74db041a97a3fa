"""Gather the pipeline's results into large chunks, in which each key's rows lie together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitor.core.slots import Slots, with_room
from monitor.core.types import Bools, Codes, Floats, Longs, Result, Status

_CHUNK_CELLS = 2_000_000
_BLAME = ("expected", "share")


@dataclass(slots=True)
class Rows:
    """Rows that a model scored or warmed up on. Keys, modes and incidents are numbered over the whole run."""

    key: Codes
    nth: Longs
    """How many rows of the same key came before."""
    mode: Codes
    time: Longs
    position: Longs
    values: Floats
    expected_values: Floats
    """Like `values`, or with no columns if the pipeline does not explain."""
    score: Floats
    """NaN in warm-up."""
    distance: Floats
    incident: Codes
    """-1 for none."""
    broken: Bools
    """Whether a sensor was judged broken."""
    truth: Bools
    blame: Longs
    """For an outlier, its row in `expected` and `share`; else -1."""
    expected: Floats
    share: Floats

    def __len__(self) -> int:
        return len(self.key)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        names = (member.name for member in fields(self) if member.name not in _BLAME)
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def scored(self) -> Self:
        has_score = ~np.isnan(self.score)
        return self if has_score.all() else self.take(has_score)

    def unblamed(self) -> Self:
        return replace(self, blame=np.full(len(self), -1), expected=self.values[:0], share=self.values[:0])

    def of_keys(self, keys: Sequence[int]) -> Iterator[tuple[int, Self]]:
        """Yield the rows of each of the keys that has some here."""
        wanted = np.array(keys, np.int32)
        starts, stops = self.key.searchsorted(wanted), self.key.searchsorted(wanted, "right")
        for key, start, stop in zip(keys, starts, stops, strict=True):
            if start < stop:
                yield key, self.take(slice(start, stop))


def concatenate(parts: Sequence[Rows]) -> Rows:
    return Rows(*(np.concatenate([getattr(part, member.name) for part in parts]) for member in fields(Rows)))


def runs(*columns: NDArray[Any]) -> tuple[Longs, Longs]:
    """Return the starts and stops of the runs of rows over which no column changes."""
    changes = np.ones(len(columns[0]) + 1, bool)
    changes[1:-1] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    edges = np.flatnonzero(changes)
    return edges[:-1], edges[1:]


class Chunker:
    """Whoever reads the chunks may loop over keys in Python, however small the pipeline's batches are."""

    def __init__(self) -> None:
        self.keys, self.modes, self.incidents = Slots(), Slots(), Slots()
        self.rows_of_key: Longs = np.zeros(0, np.int64)
        self._waiting: list[Rows] = []
        self._cells = self._outliers = 0

    @property
    def full(self) -> bool:
        return self._cells >= _CHUNK_CELLS

    def add(self, result: Result) -> None:
        batch, scores = result.batch, result.scores
        blame = np.full(len(batch), -1)
        blame[scores.outlier_rows] = self._outliers + np.arange(len(scores.outlier_rows))
        modelled = scores.status <= Status.WARMING
        rows = Rows(
            key=batch.key,
            nth=batch.position,
            mode=_number(self.modes, batch.modes, batch.mode, len(batch)),
            time=batch.time,
            position=batch.position,
            values=batch.values,
            expected_values=scores.expected_values if len(scores.expected_values) else batch.values[:, :0],
            score=scores.score,
            distance=scores.distance,
            incident=_number(self.incidents, scores.incidents, scores.incident, len(batch)),
            broken=scores.sensor_fault >= 0,
            truth=np.zeros(len(batch), bool) if batch.label is None else batch.label > 0,
            blame=blame,
            expected=scores.expected,
            share=scores.share,
        )
        if not modelled.all():
            rows = rows.take(modelled)
        rows.key = _number(self.keys, batch.keys, rows.key, len(rows))
        self._waiting.append(rows)
        self._outliers += len(scores.outlier_rows)
        self._cells += len(rows) * (8 + len(batch.columns))

    def drain(self) -> Rows | None:
        """Return what has been added since the last call, sorted by key and otherwise in order."""
        parts, self._waiting = [part for part in self._waiting if len(part)], []
        self._cells = self._outliers = 0
        if not parts:
            return None
        rows = concatenate(parts)
        # numpy sorts narrow integers by radix.
        rows = rows.take(np.argsort(rows.key.astype(np.min_scalar_type(len(self.keys))), kind="stable"))
        self.rows_of_key = with_room(self.rows_of_key, len(self.keys))
        starts, stops = runs(rows.key)
        present = rows.key[starts]
        rows.nth = np.arange(len(rows)) + np.repeat(self.rows_of_key[present] - starts, stops - starts)
        self.rows_of_key[present] += stops - starts
        return rows


def _number(numbers: Slots, names: Sequence[str], codes: Codes | None, rows: int) -> Codes:
    """Turn a batch's codes into numbers that hold for the run. Only names in use get one, and -1 stays."""
    if codes is None:
        return np.full(rows, -1, np.int32)
    known = numbers.find(names)
    if (known < 0).any():
        for code in np.flatnonzero((known < 0) & (np.bincount(codes + 1, minlength=len(names) + 1)[1:] > 0)):
            name = names[int(code)]
            known[code] = numbers.of[name] if name in numbers.of else numbers.add(name)
    return np.append(known, np.int32(-1))[codes]
