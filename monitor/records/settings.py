"""The `records:` section: where a record keeps its key, time and values, and what to make of them."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from monitor.config.section import Section
from monitor.core.errors import MonitorError
from monitor.core.types import MAX_FEATURES
from monitor.records.expression import Call, Input, Node, inputs_of, is_angle, parse
from monitor.records.options import (
    Assemble,
    Expression,
    FileOptions,
    Length,
    Limits,
    Mode,
    Name,
    Pattern,
    Quality,
    Range,
    Registry,
    Running,
    Tag,
    Wildcards,
    Zone,
)

KAFKA_KEY = "$key"
FILE_NAME = "$file"
MEMBER_NAME = "$name"
ROW_ITSELF = "$value"
Format = Literal["json", "influx", "senml", "opcua", "connect", "registry"]
_TURN = 6.283185307179586


class RecordsSettings(Section):
    format: Format = "json"
    registry: Registry | None = None
    file: FileOptions = Field(default_factory=FileOptions)
    limits: Limits = Field(default_factory=Limits)

    rows: Name | None = None
    """The path to a message's rows, with `*` for each member of a list or object."""
    where: dict[str, Wildcards] = Field(default_factory=dict)
    key: Name | None = None
    """A field, or a template such as `{site}/{unit}`. By default, the Kafka key."""
    key_pattern: Pattern | None = None
    time: Name | None = None
    """A field, or a template such as `{Date} {Time}`."""
    time_unit: Literal["s", "ms", "us", "ns", "excel"] | None = None
    time_format: Name | None = None
    day_first: bool | None = None
    timezone: Zone = "UTC"
    tag: Tag | None = None
    quality: Quality | None = None
    features: tuple[Name, ...] | None = Field(None, min_length=1)
    ignore: tuple[str, ...] = ()

    valid: dict[str, Range] = Field(default_factory=dict)
    drop_duplicates: bool = False
    assemble: Assemble | None = None
    derive: dict[Name, Expression] = Field(default_factory=dict)
    running: Running | None = None
    sample: Length | None = None
    mode: Mode | None = None

    @field_validator("features")
    @classmethod
    def _check_features(cls, features: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if problem := features and _problem_with(features):
            raise ValueError(problem)
        return features

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        problems = []
        if (self.format == "registry") != (self.registry is not None):
            problems.append("`format: registry` and `registry.url` go together")
        if self.tag and not self.assemble:
            problems.append("`tag` needs `assemble.window`, to gather single readings into rows")
        if self.features and (unused := [name for name in self.derive if name not in self.features]):
            problems.append(f"{', '.join(unused)} is under `derive` but not in `features`")
        if self.features and (problem := _problem_with(list(self.formulas()))):
            problems.append(problem)
        if self.features:
            known = {*self.derive, *(each.field for each in self.inputs())}
            aggregates = self.assemble.aggregates if self.assemble else {}
            for section, names in (("valid", self.valid), ("assemble.aggregates", aggregates)):
                if unknown := [name for name in names if name not in known]:
                    problems.append(f"`{section}` names {', '.join(unknown)}, which no feature uses")
        if problems:
            raise ValueError("; ".join(problems))
        return self

    @property
    def key_is_kafka_key(self) -> bool:
        return self.key in (None, KAFKA_KEY) and self.key_pattern is None

    @property
    def mode_field(self) -> str | None:
        """The field whose text names the mode, if the mode is chosen that way."""
        return self.mode.field if self.mode and not self.mode.bins else None

    def formulas(self) -> dict[str, Node]:
        """Return how to compute each column that the detector sees."""
        formulas: dict[str, Node] = {}
        for name in self.features or self.derive:
            node = parse(self.derive[name]) if name in self.derive else Input(name)
            if isinstance(node, Call) and is_angle(node):
                angle, period = (*node.arguments, 360.0)[:2]
                radians = Call("*", (angle, Call("/", (_TURN, period))))
                formulas |= {f"{name}_{part}": Call(part, (radians,)) for part in ("sin", "cos")}
            else:
                formulas[name] = node
        return formulas

    def inputs(self) -> list[Input]:
        """Return the numbers to read from each record: the columns of a decoded batch."""
        nodes = list(self.formulas().values())
        if self.running:
            nodes.append(parse(self.running.when))
        if self.mode and self.mode.field and self.mode.bins:
            nodes.append(Input(self.mode.field))
        return inputs_of(*nodes)

    def needs_time(self) -> str | None:
        """Return the first setting that cannot work on a row without a time."""
        needs = {
            "records.assemble": self.assemble,
            "records.running.settle": self.running and self.running.settle.timed,
            "records.sample": self.sample and self.sample.timed,
            "records.mode.time": self.mode and self.mode.time,
        }
        return next((name for name, need in needs.items() if need), None)

    def shape(self) -> dict[str, Any]:
        """Return what gives a stored model its meaning, beyond the names of the features."""
        shape: dict[str, Any] = {}
        if self.derive:
            shape["derive"] = {name: "".join(text.split()) for name, text in sorted(self.derive.items())}
        if self.mode:
            shape["mode"] = self.mode.model_dump(mode="json", exclude_none=True)
            if self.mode.time:
                shape["mode"]["timezone"] = self.timezone
        if self.assemble:
            shape["assemble"] = self.assemble.model_dump(include={"window", "aggregate", "aggregates"})
            if self.running:  # half-built rows hold these fields too
                shape["assemble"]["running"] = [each.column for each in inputs_of(parse(self.running.when))]
        return shape

    def with_features(self, features: Sequence[str]) -> Self:
        if problem := _problem_with(features):
            raise MonitorError(f"features: {problem}")
        return self.model_copy(update={"features": tuple(features)})


def _problem_with(features: Sequence[str]) -> str | None:
    if len(features) > MAX_FEATURES:
        return f"{len(features)} features are more than the limit of {MAX_FEATURES}. Name the ones to watch"
    if repeated := sorted({name for name in features if features.count(name) > 1}):
        return f"{', '.join(map(repr, repeated))} is named twice"
    return None
