"""One pass of a history through the pipeline, and what is kept of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from monitor.analysis.backtest.incidents import Incident, IncidentLog
from monitor.analysis.backtest.labels import Fault, Grader, Quality
from monitor.analysis.backtest.period import DAY, Period
from monitor.analysis.backtest.ranking import Ranking, Ranks
from monitor.analysis.backtest.rows import Chunker, Rows, runs
from monitor.analysis.backtest.spool import Spool
from monitor.core.errors import MonitorError
from monitor.core.slots import with_room
from monitor.core.types import NO_TIME, Batch, Floats, Longs, Rejection, Result, Status
from monitor.core.views import Tally
from monitor.pipeline.pipeline import Pipeline

_KEY_FIGURES = np.dtype(
    [(name, np.int64) for name in ("scored", "outliers", "faulty", "first_scored", "first_time", "last_time")]
    + [("peak", np.float64)]
)


@dataclass(frozen=True, slots=True)
class Replay:
    """What the monitor would have done."""

    features: tuple[str, ...]
    keys: list[str]
    modes: list[str]
    rows_of_key: Longs
    per_key: np.ndarray
    """The `_KEY_FIGURES` of each key's scored rows."""
    period: Period
    """Of the scored rows."""
    last_position: int
    tally: Tally
    first_rejection: Rejection | None
    incidents: list[Incident]
    """In the order in which they opened."""
    faults: list[Fault]
    quality: Quality | None

    @property
    def scored(self) -> int:
        return int(self.per_key["scored"].sum())

    @property
    def outlier_share(self) -> float:
        return int(self.per_key["outliers"].sum()) / self.scored

    def days_of_key(self) -> Floats:
        first, last = (self.period.elapsed(self.per_key[end]) for end in ("first_time", "last_time"))
        return (last - first) / DAY

    def progress(self, scored: Rows) -> Floats:
        """Return how far into the history each row lies, from 0 to 1: by time, or else by position."""
        if self.period.days:
            return np.minimum(self.period.elapsed(scored.time) / (self.period.days * DAY), 1)
        return scored.position / max(self.last_position, 1)


def results(pipeline: Pipeline, batches: Iterable[Batch]) -> Iterator[Result]:
    yield from map(pipeline.process, batches)
    yield pipeline.finish()


def replay(pipeline: Pipeline, batches: Iterable[Batch], journal: Spool[Rows] | None = None) -> Replay:
    """Score the batches. `journal` gets every row, for the passes of a report or a comparison."""
    with Spool[Ranks]() as ranks:
        recorder = _Recorder(Grader(Ranking(ranks)), journal)
        for result in results(pipeline, batches):
            recorder.add(result)
        return recorder.close(pipeline)


class _Recorder:
    def __init__(self, grader: Grader, journal: Spool[Rows] | None) -> None:
        self._grader, self._journal = grader, journal
        self._chunker, self._log, self._period, self._tally = Chunker(), IncidentLog(), Period(), Tally()
        self._per_key = np.zeros(0, _KEY_FIGURES)
        self._features: tuple[str, ...] = ()
        self._first_rejection: Rejection | None = None
        self._labelled = False
        self._fault_records = self._last_position = 0

    def add(self, result: Result) -> None:
        batch = result.batch
        self._features = batch.columns
        self._tally.count(batch, result.scores.status)
        self._first_rejection = self._first_rejection or next(iter(batch.rejections), None)
        if batch.label is not None:
            self._labelled = True
            self._fault_records += int(np.count_nonzero(batch.label > 0))
        self._log.note(result.scores.alerts)
        self._chunker.add(result)
        if self._chunker.full:
            self._digest()

    def close(self, pipeline: Pipeline) -> Replay:
        self._digest()
        if not self._per_key["scored"].any():
            raise MonitorError(self._why_nothing_was_scored(pipeline))
        self._log.note(pipeline.open_incidents())
        incidents, keys = list(self._log.by_id.values()), self._chunker.keys.keys
        return Replay(
            features=self._features,
            keys=keys,
            modes=self._chunker.modes.keys,
            rows_of_key=self._chunker.rows_of_key[: len(keys)],
            per_key=self._per_key[: len(keys)],
            period=self._period,
            last_position=self._last_position,
            tally=self._tally,
            first_rejection=self._first_rejection,
            incidents=incidents,
            faults=self._grader.faults,
            quality=self._grader.quality(incidents, self._fault_records) if self._labelled else None,
        )

    def _digest(self) -> None:
        if (rows := self._chunker.drain()) is None:
            return
        if self._journal is not None:
            self._journal.append(rows)
        self._per_key = with_room(self._per_key, len(self._chunker.keys))
        if len(scored := rows.scored()):
            self._count(scored)
            self._period.cover(scored.time)
            self._last_position = max(self._last_position, int(scored.position.max()))
            self._log.add(scored, self._chunker.incidents.keys)
        if self._labelled and len(graded := scored if scored is rows else self._since_first_score(rows)):
            self._grader.add(graded)

    def _since_first_score(self, rows: Rows) -> Rows:
        """A key that warms up again, for a new mode, misses what happens meanwhile."""
        known = self._per_key[rows.key]
        later = rows.take((known["scored"] > 0) & (rows.nth >= known["first_scored"]))
        return replace(later, score=np.nan_to_num(later.score))

    def _count(self, scored: Rows) -> None:
        starts, stops = runs(scored.key)
        keys = scored.key[starts]
        known = self._per_key[keys]
        never = np.iinfo(np.int64).max
        new = known["scored"] == 0
        known["first_scored"][new] = scored.nth[starts[new]]
        known["first_time"][new], known["last_time"][new] = never, NO_TIME
        known["scored"] += stops - starts
        for name, combine, column in (
            ("outliers", np.add, scored.score > 1),
            ("faulty", np.add, scored.truth),
            ("first_time", np.minimum, np.where(scored.time == NO_TIME, never, scored.time)),
            ("last_time", np.maximum, scored.time),
            ("peak", np.maximum, scored.score),
        ):
            known[name] = combine(known[name], combine.reduceat(column, starts))
        self._per_key[keys] = known

    def _why_nothing_was_scored(self, pipeline: Pipeline) -> str:
        records = self._tally.records
        if not records.any():
            return "there are no records to replay"
        usual = Status(int(records.argmax()))
        if usual is Status.WARMING:
            longest = int(self._chunker.rows_of_key.max())
            detail = pipeline.describe(self._chunker.keys.keys[int(self._chunker.rows_of_key.argmax())])
            warmup = f"of {detail.warmup:,} " if detail else ""
            return (
                f"nothing was scored: no key has more than {longest:,} record{'s' * (longest > 1)}, "
                f"and a model first needs a warm-up {warmup}of its own. Give more history, or lower --warmup"
            )
        cause = self._first_rejection.detail if self._first_rejection else usual.label.replace("_", " ")
        count = f"{records[usual]:,} of {records.sum():,}"
        return f"nothing was scored: {count} records were {usual.outcome} ({cause})"
