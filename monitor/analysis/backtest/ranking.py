"""Average precision for each key, exact, with only the scores of fault records in memory."""

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.backtest.spool import Spool
from monitor.core.types import Bools, Codes, Floats

Ranks = NDArray[np.uint64]
_SCORE_BITS = np.uint64(32)


class Ranking:
    """How well scores put each key's fault records ahead of its healthy ones."""

    def __init__(self, spool: Spool[Ranks]) -> None:
        self._faulty: list[Ranks] = [np.empty(0, np.uint64)]
        self._healthy = spool

    def add(self, key: Codes, score: Floats, truth: Bools) -> None:
        ranks = _ranks(key, score)
        self._faulty.append(ranks[truth])
        self._healthy.append(np.sort(ranks[~truth]))

    def average_precision(self) -> float | None:
        """Return the mean over the keys that have a fault. Records with equal scores count as one step."""
        steps, hits = np.unique(np.concatenate(self._faulty), return_counts=True)
        if not len(steps):
            return None
        key = steps >> _SCORE_BITS
        # A healthy record is flagged from the first step of its own key that is not above its score.
        flagged = hits.copy()
        for ranks in self._healthy:
            step = np.minimum(np.searchsorted(steps, ranks), len(steps) - 1)
            counts = (steps[step] >= ranks) & (key[step] == ranks >> _SCORE_BITS)
            np.add.at(flagged, step[counts], 1)
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        found, raised = (np.cumsum(n) - (np.cumsum(n) - n)[first][group] for n in (hits, flagged))
        return float(np.mean(np.bincount(group, hits * found / raised) / np.bincount(group, hits)))


def _ranks(key: Codes, score: Floats) -> Ranks:
    """Return integers that ascend with the key and, within a key, descend with the score."""
    largest = np.finfo(np.float32).max
    bits = (np.clip(score, -largest, largest).astype(np.float32) + np.float32(0)).view(np.uint32)
    # The bits of a positive float ascend with it, and those of a negative one descend.
    descending = np.where(bits >> 31, bits, bits ^ np.uint32(2**31 - 1))
    return np.asarray(key.astype(np.uint64) << _SCORE_BITS | descending)
