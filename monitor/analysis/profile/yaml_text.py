"""Write YAML with comments, in which every name from the data reads back as the same text."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from monitor.core.text import printable

_PLAIN = re.compile(r"[A-Za-z0-9_(][\w./()+-]*(?:[ :][\w./()+-]+)*", re.ASCII)
# What YAML readers take for something other than text.
_SPECIAL = re.compile(r"null|true|false|yes|no|on|off|y|n|\d[\d_:.e+-]*|0[xob]\w+", re.IGNORECASE)


class Verbatim(str):
    """Text from a config, whose references such as ${PASSWORD} must stay references."""

    __slots__ = ()


@dataclass(slots=True)
class Entry:
    """A `name: value` line, or an item of a list if it has no name."""

    name: str | None
    value: Any = None
    comment: str = ""
    active: bool = True
    """Otherwise it is written as a comment, ready to be switched on."""
    inside: list["Entry"] = field(default_factory=list)


def scalar(value: Any) -> str:
    """
    >>> print(scalar(["flow", "a: b", "${x}", 1.5, True]))
    [flow, "a: b", "$${x}", 1.5, true]
    """
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(scalar, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{scalar(name)}: {scalar(each)}' for name, each in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and value.lower() != "null":
        is_address = "." in value and ":" in value
        if isinstance(value, Verbatim) or is_address or not _SPECIAL.fullmatch(value):
            return value
    text = value if isinstance(value, Verbatim) else value.replace("${", "$${")
    # Python's escapes are YAML's too.
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def lines(entries: list[Entry], depth: int = 0, active: bool = True) -> list[str]:
    written = []
    for entry in entries:
        is_active = active and entry.active
        head = "-" if entry.name is None else f"{scalar(entry.name)}:"
        text = head if entry.value is None else f"{head} {scalar(entry.value)}"
        comment = f"  # {printable(entry.comment)}" if entry.comment else ""
        written.append(f"{'  ' * depth}{'' if is_active else '# '}{text}{comment}")
        written += lines(entry.inside, depth + 1, is_active)
    return written
