"""What a single value means as a number or as text, the same in a payload and in a file."""

import math
import re
from decimal import Decimal

MISSING = frozenset(
    ("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "null", "(null)", "none", "nil", "\\n", "-", "--", "?",
     "–", "—", ".", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "unavailable", "unknown")
)  # fmt: skip
_TRUTH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,7}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")
_SHOWN = 40
DECIMAL_ADVICE = ". If it is a Debezium decimal, set decimal.handling.mode=double on the connector"


class Absent:
    """A field that a record does not mention. Unlike null, it leaves a held value standing."""

    def __float__(self) -> float:
        return math.nan


ABSENT = Absent()


def number(cell: object) -> float:
    """Return the cell's value, which is not finite if it is missing, or raise ValueError.

    >>> number("1.5"), number(True), number("N/A")
    (1.5, 1.0, nan)
    """
    if cell is None:
        return math.nan
    if isinstance(cell, str):
        word = cell.strip().lower()
        if word in MISSING:
            return math.nan
        if word in _TRUTH:
            return _TRUTH[word]
    try:
        return float(cell)  # type: ignore[arg-type]
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        advice = DECIMAL_ADVICE if isinstance(cell, str) and _BASE64.fullmatch(cell) else ""
        raise ValueError(f"expected a number, got {show(cell)}{advice}") from None


def is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return (word := cell.strip().lower()) in MISSING or word in ("nan", "nat")
    return cell is None or cell is ABSENT


def is_flag(cell: object) -> bool:
    return isinstance(cell, bool) or (isinstance(cell, str) and cell.strip().lower() in _TRUTH)


def text(cell: object) -> str | None:
    """Return the cell as a name, such as a key or a mode, or None if it cannot be one.

    Padding and no-break spaces cannot be seen, so they must not split one machine into two.

    >>> text(17.0), text(False), text([1]), text(" pump 1 ")
    ('17', 'false', None, 'pump 1')
    """
    if isinstance(cell, str):
        return cell.strip("\0").strip().replace("\xa0", " ") or None
    match cell:
        case bool():
            return str(cell).lower()
        case float() if not math.isfinite(cell):
            return None
        case float() if cell.is_integer():
            return str(int(cell))
        case int() | float() | Decimal():
            return str(cell)
        case bytes():
            return cell.decode(errors="backslashreplace")
        case None | Absent() | dict() | list():
            return None
    return str(cell)


def show(cell: object) -> str:
    """Quote a value in a message, on one short line."""
    if isinstance(cell, dict | list):
        return "an object" if isinstance(cell, dict) else "a list"
    shown = repr(cell[: _SHOWN + 1] if isinstance(cell, str | bytes) else cell)
    return shown if len(shown) <= _SHOWN + 2 else f"{shown[:_SHOWN]}..."
