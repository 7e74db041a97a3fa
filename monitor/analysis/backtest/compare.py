"""Rank the same records by other distances and by river's detectors, to show what the covariance buys.

A distance is measured from the mean of the records that the key warmed up on, and scaled by them. river's
detectors warm up on the same records, then score each record before they learn it.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from monitor.analysis.backtest.ranking import Ranking, Ranks
from monitor.analysis.backtest.replay import Replay
from monitor.analysis.backtest.rows import Rows, concatenate
from monitor.analysis.backtest.spool import Spool
from monitor.analysis.bounds import bounded
from monitor.core.errors import MonitorError
from monitor.core.types import Bools, Floats
from monitor.model.gaussian import Gaussian

log = logging.getLogger(__name__)

MOST_RECORDS = 100_000
"""river's detectors take about a second for every few thousand records."""
MONITOR = "this monitor"
_DISTANCES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "Euclidean": partial(cdist, metric="euclidean"),
    "Manhattan": partial(cdist, metric="cityblock"),
    "Chebyshev": partial(cdist, metric="chebyshev"),
    "Minkowski (p=3)": partial(cdist, metric="minkowski", p=3),
    "cosine": partial(cdist, metric="cosine"),
}


@dataclass(frozen=True, slots=True)
class Rival:
    method: str
    scaling: str
    average_precision: float


@dataclass(frozen=True, slots=True)
class Comparison:
    labelled: bool
    """Without labels, the truth is this monitor's own outliers, so the figures show agreement."""
    records: int
    keys: int
    rivals: list[Rival]
    """The best first."""


def compare(history: Replay, journal: Iterable[Rows]) -> Comparison:
    labelled = history.quality is not None
    rows = _excerpt(history, journal, labelled)
    scored, ranked = ~np.isnan(rows.score), np.zeros(len(rows), bool)
    log.info("Comparing with other methods.")

    scores = {(MONITOR, ""): rows.score} if labelled else {}
    model = rows.key.astype(np.int64) * (len(history.modes) + 1) + rows.mode
    for each in np.unique(model[scored]):
        own = np.flatnonzero(model == each)
        # Only the first warm-up is taken for normal. A later one may lie in a fault.
        ranked[own] = np.logical_or.accumulate(scored[own])
        for rival, values in _scores(bounded(rows.values[own]), ~ranked[own]):
            scores.setdefault(rival, np.zeros(len(rows)))[own] = values
    truth = (rows.truth if labelled else rows.score > 1)[ranked]

    rivals = []
    for (method, scaling), values in scores.items():
        with Spool[Ranks]() as spool:
            ranking = Ranking(spool)
            ranking.add(rows.key[ranked], np.nan_to_num(values[ranked]), truth)
            rivals.append(Rival(method, scaling, ranking.average_precision() or 0.0))
    rivals.sort(key=lambda rival: -rival.average_precision)
    return Comparison(labelled, len(truth), len(np.unique(rows.key)), rivals)


def _to_find(rows: Rows, labelled: bool) -> Bools:
    return rows.truth & ~np.isnan(rows.score) if labelled else rows.score > 1


def _excerpt(history: Replay, journal: Iterable[Rows], labelled: bool) -> Rows:
    """Return whole keys that have something to find. Of a key that is too long, the part around its first."""
    candidates = np.flatnonzero(history.per_key["faulty" if labelled else "outliers"])
    if not len(candidates):
        lacking = "is labelled as a fault" if labelled else "is an outlier, and there is no --label"
        raise MonitorError(f"--compare has nothing to rank: no scored record {lacking}")
    fitting = np.cumsum(history.rows_of_key[candidates]) <= MOST_RECORDS
    keys = candidates[: max(int(fitting.sum()), 1)].tolist()
    start = 0
    if not fitting.any():
        own = (part for rows in journal for _, part in rows.of_keys(keys))
        first = next(found[0] for part in own if len(found := part.nth[_to_find(part, labelled)]))
        start = min(max(first - MOST_RECORDS // 2, 0), history.rows_of_key[keys[0]] - MOST_RECORDS)
    parts = []
    for rows in journal:
        wanted = ((rows.nth >= start) | np.isnan(rows.score)) & (rows.nth < start + MOST_RECORDS)
        parts.append(rows.take(wanted & np.isin(rows.key, keys)).unblamed())
    return concatenate(parts)


def _scores(values: Floats, warming: Bools) -> Iterator[tuple[tuple[str, str], Floats]]:
    """Yield each rival's scores for the rows of one model. None takes gaps, so those get the mean."""
    values = values[:, ~np.isnan(values[warming]).all(axis=0)]
    if not values.size:
        return
    values = np.where(np.isnan(values), np.nanmean(values[warming], axis=0), values)
    usual = values[warming]
    fixed = Gaussian(values.shape[1])
    fixed.update(usual)
    yield ("Mahalanobis, fixed after warm-up", ""), fixed.distance(values)

    span, deviation = np.ptp(usual, axis=0), usual.std(axis=0)
    varies = (span > 0) & (deviation > 0)
    scaled = {
        "raw": values,
        "z-scored": (values - fixed.mean) / np.where(varies, deviation, 1),
        "min-max": (values - usual.min(axis=0)) / np.where(varies, span, 1),
    }
    for scaling, points in scaled.items():
        centre = points[warming].mean(axis=0, keepdims=True)
        for method, distance in _DISTANCES.items():
            # The z-scored mean is the origin, which has no direction.
            if (method, scaling) != ("cosine", "z-scored"):
                yield (method, scaling), distance(points, centre)[:, 0]

    from river import anomaly

    yield ("river HalfSpaceTrees", "min-max"), _streamed(anomaly.HalfSpaceTrees(seed=0), scaled["min-max"])
    yield ("river LODA", "z-scored"), _streamed(anomaly.LODA(seed=0), scaled["z-scored"])


def _streamed(detector: Any, points: Floats) -> Floats:
    scores = np.empty(len(points))
    for row, point in enumerate(points.tolist()):
        record = dict(enumerate(point))
        scores[row] = detector.score_one(record)
        detector.learn_one(record)
    return scores
