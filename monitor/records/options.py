"""The subsections of `records:`."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, SecretStr, model_validator

from monitor.config.section import Duration, Section, Url, parse_duration
from monitor.core.types import BUILT_IN_LABELS, MAX_MODES, SECOND
from monitor.records.expression import parse

MAX_LATE_WINDOWS = 120
_HELD_WINDOWS = 60


def _check_pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"expected a regular expression ({error})") from None
    if groups != 1:
        raise ValueError("expected a regular expression with one group, in parentheses, for the part to keep")
    return text


def _check_expression(text: str) -> str:
    parse(text)
    return text


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("expected a time zone such as UTC or Europe/Berlin") from None
    return name


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError("expected an encoding such as utf-8, cp1252 or shift_jis") from None
    return name


def _as_texts(given: object) -> object:
    values = given if isinstance(given, list | tuple) else [given]
    return [str(value).lower() if isinstance(value, int | float) else value for value in values]


class Span(NamedTuple):
    """A number of records, or of nanoseconds."""

    amount: int
    timed: bool


def _parse_span(text: object) -> Span:
    if match := re.fullmatch(r"(\d{1,9}) ?records?", str(text)):
        return Span(int(match[1]), timed=False)
    try:
        return Span(min(round(parse_duration(text) * SECOND), 2**62), timed=True)
    except ValueError:
        raise ValueError("expected a duration such as 30s, or a count such as `20 records`") from None


_TAKEN_LABELS = BUILT_IN_LABELS | {"instance", "job", "pod"}
"""Prometheus adds these, and the rule on incidents drops them."""


def _as_labels(given: object) -> object:
    """In a list, each label is named after its field: `tags.site` gives `site`."""
    if not isinstance(given, list | tuple):
        return given
    labels = {str(field).rpartition(".")[2]: field for field in given}
    if len(labels) < len(given):
        raise ValueError("two fields give the same label. Name each, as in {site: tags.site}")
    return labels


def _check_labels(labels: dict[str, str]) -> dict[str, str]:
    for name, field in labels.items():
        if name in _TAKEN_LABELS:
            raise ValueError(f"{name} is a built-in label. Rename yours: labels: {{machine_{name}: {field}}}")
        if not re.fullmatch(r"[a-zA-Z]\w*", name, re.ASCII):
            raise ValueError(
                f"a label's name has only letters, digits and _. Rename {name!r}: labels: {{NAME: {field}}}"
            )
    return labels


Name = Annotated[str, Field(min_length=1)]
Labels = Annotated[dict[str, Name], BeforeValidator(_as_labels), AfterValidator(_check_labels)]
Pattern = Annotated[str, AfterValidator(_check_pattern)]
Expression = Annotated[str, AfterValidator(_check_expression)]
Zone = Annotated[str, AfterValidator(_check_zone)]
Wildcards = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
"""Values to match, in which `*` stands for any text."""
Length = Annotated[Span, PlainValidator(_parse_span)]
Aggregate = Literal["last", "mean", "min", "max"]


class Tag(Section):
    """For rows that hold one reading each: where the sensor's name and its value are."""

    name: Name
    pattern: Pattern | None = None
    value: Name = "value"


class Quality(Section):
    """A row's values are missing if this field is present and matches none of `good`."""

    field: Name
    good: Wildcards = ("true", "good*", "ok*", "*StatusGood*")


class Assemble(Section):
    """Gather each key's readings into one row for each window of event time."""

    window: Annotated[Duration, Field(ge=0.001)]
    aggregate: Aggregate = "last"
    aggregates: dict[str, Aggregate] = Field(default_factory=dict)
    """Exceptions to `aggregate`, by field."""
    max_age: Duration | None = None
    lateness: Duration = 0.0

    @property
    def hold_for(self) -> float:
        return _HELD_WINDOWS * self.window if self.max_age is None else self.max_age

    @model_validator(mode="after")
    def _bound_the_open_windows(self) -> Self:
        if self.lateness > MAX_LATE_WINDOWS * self.window:
            raise ValueError(f"lateness may be at most {MAX_LATE_WINDOWS} windows")
        return self


class Range(Section):
    min: float = -math.inf
    max: float = math.inf

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("min is above max")
        return self


class Mode(Section):
    """What picks a key's model: a field's value, the bin that it falls in, or the clock."""

    field: Name | None = None
    bins: tuple[float, ...] | None = Field(None, min_length=1, max_length=MAX_MODES - 1)
    """The edges between modes. A value on an edge belongs to the bin above."""
    time: Literal["hour", "weekday"] | None = None

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if (self.field is None) == (self.time is None):
            raise ValueError("give either field or time")
        if self.bins and any(low >= high for low, high in pairwise(self.bins)):
            raise ValueError("bins must ascend")
        return self


class Running(Section):
    """Score a key only while `when` holds, and not for `settle` after it starts to."""

    when: Expression
    settle: Length = Span(0, timed=False)


class Registry(Section):
    url: Url
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    ca_file: Path | None = None


class FileOptions(Section):
    """Each settles something that is otherwise read off the file itself."""

    delimiter: str | None = Field(None, pattern=r"^[\t -!#-~]$")
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    header_line: int | None = Field(None, ge=1)
    sheet: str | None = None


class Limits(Section):
    payload_bytes: int = Field(1 << 20, ge=1, le=1 << 28)
    nesting: int = Field(32, ge=1, le=200)
    key_length: int = Field(256, ge=1, le=4096)
    rows_per_message: int = Field(20_000, ge=1)
