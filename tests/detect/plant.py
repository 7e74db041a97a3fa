"""Streams whose truth is known, and a short way to score them."""

import numpy as np
from scipy.signal import lfilter

from monitor import Detector

SIZE = 6


class Plant:
    """Sensors that follow two hidden loads, each with a little noise of its own."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        loads = self.random.normal(size=(2, SIZE))
        self.loads = 0.97 * loads / np.linalg.norm(loads, axis=0)
        self.noise = 0.24
        self.covariance = self.loads.T @ self.loads + self.noise**2 * np.eye(SIZE)

    def slow(self, shape, persistence):
        """Return unit noise in which each value is so correlated with the one before."""
        shocks = self.random.normal(size=shape)
        return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks, axis=0)

    def healthy(self, rows, load_persistence=0.0, noise_persistence=0.0):
        loads, noise = self.slow((rows, 2), load_persistence), self.slow((rows, SIZE), noise_persistence)
        return loads @ self.loads + self.noise * noise

    def shift(self, sensor, distance):
        """Return an error in one sensor that has this Mahalanobis length."""
        return np.eye(SIZE)[sensor] * distance / np.sqrt(np.linalg.inv(self.covariance)[sensor, sensor])


class Run:
    """One stream's scores, with what the tests ask about them."""

    def __init__(self, values, times=None, **settings):
        self.scores = scores = Detector(**settings).process(values, times=times)
        self.score, self.distance, self.outlier = scores.score, scores.distance, scores.outlier
        self.is_open, self.is_critical = scores.incident >= 0, scores.severity == 2
        self.broken = np.array([*scores.sensor_faults, ""])[scores.sensor_fault]
        self.top_feature = dict(zip(scores.outlier_rows.tolist(), scores.share.argmax(axis=1), strict=True))

    def alerts(self, status="firing", kind="process"):
        return [alert for alert in self.scores.alerts if (alert.status, alert.kind) == (status, kind)]

    def openings(self, start=0):
        return [alert.offset for alert in self.alerts() if alert.offset >= start]
