"""The short way for JSON with one row a message: parse straight into the fields that we need.

It accepts only batches that the general way would read the same, and declines the rest.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, Literal

import msgspec
import numpy as np

from monitor.core.types import Floats, Messages
from monitor.records.documents import kafka_keys
from monitor.records.fields import CellFields, Problems, Texts
from monitor.records.formats.json import Json
from monitor.records.settings import KAFKA_KEY


class RowSchema:
    """A compiled parser for the given fields."""

    def __init__(self, numbers: Sequence[str], texts: Sequence[str], form: Json) -> None:
        self.form = form
        self.attribute: dict[str, str] = {}
        kinds = dict.fromkeys(numbers, float | None) | dict.fromkeys(texts, Any)
        kinds.pop(KAFKA_KEY, None)
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(self._struct(kinds, "", "")).decode

    @staticmethod
    def suits(numbers: Sequence[str], texts: Sequence[str]) -> bool:
        names = [*numbers, *(name for name in texts if name != KAFKA_KEY)]
        parents = {name[:at] for name in names for at, letter in enumerate(name) if letter == "."}
        is_plain = all(name.isprintable() and set(name).isdisjoint('$|"\\') for name in names)
        return is_plain and len(set(names)) == len(names) and parents.isdisjoint(names)

    def _struct(self, kinds: dict[str, Any], path: str, attributes: str) -> type:
        members: dict[str, tuple[Any, Any]] = {}
        for name, kind in kinds.items():
            head, dot, _ = name.partition(".")
            attribute = f"{attributes}m{len(members)}"
            if not dot:
                self.attribute[path + name] = attribute
                members[name] = (kind, None if kind is Any else math.nan)
            elif head not in members:
                start = len(head) + 1
                inside = {each[start:]: kinds[each] for each in kinds if each.startswith(f"{head}.")}
                inner = self._struct(inside, f"{path}{head}.", f"{attribute}.")
                members[head] = (inner, inner())
            # A member with a dot in its own name must make the parser fail, so it gets an unlikely type.
            for end in range(len(head) + 1, len(name) + 1):
                if name[end : end + 1] in ("", "."):
                    members.setdefault(name[:end], (Literal["\0dotted"], None))
        spec = [(f"m{at}", *member) for at, member in enumerate(members.values())]
        rename = {f"m{at}": name for at, name in enumerate(members)}
        return msgspec.defstruct("Row", spec, rename=rename, frozen=True, gc=False)

    def parse(self, messages: Messages) -> "Shaped | None":
        rows = self.form.parse_clean(messages, self._decode)
        return None if rows is None else Shaped(self, messages, rows)


class Shaped(CellFields):
    def __init__(self, shape: RowSchema, messages: Messages, rows: list[Any]) -> None:
        self._shape, self._messages, self._rows = shape, messages, rows

    def cells(self, name: str) -> Sequence[Any]:
        return list(map(attrgetter(self._shape.attribute[name]), self._rows))

    def numbers(self, names: Sequence[str]) -> tuple[Floats, Problems]:
        values = map(attrgetter(*map(self._shape.attribute.__getitem__, names)), self._rows)
        cells = chain.from_iterable(values) if len(names) > 1 else values
        return np.fromiter(cells, np.float64, len(self._rows) * len(names)).reshape(-1, len(names)), {}

    def texts(self, name: str) -> Texts:
        return kafka_keys(self._messages, self._shape.form) if name == KAFKA_KEY else super().texts(name)
