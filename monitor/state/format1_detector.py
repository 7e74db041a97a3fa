"""Turn a format 1 detector into today's arrays, so that it goes on scoring with no new warm-up.

Its mean and covariance become the first regime. The control charts are new, so they start from what the
stored autocorrelation predicts, as if from a short history, and soon find their own limits.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from monitor.state import format1
from monitor.state.arrays import Arrays, Named
from monitor.state.detector import DetectorState, ModeState, OpenAlert

_DAY = 86400e9
_ASSUMED_HISTORY = 400.0
_SMOOTHED = {"short": (4, 0.7), "medium": (20, 0.4), "long": (140, 0.4), "longest": (800, 0.4)}
"""Each chart's span, and the variance of its input."""
_GRACE = 50
"""Records for which an open incident stays open while the new charts fill."""


def detector_from_format_1(data: bytes, sensors: Sequence[str]) -> DetectorState:
    dump = format1.read_dump(data, sensors)
    modes = {name: _mode(dump.key, model, dump.method) for name, model in dump.modes.items()}
    alerts = msgspec.convert(dump.alerts, list[OpenAlert])
    return DetectorState(dump.method, dump.sensors, _stored(_key(dump.key)), modes, alerts)


def _stored(arrays: dict[str, Any]) -> Arrays:
    arrays = {name: np.asarray(it) for name, it in arrays.items()}
    return Arrays.of(
        {name: it[np.tril_indices(len(it))] if it.ndim == 2 else it for name, it in arrays.items()}
    )


def _under(prefix: str, arrays: Named) -> Named:
    return {name.removeprefix(prefix): it for name, it in arrays.items() if name.startswith(prefix)}


def _prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: it for name, it in arrays.items()}


def _key(old: Named) -> dict[str, Any]:
    kept = ("records", "has_time", "last_time", "ready", "pin", "fault", "good_run")
    key = {name: old[name] for name in kept} | _prefixed("latest.", _under("latest.", old))
    if not old["severity"]:
        return key
    worst = _under("latest_outlier.", old)
    top = worst["share"].argmax()
    incident = {
        "severity": old["severity"],
        "records": old["records"] - old["opened_at"] + 1,
        "quiet": -_GRACE,
        "top": top,
        "sign": 1.0 if worst["value"][top] > worst["expected"][top] else -1.0,
        "model_days": np.inf,
        "model_records": np.inf,
        "waited_days": old["open_for"] / _DAY,
        "waited_records": float(old["open_for_records"]),
        "named": (worst["share"] >= 0.15).astype(float),
    }
    return key | _prefixed("incident.", incident | _prefixed("worst.", worst))


def _mode(key: Named, old: Named, method: str) -> ModeState:
    base = _under("base.", old) if method == "adaptive" else old
    habits, level = _under("habits.", base), _under("level.", base)
    step = np.sqrt(old["step_variance"]) * 2 / 3 if method == "adaptive" else np.zeros_like(level["mean"])
    step = np.maximum(step, habits["smallest_flicker"])
    seen = np.where(base["readings"] > 0, [base["lowest"], base["highest"], base["own_mean"]], 0)
    mode = {name: habits[name] for name in ("repeats", "longest_repeats", "gap", "longest_gap")} | {
        "records": base["count"],
        "last_record": base["last_record"],
        "ready": base["ready"],
        "readings": np.maximum(base["readings"], base["member"]),
        "last_reading": key["last_reading"],
        # Format 1 counted the first reading as a change, unless it was 0.
        "changes": np.where(step > 0, np.maximum(habits["changes"] - 1, 0), 0),
        "typical_step": step,
        "lowest": seen.min(axis=0),
        "highest": seen.max(axis=0),
    }
    model = {name: base[name] for name in ("next_rebuild", "waiting", "member", "own_mean", "own_scatter")}
    model |= {"own_count": base["readings"], "overall.staleness": level.pop("wear")} | _prefixed(
        "overall.", level
    )
    if method == "plain":
        return ModeState(_stored(mode), _stored(model | {"evidence": base["evidence"]}))
    if level["weight"] < 1:
        return ModeState(_stored(mode))
    adaptive = _prefixed("base.", model | {"next_rebuild": 0}) | _adaptive(key, old, base, level)
    return ModeState(_stored(mode), _stored(adaptive))


def _adaptive(key: Named, old: Named, base: Named, level: Named) -> dict[str, Any]:
    is_member, weight = base["member"] > 0, level["weight"] / (1 + level["boost"])
    is_accepted = old["renew"] or 0 < base["troubled"] == key["accepted"]
    settling = 10**6 if is_accepted else int(old["settling"])
    regime = {
        "weight": weight,
        "unsettled": settling,
        "count": np.where(is_member, weight, np.minimum(base["readings"], weight / 4)),
        "mean": np.where(is_member, level["mean"], base["own_mean"]),
        "step_variance": old["step_variance"],
        "scatter": level["scatter"] / (1 + level["boost"]) + np.diag(base["own_scatter"] * ~is_member),
    }
    ones, persistence = np.ones(len(is_member)), old["persistence"]
    squares = {"level": ones, "step": 0.7 * ones, "noise": 0.01 * ones, "trend": 0.02 * persistence}
    for name, (span, variance) in _SMOOTHED.items():
        carried = (1 - 1 / span) * persistence
        squares[name] = variance / (2 * span - 1) * (1 + carried) / (1 - carried)
    return {
        "records": old["learned"],
        # Its age in time was not stored.
        "days": old["learned"] / 1440,
        "settling": settling,
        "settling_days": float(settling > 0),
        "history": is_member * min(float(weight), _ASSUMED_HISTORY),
        "previous": old["previous"],
        "previous_mean": regime["mean"],
        "mean_step": 0.65 * (old["step_variance"] > 0),
        "charts.level.raised": (np.sqrt(1 + old["level_limit.raised"]) - 1) * ones,
        "charts.step.raised": (np.sqrt(1 + old["change_limit.raised"]) - 1) * ones,
        **{f"charts.{name}.mean_square": square for name, square in squares.items()},
        "mixture.count": 1,
        **_prefixed("mixture.regimes.0.", regime),
    }
