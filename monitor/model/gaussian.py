"""A mean and covariance for notebooks: fed with whole arrays, and measured by the detector's own kernels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from monitor.core.types import Floats
from monitor.jit.compiled import entry
from monitor.jit.lanes import Vector, row_of
from monitor.jit.layout import Layout
from monitor.model.blame import MOVED_CONSTANT, blame
from monitor.model.moments import Deviation, Moments, measure, rebuild

_KNOWN_EXACTLY = 10**12
_BLOCK_CELLS = 1 << 16


class _Fit(Layout):
    moments: Moments
    """Its mean stays 0, because it is given differences."""
    seen: Deviation
    error: Vector
    excess: Vector
    share: Vector


_as_fit = _Fit.reader()


@entry
def _invert(cells: Floats, size: int) -> None:
    fit = _as_fit(row_of(cells, 0), size)
    rebuild(fit.moments, fit.seen.spare, fit.seen.root)


@entry
def _measure(cells: Floats, size: int, errors: Floats, squared: Floats, rank: Floats, shares: Floats) -> None:
    """`shares` may be empty."""
    fit = _as_fit(row_of(cells, 0), size)
    for row in range(len(errors)):
        for i in range(size):
            fit.error[i] = errors[row, i]
        measure(fit.moments, fit.error, fit.seen)
        squared[row], rank[row] = fit.seen.squared + MOVED_CONSTANT * fit.seen.moved, fit.seen.rank
        if len(shares):
            blame(fit.moments, fit.seen, fit.excess, fit.share)
            for i in range(size):
                shares[row, i] = fit.share[i] if errors[row, i] == errors[row, i] else 0.0


@dataclass(frozen=True, slots=True)
class Components:
    """The directions in which the points vary most. Each method takes one point, or rows of points."""

    axes: Floats
    """One unit vector a row, in the space of (x - mean) / scale."""
    variances: Floats
    explained: Floats
    """Each component's share of the whole variance."""
    mean: Floats
    scale: Floats

    def project(self, x: ArrayLike) -> Floats:
        return self._scaled(x) @ self.axes.T

    def t2(self, x: ArrayLike) -> Any:
        """Return Hotelling's T²: the squared Mahalanobis distance within the components."""
        return (self.project(x) ** 2 / np.where(self.variances > 0, self.variances, np.inf)).sum(-1)

    def q(self, x: ArrayLike) -> Any:
        """Return the squared length of what the components leave unexplained."""
        return ((self._scaled(x) - self.project(x) @ self.axes) ** 2).sum(-1)

    def _scaled(self, x: ArrayLike) -> Floats:
        return (_points(x, len(self.mean)) - self.mean) / self.scale


class Gaussian:
    """The mean and sample covariance of points with `size` features.

    A method that measures takes one point and returns one answer, or takes rows and returns one for each.

    >>> model = Gaussian.from_moments([0, 0], np.eye(2))
    >>> print(model.distance([3, 4]).round(9))
    5.0
    """

    def __init__(self, size: int) -> None:
        if size < 1:
            raise ValueError(f"expected at least 1 feature, got {size}")
        self.size, self.count = size, 0
        self._mean: Floats = np.zeros(size)
        self._scatter: Floats = np.zeros((size, size))
        self._inverted: Floats | None = None

    @classmethod
    def from_moments(cls, mean: ArrayLike, covariance: ArrayLike, count: int = _KNOWN_EXACTLY) -> Self:
        """Start from a known mean and covariance. Give `count` if they were estimated from so many points."""
        centre, matrix = np.asarray(mean, np.float64), np.asarray(covariance, np.float64)
        if centre.ndim != 1 or matrix.shape != centre.shape * 2 or count < 2:
            raise ValueError("expected a mean of d numbers, a covariance of d by d, and a count of 2 or more")
        if not (np.isfinite(centre).all() and np.isfinite(matrix).all()):
            raise ValueError("the mean and the covariance must be finite")
        scale = np.sqrt(np.abs(np.diag(matrix))) + 1e-150
        unit = matrix / scale / scale[:, None]
        if not np.allclose(unit, unit.T) or np.linalg.eigvalsh(unit)[0] < -1e-8:
            raise ValueError("a covariance must be symmetric and positive semidefinite")
        model = cls(len(centre))
        model._absorb(count, centre, matrix * (count - 1))
        return model

    def update(self, X: ArrayLike) -> None:
        """Learn one point, or rows of points."""
        points = np.atleast_2d(_points(X, self.size))
        if not (finite := np.isfinite(points)).all():
            raise ValueError(f"row {finite.all(1).argmin()} has a missing value. Drop it, or use Detector")
        step = max(_BLOCK_CELLS // self.size, 1024)
        for start in range(0, len(points), step):
            # Measured from its first row, a constant column has a scatter of exactly 0.
            centred = points[start : start + step] - points[start]
            shift = np.einsum("ij->j", centred) / len(centred)
            centred -= shift
            self._absorb(len(centred), points[start] + shift, centred.T @ centred)

    def merge(self, other: "Gaussian") -> None:
        """Learn what another has learned, as if its points had been given to this one."""
        if other.size != self.size:
            raise ValueError(f"expected a Gaussian of {self.size} features, got one of {other.size}")
        if other.count:
            self._absorb(other.count, other._mean, other._scatter)

    def _absorb(self, count: int, mean: Floats, scatter: Floats) -> None:
        """Welford's update for a group of points (Chan, Golub and LeVeque)."""
        shift, share = mean - self._mean, count / (self.count + count)
        self._scatter = self._scatter + scatter + np.outer(shift, shift) * (self.count * share)
        self._mean = self._mean + shift * share
        self.count += count
        self._inverted = None

    @property
    def mean(self) -> Floats:
        return self._mean.copy()

    @property
    def covariance(self) -> Floats:
        return self._scatter / self._divisor

    @property
    def precision(self) -> Floats:
        """The inverse of the covariance. A feature that never varied has a row of zeros."""
        return np.asarray(self._fields(self._fit())["moments"]["inverse"][:, : self.size] * self._divisor)

    @property
    def correlation(self) -> Floats:
        """A feature that never varied correlates with no other."""
        scale = self._scale()
        correlation: Floats = np.clip(self.covariance / np.outer(scale, scale), -1, 1)
        np.fill_diagonal(correlation, 1)
        return correlation

    def distance(self, x: ArrayLike, y: ArrayLike | None = None) -> Any:
        """Return the Mahalanobis distance of x from y, or from the mean. Features that are NaN drop out."""
        return np.sqrt(self._measure(x, y)[0])

    def p_value(self, x: ArrayLike) -> Any:
        """Return the chance that a new point of the same source lies at least this far from the mean."""
        squared, rank, _ = self._measure(x)
        count = float(max(self.count, 2))
        spare = np.maximum(count - rank, 1)
        return fdtrc(rank, spare, squared * count * spare / (rank * (count * count - 1)))

    def contributions(self, x: ArrayLike) -> Floats:
        """Return each feature's share of the blame, as alerts give it. They sum to 1, except at the mean."""
        return self._measure(x, blamed=True)[2]

    def whiten(self, X: ArrayLike) -> Floats:
        """Return coordinates in which the covariance is the identity, so that distance is Euclidean."""
        root = self._fields(self._fit())["seen"]["root"][:, : self.size]
        return np.asarray((_points(X, self.size) - self._mean) @ (root.T * np.sqrt(self._divisor)))

    def components(self, k: int, standardize: bool = True) -> Components:
        """Return the top k principal components: of the correlation or, if units compare, the covariance."""
        if not 1 <= k <= self.size:
            raise ValueError(f"expected 1 to {self.size} components, got {k}")
        scale = self._scale() if standardize else np.ones(self.size)
        variances, axes = np.linalg.eigh(self.covariance / np.outer(scale, scale))
        variances = np.where(variances > 1e-14 * variances[-1], variances, 0.0)[::-1]
        axes = axes.T[::-1][:k]
        # An eigenvector's sign is arbitrary. Fixing it keeps plots from flipping between runs.
        axes = axes * np.sign(axes[np.arange(k), np.abs(axes).argmax(1)])[:, None]
        return Components(axes, variances[:k], variances[:k] / (variances.sum() or 1.0), self.mean, scale)

    @property
    def _divisor(self) -> float:
        return float(max(self.count - 1, 1))

    def _scale(self) -> Floats:
        deviation = np.sqrt(np.diag(self.covariance))
        return np.where(deviation > 0, deviation, 1.0)

    def _fields(self, cells: Floats) -> Any:
        return cells.view(_Fit.dtype(self.size))[0, 0]

    def _fit(self) -> Floats:
        if self._inverted is None:
            cells = _Fit.zeros(self.size)[None]
            moments = self._fields(cells)["moments"]
            moments["weight"] = moments["squared_weight"] = self._divisor + 1
            moments["scatter"][:, : self.size] = self._scatter
            _invert(cells, self.size)
            self._inverted = cells
        return self._inverted

    def _measure(
        self, x: ArrayLike, y: ArrayLike | None = None, blamed: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """Return the squared distance, its degrees of freedom and, if `blamed`, the shares."""
        errors = _points(x, self.size) - (self._mean if y is None else _points(y, self.size))
        rows = np.ascontiguousarray(errors).reshape(-1, self.size)
        squared, rank = np.empty((2, len(rows)))
        shares = np.empty((len(rows) * blamed, self.size))
        # The kernel writes in its cells, so each call, and each thread, gets a copy.
        _measure(self._fit().copy(), self.size, rows, squared, rank, shares)
        if (gaps := np.isnan(rows)).any():
            squared[gaps.all(1)] = np.nan
        shape = errors.shape[:-1]
        return squared.reshape(shape), rank.reshape(shape), shares.reshape(errors.shape) if blamed else shares


def _points(x: ArrayLike, size: int) -> Floats:
    """As in the detector, an infinite value is a missing one."""
    points = np.asarray(x, np.float64)
    if points.ndim not in (1, 2) or points.shape[-1] != size:
        raise ValueError(
            f"expected a point of {size} features, or rows of them, got the shape {points.shape}"
        )
    return np.where(infinite, np.nan, points) if (infinite := np.isinf(points)).any() else points
