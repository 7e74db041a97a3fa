"""The service's detector as a river estimator."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from river.base import AnomalyDetector

from monitor.detect.one_key import OneKey
from monitor.detect.settings import DetectorSettings, Method
from monitor.records.cells import number

_DEFAULT = DetectorSettings()


class Mahalanobis(AnomalyDetector):
    """Scores a record by its Mahalanobis distance from those before it. Above 1 is an outlier.

    The score is the service's, for one key whose records have no time. In the warm-up it is 0. A feature that
    is absent, None or not finite is missing, and one that turns up late gets a warm-up of its own.

    `features` limits what is watched. The other parameters are those of a config's `detector:` section.

    >>> import random
    >>> noise, model = random.Random(0).gauss, Mahalanobis(warmup=100)
    >>> for _ in range(200):
    ...     load = noise(10, 1)
    ...     model.learn_one({"load": load, "heat": 2 * load + noise(0, 0.1)})
    >>> model.score_one({"load": 11, "heat": 22}) < 1 < model.score_one({"load": 11, "heat": 19})
    True
    """

    def __init__(
        self,
        features: Sequence[Hashable] | None = None,
        method: Method = _DEFAULT.method,
        warmup: int | None = _DEFAULT.warmup,
        sensitivity: float = _DEFAULT.sensitivity,
        half_life: int | None = _DEFAULT.half_life,
        relearn_after: str = _DEFAULT.relearn_after,
        false_alarm_rate: float = _DEFAULT.false_alarm_rate,
        pinned: bool = _DEFAULT.pinned,
    ) -> None:
        if features is not None and (
            isinstance(features, str) or not 0 < len(set(features)) == len(features)
        ):
            raise ValueError(f"features: expected a list of distinct names, got {features!r}")
        self.features, self.method, self.warmup, self.sensitivity = features, method, warmup, sensitivity
        self.half_life, self.relearn_after = half_life, relearn_after
        self.false_alarm_rate, self.pinned = false_alarm_rate, pinned
        self._settings = DetectorSettings(
            **{name: value for name, value in self._get_params().items() if name != "features"}
        )
        self._watched = dict.fromkeys(features or ())
        self._model = OneKey(self._settings, len(features)) if features else None

    def score_one(self, x: Mapping[Hashable, Any]) -> float:
        """Return the score that `x` would get as the next record. Nothing is learned."""
        score = self._model.score(_readings(x, self._watched)) if self._model else math.nan
        return 0.0 if math.isnan(score) else score

    def learn_one(self, x: Mapping[Hashable, Any]) -> None:
        """Take `x` as the next record. As in the service, a fault does not blind the `adaptive` method."""
        watched = self._watched
        if not (self.features or x.keys() <= watched.keys()):
            # Sorted, so that the order of a dict cannot change the last digit of a score.
            watched = watched | dict.fromkeys(sorted(x.keys() - watched.keys(), key=repr))
        readings = _readings(x, watched)
        if watched is not self._watched:
            state = self._model.dump() if self._model else None
            self._model, self._watched = OneKey(self._settings, len(watched), state), watched
        if self._model:
            self._model.learn(readings)


def _readings(x: Mapping[Hashable, Any], names: Mapping[Hashable, None]) -> list[float]:
    cells: list[Any] = list(map(x.get, names))
    try:
        if math.isfinite(sum(cells)):
            return cells
    except (TypeError, OverflowError):
        pass
    return list(map(_reading, names, cells))


def _reading(name: Hashable, cell: object) -> float:
    try:
        return value if math.isfinite(value := number(cell)) else math.nan
    except ValueError as error:
        raise ValueError(f"{name!r}: {error}. Leave it out, or name the features") from None
