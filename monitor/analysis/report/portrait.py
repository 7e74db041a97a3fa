"""What is normal for one key: its correlations, and its records on the first two principal components."""

from typing import Any

import numpy as np
from scipy.special import fdtri

from monitor.analysis.backtest.rows import Rows, concatenate
from monitor.analysis.bounds import bounded
from monitor.analysis.report.series import numbers
from monitor.core.types import Floats
from monitor.model.gaussian import Gaussian

_FITTED_ROWS = 3000
_DRAWN_NORMAL, _DRAWN_OUTLIERS = 400, 250


class Portrait:
    """Gathers an even sample of a key's normal records, and another of its outliers."""

    def __init__(self, rows: int, outliers: int) -> None:
        self._strides = -(-rows // _FITTED_ROWS), max(-(-outliers // _DRAWN_OUTLIERS), 1)
        self._parts: list[Rows] = []
        self._outliers = 0

    def add(self, own: Rows) -> None:
        outliers = np.flatnonzero(own.score > 1)
        # One record of each stride, at a place that moves, so that a cycle in the data cannot hide a phase.
        stride, place = np.divmod(own.nth, self._strides[0])
        chosen = (place == stride * 2654435761 % 2**32 * self._strides[0] >> 32) & (own.incident < 0)
        chosen[outliers] = (self._outliers + np.arange(len(outliers))) % self._strides[1] == 0
        self._outliers += len(outliers)
        self._parts.append(own.take(chosen).unblamed())

    def chart(self, modes: list[str], false_alarm_rate: float) -> dict[str, Any] | None:
        """Describe the key's commonest mode, by the features that it mostly has. None if too few."""
        rows = concatenate(self._parts)
        if not (normal := ~(rows.score > 1)).any():
            return None
        mode = int(np.bincount(rows.mode[normal] + 1).argmax()) - 1
        usual, outliers = (bounded(rows.values[kind & (rows.mode == mode)]) for kind in (normal, ~normal))
        features = np.flatnonzero(np.isnan(usual).mean(axis=0) < 0.5)
        if len(features) < 2 or len(usual) < 10:
            return None
        mean = np.nanmean(usual[:, features], axis=0)
        usual, outliers = (
            np.where(np.isnan(x[:, features]), mean, x[:, features]) for x in (usual, outliers)
        )
        model, count = Gaussian(len(features)), len(usual)
        model.update(usual)
        components = model.components(2)
        limit = 2 * (count**2 - 1) / (count * (count - 2)) * fdtri(2, count - 2, 1 - false_alarm_rate)

        def drawn(points: Floats) -> list[float | None]:
            return numbers(components.project(points).round(2).ravel(), 4)

        return {
            "mode": modes[mode] if mode >= 0 else None,
            "features": features.tolist(),
            "percent": np.rint(100 * model.correlation).astype(int).tolist(),
            "explained": numbers(components.explained, 3),
            "leading": features[np.abs(components.axes).argmax(axis=1)].tolist(),
            "radii": numbers(np.sqrt(limit * components.variances), 4),
            "normal": drawn(usual[:: -(-count // _DRAWN_NORMAL)]),
            "outliers": drawn(outliers),
        }
