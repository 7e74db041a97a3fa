"""Say what each column is, and so whether and how a model should see it.

Only a measurement suits a covariance as it stands. An id, a flag, a counter or an angle would open an
incident at every turn.
"""

import keyword
import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from monitor.analysis.profile.information import entropy
from monitor.analysis.profile.table import Column, Table, determines
from monitor.analysis.terminal import counted, figure, percent
from monitor.core.types import NO_TIME, Floats
from monitor.records.features import is_named_like_a_clock
from monitor.records.names import CATEGORY_WORDS, ID_WORDS

Role = Literal[
    "measurement", "counter", "angle", "flag", "category", "quality", "metadata", "label", "id", "constant",
    "text", "empty",
]  # fmt: skip

_LABEL_WORDS = "label labels anomaly anomalous outlier changepoint attack fault faulty failure class truth"
CLOCK_WORDS = "time ts stamp timestamp datetime date epoch"
_QUALITY_WORDS = "quality validity valid qc qf"
_ENVELOPE_WORDS = "settings config configuration metadata meta header headers context rx tx gateway gateways"
_LINK_WORDS = "rssi snr lsnr rsrp rsrq lqi linkquality spreading airtime datarate fcnt fport"
_DECODED = re.compile(r"(^|\.)(decoded\w*|payload\w*|object)\.")
_ANGLE_WORDS = "angle direction dir heading azimuth yaw course"
_MOST_CATEGORIES, _MOST_QUALITIES, _MOST_CODES = 32, 12, 6
_LEAST_STEPS = 20
_LEAST_PRESENT = 0.02
_LEAST_BITS = 0.2
_MOST_SKEW = 0.3


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    role: Role
    missing: float
    distinct: int
    span: tuple[float, float] | None = None
    bits: float | None = None
    """Its entropy."""
    notes: tuple[str, ...] = ()
    formula: str | None = None
    """What the model must see in its place."""
    proposal: str | None = None
    """What the model might better see in its place."""
    doubt: str = ""
    """What only a person can know about it."""

    @property
    def is_feature(self) -> bool:
        return self.role in ("measurement", "counter", "angle")

    @property
    def feature(self) -> str:
        """The name that alerts will use."""
        return f"{self.name}_rate" if self.role == "counter" else self.name


def operand(name: str) -> str:
    """Return a field's name as an expression must spell it.

    >>> operand("fields.flow"), operand("Flow Rate")
    ('fields.flow', '`Flow Rate`')
    """
    parts = name.split(".")
    is_plain = all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)
    return name if is_plain and name.isascii() and parts[0] not in ("true", "false") else f"`{name}`"


def is_label(column: Column) -> bool:
    """A count of faults is a measurement, so the name alone does not decide."""
    return column.is_named(_LABEL_WORDS) and (column.distinct <= 2 or len(column.words) == 1)


def is_quality(column: Column) -> bool:
    """A quality has a few codes. Air quality, with its many values, is a measurement."""
    is_coded = (column.texts is not None or column.is_whole) and 0 < column.distinct <= _MOST_QUALITIES
    if (
        column.texts is not None
        and is_coded
        and any(name.lower().startswith("good") for name in column.texts.names)
    ):
        return column.is_named(f"{_QUALITY_WORDS} q status")
    return is_coded and (column.words == ["q"] or (column.words or [""])[-1] in _QUALITY_WORDS.split())


def is_metadata(column: Column) -> bool:
    """Return whether a field tells how the record travelled, or how its sender is set up."""
    parents, _, _ = column.name.lower().rpartition(".")
    is_enveloped = any(
        re.sub("(_.*|info)$", "", parent) in _ENVELOPE_WORDS.split() for parent in parents.split(".")
    )
    return is_enveloped or not set(_LINK_WORDS.split()).isdisjoint([*column.words, "".join(column.words)])


def examine(column: Column, table: Table, healthy: Column, is_named_label: bool) -> Finding:
    """`healthy` is the same column without the rows that are labelled as faults."""
    known = column.values[column.present]
    role, reason = _role(column, table, is_named_label)
    finding = Finding(column.name, role, 1 - len(known) / len(table), column.distinct)
    notes = [reason] if reason else []
    if column.texts is None and len(known):
        finding = replace(finding, span=(float(known.min()), float(known.max())), bits=entropy(known))
    name = operand(column.name)
    if role == "counter":
        finding = replace(finding, formula=f"rate({name})")
    elif role == "angle":
        turn = _turn(column, table)
        finding = replace(finding, formula=f"angle({name})" if turn == 360 else f"angle({name}, {turn:.7g})")
    elif role == "measurement":
        finding = replace(finding, doubt=_doubt(column, table))
        if finding.bits is not None and finding.bits < _LEAST_BITS:
            notes.append("uninformative: it hardly varies, so any change will be an outlier")
        elif _log_would_help(usual := healthy.values[healthy.present]):
            notes.append(f"skewed ({figure(_skew(usual), 2)})")
            finding = replace(finding, proposal=f"{'log' if known.min() > 0 else 'log1p'}({name})")
    if column.stray and finding.is_feature:
        notes.append(f"{counted(column.stray, 'record')} with other text here will be rejected")
    return replace(finding, notes=tuple(notes))


def _doubt(column: Column, table: Table) -> str:
    low, high = np.nanmin(column.values), np.nanmax(column.values)
    if 350 < high - low <= 360 and (-180 <= low < -170 or 0 <= low < 5):
        return (
            f"spans a full turn but seldom wraps. If it is a direction, derive angle({operand(column.name)})"
        )
    before, after = table.steps(column.values)
    if (
        column.is_whole
        and column.distinct <= _MOST_CODES
        and len(table) >= 200
        and (before != after).mean() < 0.02
    ):
        return f"stays on one of {column.distinct} whole numbers. If it is a code or a setting, take it out"
    return ""


def _role(column: Column, table: Table, is_named_label: bool) -> tuple[Role, str]:
    present = int(column.present.sum())
    if present <= _LEAST_PRESENT * len(table):
        return "empty", f"in only {percent(present / len(table))} of the records" if present else ""
    if is_named_label or is_label(column):
        return "label", "" if is_named_label else "named like one"
    if column.distinct == 1:
        return "constant", ""
    if is_quality(column):
        return "quality", ""
    # Whoever records nothing else is watching the link itself.
    payload = [it for it in table.columns if it.distinct > 2 and not (it.texts or is_metadata(it))]
    # A gateway puts what it decoded in one object, and its own figures around that.
    is_around = not _DECODED.search(column.name) and any(_DECODED.search(it.name) for it in payload)
    if (
        payload
        and column.texts is None
        and (is_metadata(column) or (is_around and any(map(is_metadata, table.columns))))
    ):
        return "metadata", "of the link or the sender"
    if present >= 5 * table.keys and determines(table.key[column.present], column.codes[column.present]):
        return "constant", "for each key"
    if column.texts is not None:
        if column.distinct <= min(_MOST_CATEGORIES, present / 2):
            return "category", ""
        return "id" if column.distinct > 0.9 * present else "text", ""
    return _role_of_numbers(column, table)


def _role_of_numbers(column: Column, table: Table) -> tuple[Role, str]:
    known = column.values[column.present]
    if np.isin(known, (0, 1)).all():
        return "flag", ""
    last_word = column.words[-1] if column.words else ""
    if is_named_like_a_clock(column.name) or (column.is_whole and last_word in ID_WORDS.split()):
        return "id", "named like one"
    if column.is_whole and column.distinct <= _MOST_CATEGORIES and last_word in CATEGORY_WORDS.split():
        return "category", ""
    if _turn(column, table):
        return "angle", "it wraps around"
    before, after = table.steps(column.values)
    step = after - before
    if (step > 0).sum() >= min(_LEAST_STEPS, max(len(step), 3)):
        # A counter that falls has been reset, so it falls far and seldom.
        resets = step < 0
        falls_far = (after[resets] < before[resets] / 2).all()
        if known.min() >= 0 and resets.sum() < (step > 0).sum() / 5 and falls_far:
            if _is_clockwork(column, table, step, resets):
                return "id", "it counts the records or the time"
            return "counter", f"reset {counted(int(resets.sum()), 'time')}" if resets.any() else ""
    return "measurement", ""


def _is_clockwork(column: Column, table: Table, step: Floats, resets: np.ndarray) -> bool:
    """Return whether a rising number has no rate worth watching."""
    known = column.values[column.present]
    numbers_the_rows = column.is_whole and np.ptp(known) < len(table) and column.distinct == len(known)
    if numbers_the_rows or column.is_named(CLOCK_WORDS):
        return True
    rates = [step[~resets]]
    if (table.time != NO_TIME).all():
        start, end = table.steps(np.where(column.present, table.time - table.time.min(), np.nan))
        rates.append((step / np.maximum(end - start, 1))[~resets])
    return any(
        np.isclose(rate, np.median(rate), 1e-4, 0).mean() > 0.99 and np.median(rate) > 0 for rate in rates
    )


def _turn(column: Column, table: Table) -> float | None:
    """Return the full turn of an angle: its values fill one, and wrap more often than noise would."""
    low, high = np.nanmin(column.values), np.nanmax(column.values)
    for turn in (360.0, 2 * np.pi):
        slack = 0.001 * turn
        fits = any(low >= start - slack and high <= start + turn + slack for start in (0, -turn / 2))
        if fits and high - low > 0.95 * turn:
            before, after = table.steps(column.values)
            jumps = np.abs(after - before) / turn
            wraps, leaps = (jumps > 0.85).sum(), (abs(jumps - 0.5) < 0.075).sum()
            # A pump that switches between 0 and 350 jumps the same way, but rests on its zero.
            rests = np.bincount(column.codes[column.present]).max() > 0.2 * column.present.sum()
            # Noise that fills the range leaps seven times as often as it wraps. Few wraps must be clearer.
            does_wrap = wraps >= 2 and leaps <= wraps * (2 if wraps >= 20 else 0.25)
            if column.is_named(_ANGLE_WORDS) or (does_wrap and not rests):
                return turn
    return None


def _skew(values: Floats) -> float:
    """Return Kelly's skewness, from -1 to 1. It rests on deciles, so a few faults do not move it."""
    low, middle, high = np.quantile(values, (0.1, 0.5, 0.9))
    return float((high + low - 2 * middle) / (high - low)) if high > low else 0.0


def _log_would_help(values: Floats) -> bool:
    if len(values) < 100 or values.min() < 0 or (skew := _skew(values)) < _MOST_SKEW:
        return False
    return abs(_skew(np.log(values) if values.min() > 0 else np.log1p(values))) < skew / 2
