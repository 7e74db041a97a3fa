"""What every section of the config has in common. Each folder declares its own section on this base."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d)")


def parse_duration(text: object) -> float:
    """Return the seconds in a duration such as `90s`. A bare number is refused: it could mean records.

    >>> parse_duration("1.5m")
    90.0
    """
    if not (match := _DURATION.fullmatch(str(text))):
        raise ValueError("expected a duration with a unit, such as 500ms, 30s, 5m, 2h or 7d")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


Duration = Annotated[float, BeforeValidator(parse_duration), Field(le=3650 * 86400)]
"""Seconds, written in the config with a unit."""


class Section(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )
