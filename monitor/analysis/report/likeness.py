"""Find incidents that look alike: the same features to blame, in the same proportions."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from monitor.core.types import Floats

_MOST = 5
_LEAST_COSINE = 0.8
_LEAST_SHARE = 0.1
"""A feature with this much of the blame belongs to an incident's set. So does the top one."""


class Alike(NamedTuple):
    incident: int
    cosine: float
    jaccard: float


def look_alikes(shares: Floats) -> list[list[Alike]]:
    """Return, for each row of shares, the other rows that are nearest to it."""
    sets = shares >= np.minimum(_LEAST_SHARE * shares.sum(1), shares.max(1))[:, None]
    cosine = np.nan_to_num(1 - cdist(shares, shares, "cosine"))
    jaccard = 1 - cdist(sets, sets, "jaccard")
    np.fill_diagonal(cosine, 0)
    return [
        [
            Alike(other, round(float(cosine[row, other]), 2), round(float(jaccard[row, other]), 2))
            for other in nearest
            if cosine[row, other] >= _LEAST_COSINE
        ]
        for row, nearest in enumerate(np.argsort(-cosine, axis=1, kind="stable")[:, :_MOST].tolist())
    ]
