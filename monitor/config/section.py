"""What every section of the config has in common. Each folder declares its own section on this base."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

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


def check_url(text: str) -> str:
    """No message quotes any part of it: a URL may hold a password or a key."""
    if re.match(r"[^/]*//[^/]*@", text):
        raise ValueError("expected a URL without credentials: give them as username and password")
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not (is_sound and re.fullmatch(r"[!-~]+", text)):
        raise ValueError("expected an ASCII URL without spaces, such as https://HOST:PORT/PATH")
    return text


Url = Annotated[str, AfterValidator(check_url)]


class Section(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )
