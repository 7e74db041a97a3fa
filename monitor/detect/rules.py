"""Turn the settings into the numbers that the kernels read."""

from collections.abc import Sequence

import numpy as np

from monitor.core.errors import MonitorError
from monitor.core.types import MAX_FEATURES, Floats
from monitor.detect.layouts import AdaptiveModel, Model, Rules, Work
from monitor.detect.settings import DetectorSettings, default_warmup, parse_patience
from monitor.jit.layout import Layout
from monitor.model.limits import quantile_table

DEFAULT_HALF_LIFE = 20_000


def model_layout(settings: DetectorSettings) -> type[Layout]:
    return AdaptiveModel if settings.method == "adaptive" else Model


def kernel_constants(
    settings: DetectorSettings, features: Sequence[str]
) -> tuple[int, Floats, Floats, Floats]:
    """Return the first arguments of `kernel.run`."""
    size = len(features)
    rules = _make_rules(settings, features)
    return size, rules, quantile_table(size, settings.false_alarm_rate), Work.zeros(1, size)


def _make_rules(settings: DetectorSettings, features: Sequence[str]) -> Floats:
    size = len(features)
    if not 1 <= size <= MAX_FEATURES:
        raise MonitorError(f"the detector takes 1 to {MAX_FEATURES} features, and got {size}")
    if unknown := [name for name in settings.sensors if name not in features]:
        raise MonitorError(f"detector.sensors: {unknown[0]!r} is not one of the features {list(features)}")
    row = Rules.zeros(1, size)
    rules = row.view(Rules.dtype(size))[0, 0]
    adaptive = settings.method == "adaptive"
    half_life = settings.half_life or (max(DEFAULT_HALF_LIFE, 200 * size) if adaptive else np.inf)
    if half_life < 2 * size:
        raise MonitorError(f"detector.half_life: {size} features need {2 * size} records or more")
    rules["adaptive"] = adaptive
    rules["warmup"] = settings.warmup_for(size)
    rules["settling"] = max(min(rules["warmup"], default_warmup(size)) // 4, 4)
    rules["pinned"] = settings.pinned
    rules["patience"], rules["patience_records"] = parse_patience(settings.relearn_after)
    rules["sensitivity"] = settings.sensitivity
    rules["false_alarm_rate"] = settings.false_alarm_rate
    rules["growth"] = 2 ** (1 / half_life)
    rules["lowest"], rules["highest"] = -np.inf, np.inf
    for name, sensor in settings.sensors.items():
        feature = features.index(name)
        if sensor.min is not None:
            rules["lowest"][feature] = sensor.min
        if sensor.max is not None:
            rules["highest"][feature] = sensor.max
        rules["least_variance"][feature] = min(sensor.resolution or 0, 1e70) ** 2 / 4
    return row
