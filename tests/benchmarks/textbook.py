"""The peer: Mahalanobis distance as a competent user would write it in numpy, one record at a time."""

import numpy as np


class Textbook:
    """One key's mean and inverse scatter, by Welford and Sherman-Morrison. It can be pickled."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.inverse = np.eye(size) * 1e6

    def score_and_learn(self, x: np.ndarray) -> float:
        """Return the squared distance of x from the records before it."""
        error = x - self.mean
        pull = self.inverse @ error
        leverage = float(error @ pull)
        self.count += 1
        gain = (self.count - 1) / self.count
        self.mean += error / self.count
        self.inverse -= np.outer(pull, pull) * (gain / (1 + gain * leverage))
        return leverage * max(self.count - 2, 0)


def score_all(values: np.ndarray, keys: list, models: dict | None = None) -> np.ndarray:
    """Return each row's squared distance, with a model for each key."""
    models = {} if models is None else models
    squared = np.empty(len(values))
    for row, (key, x) in enumerate(zip(keys, values, strict=True)):
        if key not in models:
            models[key] = Textbook(len(x))
        squared[row] = models[key].score_and_learn(x)
    return squared
