"""Read a YAML file into sections, and report every mistake in it at once, each with its place.

Scalars stay text until a field asks for a number, so `no`, `0123` and `1.10` mean what they say. A message
never quotes the file or a value that could be a secret.
"""

import os
import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.section import Section
from monitor.core.errors import MonitorError

Config = TypeVar("Config", bound=Section)
Location = tuple[str | int, ...]

_REFERENCE = re.compile(r"\$\$\{|\$\{([^}]*)\}")
_QUOTABLE = re.compile(r"(greater|less)_than.*|literal_error|(int|float|bool)_parsing")
_NULL = "tag:yaml.org,2002:null"
_EXPECTED = {
    "model_type": "a section of `key: value` lines",
    "dict_type": "a section of `key: value` lines",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "one value, not a list or a section",
    "int_parsing": "a whole number",
    "float_parsing": "a number",
    "bool_parsing": "true or false",
}


def read_config(path: Path, model: type[Config], skip: Collection[str] = ()) -> Config:
    reading = _Reading(skip)
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        given = reading.value_of(root, ()) if root else {}
    except OSError as error:
        raise MonitorError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # The parser quotes what it found, which may be the start of a secret.
        cause = re.sub(r" (['\"])[^'\"]{3,}\1", "", error.problem or "")
        raise MonitorError(f"{path}, line {line}, is not valid YAML: {cause}") from None
    except (yaml.YAMLError, RecursionError):
        raise MonitorError(f"{path} is not YAML text in UTF-8 or UTF-16") from None
    try:
        config = model.model_validate(given)
    except ValidationError as errors:
        for detail in errors.errors():
            reading.explain(model, detail)
    if reading.problems:
        raise MonitorError(reading.report(path))
    return config


class _Reading:
    def __init__(self, skip: Collection[str]) -> None:
        self.problems: dict[Location, str] = {}
        self._skip = skip
        self._lines: dict[Location, int] = {}
        self._substituted: set[Location] = set()
        self._references: dict[str, str] = {}
        """How each value that came from outside the file was written."""

    def value_of(self, node: yaml.Node, place: Location) -> Any:
        self._lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.value_of(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return self._expand(node.value, place)
        members = {}
        for key, value in node.value:
            name = self._expand(key.value, place) if isinstance(key, yaml.ScalarNode) else "?"
            here = (*place, name)
            if here in self._lines:
                self.problems[here] = f"given twice, first on line {self._lines[here]}"
            self._lines[here] = key.start_mark.line + 1
            if value.tag != _NULL and (place or name not in self._skip):
                members[name] = self.value_of(value, here)
        return members

    def _expand(self, text: str, place: Location) -> str:
        def replace(match: re.Match[str]) -> str:
            if match[1] is None:
                return "${"
            self._references[value := self._look_up(match[1], place)] = match[0]
            return value

        return _REFERENCE.sub(replace, text)

    def _look_up(self, reference: str, place: Location) -> str:
        self._substituted.add(place)
        if reference.startswith("file:"):
            try:
                return Path(reference[5:]).read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, ValueError) as error:
                self.problems[place] = (
                    f"cannot read {reference[5:]}: {getattr(error, 'strerror', 'not text')}"
                )
                return ""
        name, has_default, default = reference.partition(":-")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            self.problems[place] = (
                "expected ${NAME}, ${NAME:-default} or ${file:PATH}. For a plain ${, write $${"
            )
        elif name not in os.environ and not has_default:
            self.problems[place] = f"the environment variable {name} is not set"
        return os.environ.get(name) or default

    def explain(self, model: type[Section], error: ErrorDetails) -> None:
        place, kind = error["loc"], error["type"]
        if kind == "extra_forbidden":
            problem = f"unknown key. {_suggestion(model, place)}"
        elif kind == "missing":
            problem = "is required"
        elif kind == "value_error":
            problem = str(error["ctx"]["error"])
            if place in self._substituted:
                # Only what was expected is sure not to quote what was found.
                expected = re.match(r"expected [^(]*[^( ]", problem)
                problem = expected[0] if expected else "the value that ${...} gives is not valid here"
        else:
            problem = f"expected {_EXPECTED[kind]}" if kind in _EXPECTED else error["msg"]
            problem = problem.replace(
                "Input should be ", "expected a number " if "_than" in kind else "expected "
            )
            if _QUOTABLE.fullmatch(kind) and place not in self._substituted:
                problem = f"got {error['input']}, {problem}"
        # A variable that is not set also makes its section look incomplete. Say it once.
        if not (
            place and any(known[: len(place)] == place for known in self.problems.keys() & self._substituted)
        ):
            self.problems.setdefault(place, problem)

    def report(self, path: Path) -> str:
        count = len(self.problems)
        lines = [f"{path} has {count} problem{'s' * (count > 1)}:"]
        for place in sorted(self.problems, key=self._line_of):
            where = f"line {self._line_of(place)}: " * bool(self._line_of(place))
            name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
            problem = self.problems[place]
            text = f"{name[1:]}{': ' * bool(name)}{problem}{'.' * (problem[-1] not in '.?')}"
            lines.append(f"  {where}{self._as_written(text)}")
        return "\n".join(lines)

    def _as_written(self, text: str) -> str:
        """A rule about several settings may name one. Show its reference, not its value."""
        secrets = [value for value, written in self._references.items() if value not in written]
        if not secrets:
            return text
        pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda found: self._references[found[0]], text)

    def _line_of(self, place: Location) -> int:
        """Return the line of a key or, for one that is absent, of its section."""
        return self._lines.get(place) or self._line_of(place[:-1]) if place else 0


def _sections_in(annotation: Any) -> list[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [section for argument in get_args(annotation) for section in _sections_in(argument)]


def _paths(model: type[Section]) -> list[str]:
    """Return the dotted path of every key."""
    return [
        path
        for name, field in model.model_fields.items()
        for path in [
            name,
            *(f"{name}.{inner}" for each in _sections_in(field.annotation) for inner in _paths(each)),
        ]
    ]


def _suggestion(model: type[Section], place: Location) -> str:
    name, section = str(place[-1]), model
    for part in place[:-1]:
        if field := section.model_fields.get(str(part)):
            section = next(iter(_sections_in(field.annotation)), section)
    if similar := get_close_matches(name.lower(), list(section.model_fields), 1, 0.7):
        return f'Did you mean "{similar[0]}"?'
    if elsewhere := [path for path in _paths(model) if f".{path}".endswith(f".{name}")]:
        # A list's items may repeat a whole section, as groups do.
        nearest = [it for it in elsewhere if not any(it.endswith(f".{other}") for other in elsewhere)]
        return f"Did you mean {' or '.join(nearest[:3])}?"
    return f"Expected one of {', '.join(section.model_fields)}"
