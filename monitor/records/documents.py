"""Find the rows in parsed messages, and the fields of each.

A field is looked for in the row, then in each object around it, so a row inherits its message's key and time.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat, zip_longest
from typing import Any

import numpy as np

from monitor.core.types import MAX_FEATURES, Messages, Status
from monitor.records.cells import ABSENT, show
from monitor.records.fields import CellFields, Texts, factorize
from monitor.records.formats.base import Format, PayloadError
from monitor.records.settings import KAFKA_KEY, MEMBER_NAME, ROW_ITSELF, RecordsSettings

_Row = tuple[Any, ...]
"""Its name in its parent, the row itself, then the objects around it from the inside out."""
_NOTHING: dict[str, Any] = {}
_NO_ROW: _Row = (ABSENT, _NOTHING)


def kafka_keys(messages: Messages, form: Format) -> Texts:
    distinct, codes = factorize(messages.keys)
    return Texts.of(form.keys(distinct, messages, codes), codes)


class Documents(CellFields):
    """The rows of some messages. A message that has none gets one empty row, and a verdict."""

    def __init__(self, messages: Messages, form: Format, settings: RecordsSettings) -> None:
        self._messages, self._form = messages, form
        self._found: dict[tuple[int, str], Sequence[Any]] = {}
        self.verdicts: dict[int, PayloadError] = {}
        """Why a row is not fit to score."""
        documents = form.parse_all(messages)
        path = settings.rows
        self._names: Sequence[Any] = ()
        self._scopes: list[Sequence[Any]] = [documents]
        counts: list[int] | int = 1
        if path or set(map(type, documents)) != {dict}:
            counts = self._find_rows(documents, path, settings)
        self.message = np.arange(len(messages)).repeat(counts)
        """The message that each row is from."""

    def _find_rows(self, documents: list[Any], path: str | None, settings: RecordsSettings) -> list[int]:
        routes = [route.split(".") for route in path.split("|")] if path else []
        most = settings.limits.rows_per_message
        bare_values = bool(settings.tag and ROW_ITSELF in settings.tag.value)
        rows: list[_Row] = []
        counts = []
        for document in documents:
            start, verdict = len(rows), None
            if isinstance(document, PayloadError):
                verdict = document
            elif not (bare_values or isinstance(document, dict | list)):
                verdict = PayloadError(f"expected an object, got {show(document)}")
            else:
                for route in routes or [["*"] if isinstance(document, list) else []]:
                    _descend(document, route, ABSENT, (), rows)
                    if len(rows) > start:
                        break
                else:
                    verdict = PayloadError("", Status.NO_VALUES)
                if len(rows) - start > most:
                    detail = f"it has {len(rows) - start} rows, and records.limits.rows_per_message is {most}"
                    verdict = PayloadError(detail, Status.TOO_LARGE)
            if verdict:
                rows[start:] = [_NO_ROW]
                self.verdicts[start] = verdict
            counts.append(len(rows) - start)
        if rows:
            self._names, *self._scopes = zip_longest(*rows, fillvalue=_NOTHING)
        if not bare_values and set(map(type, self._scopes[0])) != {dict}:
            for at, row in enumerate(self._scopes[0]):
                if isinstance(row, PayloadError):
                    self.verdicts[at] = row
                elif not isinstance(row, dict):
                    self.verdicts[at] = PayloadError(f"expected each row to be an object, got {show(row)}")
        return counts

    def texts(self, name: str) -> Texts:
        if name != KAFKA_KEY:
            return super().texts(name)
        keys = kafka_keys(self._messages, self._form)
        return Texts(keys.names, keys.codes[self.message])

    def cells(self, name: str) -> Sequence[Any]:
        if name == MEMBER_NAME:
            return self._names or [ABSENT] * len(self.message)
        if name == ROW_ITSELF:
            return self._scopes[0]
        places = (self._look_up(depth, name) for depth in range(len(self._scopes)))
        if "|" in name:
            return _first_present(map(self.cells, name.split("|")))
        return next(places) if len(self._scopes) == 1 else _first_present(places)

    def _look_up(self, depth: int, name: str) -> Sequence[Any]:
        if (depth, name) not in self._found:
            self._found[depth, name] = _first_present(self._readings(depth, name))
        return self._found[depth, name]

    def _readings(self, depth: int, name: str) -> Iterator[Sequence[Any]]:
        """Yield what a name could mean: a dot is part of a member's name, or a step into an object."""
        yield _members(self._scopes[depth], name)
        for at in reversed(range(len(name))):
            if name[at] == ".":
                yield _members(self._look_up(depth, name[:at]), name[at + 1 :])

    def leaves(self, around: bool = False) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each sound row's values by dotted name; with `around`, those that it inherits too."""
        for at in range(len(self.message)):
            if at not in self.verdicts:
                leaves: dict[str, Any] = {}
                inner = None
                for scope in self._scopes if around else self._scopes[:1]:
                    leaves = dict(_flatten(scope[at], "", inner)) | leaves
                    inner = scope[at]
                yield at, leaves


def _descend(node: Any, route: list[str], name: Any, around: _Row, rows: list[_Row]) -> None:
    for at, step in enumerate(route):
        is_object = isinstance(node, dict)
        if is_object:
            around = (node, *around)
        if step != "*":
            name, node = step, _member(node, step)
            continue
        if is_object or isinstance(node, list):
            members = node.items() if is_object else enumerate(node)
            if rest := route[at + 1 :]:
                for name, member in members:
                    _descend(member, rest, name, around, rows)
            else:
                rows += [pair + around for pair in members]
        return
    if node is not None and node is not ABSENT:
        rows.append((name, node, *around))


def _member(parent: Any, name: str) -> Any:
    if isinstance(parent, dict):
        return parent.get(name, ABSENT)
    if isinstance(parent, list) and name.isdecimal() and int(name) < len(parent):
        return parent[int(name)]
    return ABSENT


def _members(parents: Sequence[Any], name: str) -> Sequence[Any]:
    try:
        return list(map(dict.get, parents, repeat(name), repeat(ABSENT)))
    except TypeError:
        return parents if parents.count(ABSENT) == len(parents) else [_member(each, name) for each in parents]


def _first_present(columns: Iterator[Sequence[Any]]) -> Sequence[Any]:
    cells = next(columns)
    for others in columns:
        absent = cells.count(ABSENT)
        if not absent:
            break
        if absent == len(cells):
            cells = others
        else:
            cells = [other if cell is ABSENT else cell for cell, other in zip(cells, others, strict=True)]
    return cells


def _flatten(node: Any, name: str, skipped: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        members = [pair for pair in node.items() if skipped is None or pair[1] is not skipped]
    elif isinstance(node, list):
        is_vector = len(node) <= MAX_FEATURES and not any(isinstance(each, dict | list) for each in node)
        members = list(enumerate(node)) if is_vector else []
    else:
        yield name or ROW_ITSELF, node
        return
    for member, value in members:
        yield from _flatten(value, f"{name}.{member}" if name else str(member), skipped)
