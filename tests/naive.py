"""Slow, obvious twins of the kernels. This imports nothing from `monitor`, so the two cannot share a bug."""

import numpy as np
from scipy import stats


def moments(past, half_life=np.inf):
    """Return the mean, the sample covariance and the effective count, with older rows weighing less."""
    weights = 0.5 ** (np.arange(len(past))[::-1] / half_life)
    mean = np.average(past - past[-1], axis=0, weights=weights) + past[-1]
    covariance = np.atleast_2d(np.cov(past.T, aweights=weights))
    return mean, covariance, weights.sum() ** 2 / (weights**2).sum()


def distance(x, mean, covariance):
    """Over the features that are present, in correlation space so that no unit upsets the solver."""
    present = ~np.isnan(x)
    covariance = covariance[np.ix_(present, present)]
    scale = np.sqrt(np.diag(covariance))
    z = (x - mean)[present] / scale
    return np.sqrt(z @ np.linalg.solve(covariance / np.outer(scale, scale), z))


def limit(size, count, false_alarm_rate=0.001):
    quantile = stats.f.isf(false_alarm_rate, size, count - size)
    return size * (count + 1) * (count - 1) / (count * (count - size)) * quantile


def blame(x, mean, covariance):
    """Regress each feature on the others. Return the expected values, and each one's share of the misfit."""
    expected, misfit = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        rest = np.arange(len(x)) != i
        slopes = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, i])
        expected[i] = mean[i] + slopes @ (x - mean)[rest]
        misfit[i] = (x[i] - expected[i]) ** 2 / (covariance[i, i] - slopes @ covariance[rest, i])
    return expected, misfit / misfit.sum()
