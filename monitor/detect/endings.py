"""What becomes of a key's models when its incident ends.

During an incident the model goes on learning, and a reference keeps what it knew before. A fault that paged
is rolled back, so it pages again if it returns. So is one that was dismissed: learning it would hide more
than the verdict covers, and could not be undone. Anything else is kept as part of how the machine behaves.
"""

from typing import Any

import numpy as np

from monitor.detect import layouts
from monitor.detect.blocks import Block
from monitor.detect.store import Key, Mode
from monitor.model.tuning import NOISE

RETURNS_OF_A_REGIME = 3
_YOUNG_DAYS = 14
"""A model this young has yet to see much of what is normal, so a second return within days will do."""


def end_incident(key: Key, reason: str) -> None:
    state = key.block.fields
    incident = state["incident"]
    if reason == "recovered":
        is_fault = incident["severity"] == layouts.CRITICAL and not _is_routine(state)
        keeps = not (is_fault or incident["is_confirmed"] or incident["is_dismissed"])
    else:
        keeps = reason == "new_normal"
    for mode in key.modes.values():
        if mode.model and mode.model.layout is layouts.AdaptiveModel:
            _drop_reference(mode, keeps, clears=reason != "recovered")
        elif mode.model:
            mode.model.fields["evidence"] = 0
    state["incident"] = 0


def _is_routine(state: Any) -> bool:
    """Count the pages that come and go by themselves in a rhythm: daily, or as often as a weekend's stop."""
    incident = state["incident"]
    since = incident["opened_at"] - state["returned_at"]
    if not (state["returning"] * incident["named"]).any() or since > state["due_within"]:
        state["returns"], state["returning"], since = 0, 0, np.inf
    is_young = incident["model_days"] < _YOUNG_DAYS
    if since > 0.5:
        state["returns"] += 1
        state["returned_at"] = incident["opened_at"]
        state["due_within"] = np.clip(8 * (state["clock"] - incident["opened_at"]), 8 if is_young else 1.5, 8)
    state["returning"] = np.maximum(state["returning"], incident["named"])
    return bool(state["returns"] >= RETURNS_OF_A_REGIME - is_young)


def _drop_reference(mode: Mode, keeps: bool, clears: bool) -> None:
    assert mode.model
    if mode.reference and keeps:
        charts, before = mode.model.fields["charts"], mode.reference.fields["charts"]
        charts["value"] = before["value"]
        if clears:
            # While it took the change in, the model was further off than it will be from now on.
            charts["mean_square"] = np.minimum(charts["mean_square"], 2 * before["mean_square"])
    elif mode.reference:
        mode.model = mode.reference
    mode.reference, model = None, mode.model.fields
    model["repair"] = model["mixture"]["regimes"]["visits"] = model["mixture"]["regimes"]["shown"] = 0
    if clears:
        model["charts"]["value"][NOISE:] = 0


def accept(key: Key, latest: Mode) -> None:
    """Take the present for normal: a frozen sensor for a constant, and a missing one for removed."""
    state = key.block.fields
    broken, blamed = state["fault"] > 0, state["incident"]["named"] > 0
    troubled = [mode for mode in key.modes.values() if mode.reference or mode is latest]
    end_incident(key, "accepted")
    for mode in key.modes.values():
        habits = mode.block.fields
        for run in ("repeats", "gap"):
            np.maximum(habits[f"longest_{run}"], habits[run], out=habits[f"longest_{run}"])
        for name in ("readings", "changes", "repeats", "gap"):
            habits[name][broken] = 0
    for mode in troubled:
        if mode.model and mode.model.layout is layouts.AdaptiveModel and mode.block.fields["ready"]:
            _unsettle(mode.model, key.rules.settling, blamed)
            state["ready"] = False


def _unsettle(block: Block, settling: int, blamed: Any) -> None:
    """Keep the shapes that were learned, but let them move, and count for little against what comes."""
    model = block.fields
    regimes, overall = model["mixture"]["regimes"][: model["mixture"]["count"]], model["base"]["overall"]
    factor = min(4 * settling * len(regimes) / regimes["weight"].sum(), 1)
    for name in ("weight", "count", "scatter"):
        regimes[name] *= factor
    factor = min(4 * settling / max(overall["weight"], 1), 1)
    for name, power in (("weight", 1), ("scatter", 1), ("squared_weight", 2)):
        overall[name] *= factor**power
    regimes["unsettled"] = model["settling"] = settling
    model["settling_days"], model["next_refit"] = 1, 0
    model["history"][blamed] = 0
