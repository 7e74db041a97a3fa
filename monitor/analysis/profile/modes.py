"""Find what switches a machine between ways of running.

A mode is only ever proposed. The detector finds most regimes by itself, and on real recordings a declared
mode did harm more often than good. One that is really a fault would also hide that fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.analysis.profile import bins
from monitor.analysis.profile.columns import Finding
from monitor.analysis.profile.table import Column, Table, combined, group_means
from monitor.analysis.terminal import percent
from monitor.core.types import Floats, Longs

_LEAST_SHARE = 0.1
_LEAST_STAY = 10
_LEAST_EFFECT = 0.5
_LEAST_EFFECT_OF_STEPS = 0.9
_STEPS_OF_A_COARSE_SENSOR = 20


@dataclass(frozen=True, slots=True)
class ModeChoice:
    field: str
    edges: list[float] | None
    reason: str

    @property
    def section(self) -> dict[str, Any]:
        return {"field": self.field} | ({"bins": self.edges} if self.edges else {})


def find_modes(table: Table, findings: Sequence[Finding]) -> list[ModeChoice]:
    """Return the columns that could pick the model, the best first."""
    pairs = list(zip(table.columns, findings, strict=True))
    measured = {
        column.name: table.standardised(column.values) for column, it in pairs if it.role == "measurement"
    }
    ranked = []
    for column, finding in pairs:
        edges = None
        if finding.role in ("flag", "category"):
            codes = column.codes
        elif finding.role == "measurement" and (edges := _edges(column)):
            codes = _binned(column, edges)
        else:
            continue
        others = {name: values for name, values in measured.items() if name != column.name}
        # A fine sensor with distinct levels needs no witness. A coarse one always has distinct levels.
        is_coarse = bool(edges) and column.distinct <= _STEPS_OF_A_COARSE_SENSOR
        witnesses = measured if edges and not is_coarse else others
        effect, moved = _effect(table, codes, witnesses)
        visits = _visits(table, codes)
        if effect < (_LEAST_EFFECT_OF_STEPS if is_coarse else _LEAST_EFFECT):
            continue
        # Levels that flicker are noise, and one step from a level to another is a change.
        if edges and not 2 * table.keys < len(visits) <= len(table) / _LEAST_STAY:
            continue
        what = "its clustered levels explain" if edges else "it explains"
        reason = f"{what} {percent(effect)} of the variance of {moved}"
        # A field that states the mode is better than one that betrays it.
        ranked.append(((not edges, effect), ModeChoice(column.name, edges, reason)))
    return [choice for _, choice in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _edges(column: Column) -> list[float]:
    return bins.clustered(column.values[column.present]) if column.present.sum() >= 200 else []


def _binned(column: Column, edges: list[float]) -> Longs:
    return np.where(column.present, np.searchsorted(edges, column.values, "right"), -1)


def _effect(table: Table, codes: Longs, measured: dict[str, Floats]) -> tuple[float, str]:
    """Return the largest share of a measurement's variance that the modes explain, and its name."""
    group = combined(table.key, codes)
    # Small groups explain variance by chance, which this takes back out.
    chance = min((group.max() + 1 - table.keys) / max(len(table) - table.keys, 1), 0.999)
    effects = [(0.0, "")]
    for name, values in measured.items():
        if total := np.nansum(values**2):
            left = np.nansum((values - group_means(values, group)) ** 2) / total
            effects.append((float(1 - left / (1 - chance)), name))
    return max(effects)


def _visits(table: Table, codes: Longs) -> Longs:
    """Return the rows at which a key enters a mode."""
    return np.flatnonzero(np.r_[True, (codes[1:] != codes[:-1]) | (table.key[1:] != table.key[:-1])])


def binned(column: Column, count: int = 4) -> ModeChoice:
    """Cut a number into stretches, within which a curved relation is nearly straight."""
    values = column.values[column.present]
    edges, method = bins.equal_width(values, count), "equal width"
    if np.bincount(np.searchsorted(edges, values, "right"), minlength=count).min() < _LEAST_SHARE * len(
        values
    ):
        edges, method = bins.equal_frequency(values, count), "equal frequency"
    return ModeChoice(column.name, edges, f"bins of {method} straighten its curved relations")
