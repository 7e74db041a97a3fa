"""Turn the settings into the numbers that the kernels read."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from monitor.core.errors import MonitorError
from monitor.core.types import MAX_FEATURES, SECOND
from monitor.detect.blocks import Block
from monitor.detect.layouts import Rules
from monitor.detect.settings import DetectorSettings, default_warmup, parse_patience
from monitor.model.limits import quantile_table

_DEFAULT_RATE = DetectorSettings.model_fields["false_alarm_rate"].default
_DIRECTIONS = {"both": 0, "up": 1, "down": -1}


def check_settings(settings: DetectorSettings, features: Sequence[str]) -> None:
    size = len(features)
    if not 1 <= size <= MAX_FEATURES:
        raise MonitorError(f"the detector takes 1 to {MAX_FEATURES} features, and got {size}")
    if unknown := [name for name in settings.sensors if name not in features]:
        raise MonitorError(f"detector.sensors: {unknown[0]!r} is not one of the features {list(features)}")
    if settings.half_life and settings.half_life < 2 * size:
        raise MonitorError(f"detector.half_life: {size} features need {2 * size} records or more")


class KeyRules:
    """The rules for keys that have these sensors, which a batch has in these columns."""

    def __init__(self, settings: DetectorSettings, sensors: Sequence[str], columns: Sequence[int]) -> None:
        size, adaptive = len(sensors), settings.method == "adaptive"
        self.block = Block(Rules, size)
        self.warmup = settings.warmup_for(size)
        self.settling = max(min(self.warmup, default_warmup(size)) // 4, 4)
        rules = self.block.fields
        rules["adaptive"], rules["pinned"] = adaptive, settings.pinned
        rules["warmup"], rules["settling"] = self.warmup, self.settling
        nanoseconds, rules["relearn_records"] = parse_patience(settings.relearn_after)
        rules["relearn_days"] = nanoseconds / (86400 * SECOND)
        rules["false_alarm_rate"] = rate = settings.false_alarm_rate
        if adaptive:
            # A chart is a normal deviate, so a small factor on it moves its false alarms a lot.
            rules["sensitivity"] = settings.sensitivity ** (1 / 3)
            rules["sudden_limit"] = NormalDist().inv_cdf(rate / 2) / NormalDist().inv_cdf(_DEFAULT_RATE / 2)
            rules["half_life"], rules["growth"] = settings.half_life or 0, 1
        else:
            self._quantiles = quantile_table(max(size, 1), rate)
            rules["sensitivity"], rules["quantiles"] = settings.sensitivity, self._quantiles.ctypes.data
            rules["growth"] = 2 ** (1 / (settings.half_life or np.inf))
        rules["column"], rules["ones"], rules["lowest"], rules["highest"] = columns, 1, -np.inf, np.inf
        for i, name in enumerate(sensors):
            if sensor := settings.sensors.get(name):
                rules["lowest"][i] = -np.inf if sensor.min is None else sensor.min
                rules["highest"][i] = np.inf if sensor.max is None else sensor.max
                rules["resolution"][i] = min(sensor.resolution or 0, 1e70)
                rules["direction"][i] = _DIRECTIONS[sensor.direction]
                rules["tolerance"][i], rules["relative_tolerance"][i] = sensor.tolerances
                rules["is_selective"] |= sensor.is_selective
