"""Write YAML with comments, in which every name from the data reads back as the same text."""

import sys
from dataclasses import dataclass, field
from typing import Any

import yaml

from monitor.core.text import printable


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


class _Dumper(yaml.SafeDumper):
    def represent_text(self, value: str) -> yaml.Node:
        text = str(value) if isinstance(value, Verbatim) else value.replace("${", "$${")
        # A config's scalars are all read as text, so a number that came from one needs no quotes.
        tag = self.resolve(yaml.ScalarNode, text, (True, False))
        if not isinstance(value, Verbatim) or not tag.endswith((":int", ":float", ":bool")):
            tag = self.DEFAULT_SCALAR_TAG
        # Only double quotes keep any text on one line.
        return self.represent_scalar(tag, text, None if text.isprintable() else '"')

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(Verbatim, _Dumper.represent_text)


def scalar(value: Any) -> str:
    """Return a value on one line.

    >>> print(scalar(["flow", "a: b", "${x}", 1.5, True]))
    [flow, 'a: b', '$${x}', 1.5, true]
    """
    style = {"default_flow_style": True, "width": sys.maxsize, "allow_unicode": True, "sort_keys": False}
    return str(yaml.dump([value], None, _Dumper, **style)).strip()[1:-1]  # type: ignore[call-overload]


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
