"""Find pairs of measurements that say the same, and pairs whose relation is curved."""

from dataclasses import dataclass

import numpy as np

from monitor.analysis.profile.information import mic, mutual_information
from monitor.analysis.profile.table import Table
from monitor.core.types import Floats

_REDUNDANT = 0.98
_LEAST_ROWS, _MOST_ROWS = 200, 5000
_MOST_MICS = 10
_LEAST_EXTRA_BITS = 0.2
_LEAST_CURVATURE = 0.15
"""MIC less the square of Pearson's r, which is near 0 for a straight line, with or without noise."""


@dataclass(frozen=True, slots=True)
class Relation:
    first: str
    """For a curved relation, the one that tells more about the other."""
    second: str
    pearson: float
    bits: float
    """Their mutual information."""
    mic: float | None = None


def find_relations(table: Table) -> tuple[list[Relation], list[Relation]]:
    """Return the redundant pairs and the curved ones among the table's columns, the strongest first."""
    if len(table.columns) < 2 or len(table) < _LEAST_ROWS:
        return [], []
    stride = -(-len(table) // _MOST_ROWS)
    points = np.column_stack([table.standardised(column.values)[::stride] for column in table.columns])
    names = [column.name for column in table.columns]
    known = ~np.isnan(points)
    points[~known] = 0
    pearson = _pearson(points, known)
    bits, lasting = mutual_information(points)
    extra = lasting - _information_of_a_line(pearson)
    pairs = list(zip(*np.triu_indices(len(names), 1), strict=True))

    redundant = [
        Relation(names[i], names[j], float(pearson[i, j]), float(bits[i, j]))
        for i, j in pairs
        if abs(pearson[i, j]) >= _REDUNDANT
    ]
    curved = []
    for i, j in sorted(pairs, key=lambda pair: -extra[pair])[:_MOST_MICS]:
        both = known[:, i] & known[:, j]
        if extra[i, j] < _LEAST_EXTRA_BITS or both.sum() < _LEAST_ROWS:
            continue
        x, y = points[both, i], points[both, j]
        if (strength := mic(x, y)) - pearson[i, j] ** 2 >= _LEAST_CURVATURE:
            cause, effect = (i, j) if _roughness(x, y) <= _roughness(y, x) else (j, i)
            curved.append(
                Relation(names[cause], names[effect], float(pearson[i, j]), float(bits[i, j]), strength)
            )
    return sorted(redundant, key=lambda pair: -abs(pair.pearson)), curved


def _pearson(points: Floats, known: np.ndarray) -> Floats:
    """Correlate z-scores, whose gaps hold 0, over the rows in which both are known."""
    squares = (points**2).T @ known
    return np.asarray(np.clip(points.T @ points / np.maximum(np.sqrt(squares * squares.T), 1e-9), -1, 1))


def _information_of_a_line(pearson: Floats) -> Floats:
    """Return the mutual information of Gaussians that correlate so."""
    return np.asarray(-0.5 * np.log2(1 - np.minimum(pearson**2, 1 - 1e-12)))


def _roughness(x: Floats, y: Floats) -> float:
    """Return how much y jumps between neighbours in x, which is little if y is a function of x."""
    return float(np.mean(np.diff(y[np.argsort(x, kind="stable")]) ** 2))
