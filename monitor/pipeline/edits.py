"""What of a stored model still holds after the config has been edited.

A sensor keeps its history while it is computed in the same way, under its own name or one that
`records.renamed` gives it. Settings are compared as `RecordsSettings.shape` writes them.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from monitor.core.errors import MonitorError
from monitor.records.features import listed
from monitor.records.modes import DEFAULT_MODE, bin_names
from monitor.state.detector import DetectorState
from monitor.state.schema import Archive, Shape

Settings = Mapping[str, Any]

_OF_AN_ANGLE = ("_sin", "_cos")


def fitted(state: DetectorState, settings: dict[str, Any], sensors: Collection[str]) -> DetectorState:
    """Return a model for these settings. What no longer holds gets a name that the detector does not know."""
    before = state.settings or {}
    if before == settings and all(name in sensors for name in state.sensors):
        return state
    kept = _kept_sensors(before, state.sensors, settings, sensors)
    names = {name: kept.get(name, f"\0{name}") for name in state.sensors}
    return replace(
        state,
        settings=settings,
        sensors=tuple(names.values()),
        modes={name: model for name, model in state.modes.items() if _keeps_mode(name, before, settings)},
        alerts=[replace(alert, sensor=names.get(alert.sensor or "", alert.sensor)) for alert in state.alerts],
    )


def change_in_words(old: Shape, new: Shape) -> str:
    """Say what the models keep, or nothing if all is as it was. Raise MonitorError if they cannot be used."""
    if old.fingerprint == new.fingerprint:
        return ""
    if old.method != new.method:
        raise MonitorError(f"method: was {old.method!r}, is now {new.method!r}")
    successors = _successors(old.records, old.features, new.records, new.features)
    if not successors:
        raise MonitorError(f"features: was {listed(old.features)}, and none of these is left")
    kept = _kept_sensors(old.records, old.features, new.records, new.features)
    parts = {
        "Renamed": [f"{before} to {after}" for before, after in kept.items() if before != after],
        "New, and warming up": [name for name in new.features if name not in successors.values()],
        "Computed differently, and warming up": [it for name, it in successors.items() if name not in kept],
        "Dropped": [name for name in old.features if name not in successors],
    }
    sentences = [f"The models keep {len(kept)} of their {len(old.features)} sensors."]
    sentences += [f"{title}: {listed(names)}." for title, names in parts.items() if names]
    if old.records.get("mode") != new.records.get("mode"):
        sentences.append("The modes have changed, and each new one warms up.")
    if old.records.get("groups") != new.records.get("groups"):
        sentences.append("Groups have changed: their keys warm up what is new to them.")
    return " ".join(sentences)


def require_usable(archive: Archive, shape: Shape, path: Path) -> str:
    """Return what the models in a file keep under these settings, or nothing if that is all."""
    try:
        change = change_in_words(archive.shape, shape)
    except MonitorError as error:
        raise MonitorError(f"the models in {path} are for other settings ({error})") from None
    return change and f"{path} is from other settings. {change}"


def _new_names(old: Settings, new: Settings) -> dict[str, str]:
    """In a rolling edit, a worker with the earlier config takes a renaming back."""
    renamed = new.get("renamed", {})
    undone = {after: before for after, before in old.get("renamed", {}).items() if after not in renamed}
    return undone | {before: after for after, before in renamed.items()}


def _successors(
    old: Settings, before: Collection[str], new: Settings, after: Collection[str]
) -> dict[str, str]:
    others = _new_names(old, new)
    others |= {name + part: other + part for name, other in others.items() for part in _OF_AN_ANGLE}
    found = {name: name if name in after else others.get(name, name) for name in before}
    return {name: it for name, it in found.items() if it in after and (it == name or it not in before)}


def _kept_sensors(
    old: Settings, before: Collection[str], new: Settings, after: Collection[str]
) -> dict[str, str]:
    others, kept = _new_names(old, new), {}
    for name, successor in _successors(old, before, new, after).items():
        was, now = _formula(name, old), _formula(successor, new)
        is_same = was == now or bool(was and _with_names(was, others) == now)
        aggregates = _aggregates(name, was, old), _aggregates(successor, now, new)
        # A mean lies among the values that it is the mean of, so their model covers it.
        if is_same and (aggregates[0] == aggregates[1] or aggregates == ({"last"}, {"mean"})):
            kept[name] = successor
    return kept


def _formula(sensor: str, settings: Settings) -> str | None:
    derive: Mapping[str, str] = settings.get("derive", {})
    if sensor.endswith(_OF_AN_ANGLE) and derive.get(sensor[:-4], "").startswith("angle("):
        return derive[sensor[:-4]]
    return derive.get(sensor)


def _with_names(formula: str, others: Mapping[str, str]) -> str:
    for name, other in others.items():
        formula = _occurrences(name).sub(other.replace("\\", r"\\").replace(" ", ""), formula)
    return formula


def _occurrences(field: str) -> re.Pattern[str]:
    """A stored formula has no spaces."""
    return re.compile(rf"(?<![\w.]){re.escape(field.replace(' ', ''))}(?![\w.])")


def _aggregates(sensor: str, formula: str | None, settings: Settings) -> set[str]:
    """Return the ways in which a sensor's fields are assembled."""
    assemble = settings.get("assemble", {})
    named, usual = assemble.get("aggregates", {}), assemble.get("aggregate", "last")
    if formula is None:
        return {named.get(sensor, usual)}
    own = {how for field, how in named.items() if _occurrences(field).search(formula)}
    return own | {"last" if re.search(r"\b(rate|angle|sin|cos)\(", formula) else usual}


def _keeps_mode(name: str, old: Settings, new: Settings) -> bool:
    was, now = old.get("mode", {}), new.get("mode", {})
    if name == DEFAULT_MODE or was == now:
        return True
    return "bins" in was and "bins" in now and was["field"] == now["field"] and name in bin_names(now["bins"])
