"""The `records:` section: where a record keeps its key, time and values, and what to make of them."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from monitor.config.section import Section
from monitor.core.errors import MonitorError
from monitor.core.types import MAX_FEATURES
from monitor.records.expression import Call, Input, Node, inputs_of, is_angle, parse, walk
from monitor.records.groups import KEY, RecordsGroup
from monitor.records.names import matching
from monitor.records.options import (
    Aggregate,
    Assemble,
    Expression,
    FileOptions,
    Labels,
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
GroupNumbers = tuple[int, ...]
"""Places in the list of groups, ascending."""
MAX_LABELS = 16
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
    labels: Labels = Field(default_factory=dict, max_length=MAX_LABELS)
    """By name, the fields that describe a key."""
    renamed: dict[Name, Name] = Field(default_factory=dict)
    """A new field, and the sensor whose history it carries on."""

    valid: dict[str, Range] = Field(default_factory=dict)
    drop_duplicates: bool = False
    assemble: Assemble | None = None
    derive: dict[Name, Expression] = Field(default_factory=dict)
    running: Running | None = None
    sample: Length | None = None
    mode: Mode | None = None

    _groups: tuple[RecordsGroup, ...] = PrivateAttr(())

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
        for new, old in self.renamed.items():
            if old in (*self.renamed, *(self.features or ())) or list(self.renamed.values()).count(old) > 1:
                problems.append(f"{old} has been renamed to {new}, so it can have no other use")
        if problems:
            raise ValueError("; ".join(problems))
        return self

    def check_names(self) -> None:
        """Raise ValueError if a setting names what no other defines. Call it once the groups are known."""
        problems = []
        own = [(f"groups[{at}].records.", it.records) for at, it in enumerate(self.groups) if it.records]
        for at, group in enumerate(self.groups):
            if unknown := [name for name in group.match if name not in (KEY, *self.labels)]:
                problems.append(
                    f"groups[{at}].match names {', '.join(unknown)}, which records.labels does not"
                )
        for path, records in own:
            if records.features and (problem := _problem_with(records.features)):
                problems.append(f"{path}features: {problem}")
            if records.features and (unused := [it for it in records.derive if it not in records.features]):
                problems.append(f"{', '.join(unused)} is under {path}derive but not in its features")
        if self.features:
            known = {name for it in self._variants() for name in it.derive} | {
                it.field for it in self.inputs()
            }
            named: dict[str, Collection[str]] = {f"{path}valid": records.valid for path, records in own}
            named |= {"records.valid": self.valid, "records.renamed": self.renamed}
            named["records.assemble.aggregates"] = self.assemble.aggregates if self.assemble else ()
            for path, names in named.items():
                if unknown := [name for name in names if name not in known]:
                    problems.append(f"{path} names {', '.join(unknown)}, which no feature uses")
        if problems:
            raise ValueError("; ".join(problems))

    @property
    def groups(self) -> tuple[RecordsGroup, ...]:
        return self._groups

    def with_groups(self, groups: Sequence[RecordsGroup]) -> Self:
        """The config's `groups` travel with its records, since they decide which fields are read."""
        settings = self.model_copy()
        settings._groups = tuple(groups)
        return settings

    def single_groups(self) -> list[GroupNumbers]:
        """Return no group, then each that changes `records`. Together they use every field and formula."""
        return [(), *((at,) for at, group in enumerate(self.groups) if group.records)]

    def for_groups(self, numbers: GroupNumbers) -> Self:
        """Return the settings of a key that is in these groups."""
        settings, ignore = self.with_groups(()), list[str]()
        for own in filter(None, (self.groups[at].records for at in numbers)):
            changes: dict[str, Any] = {
                it: getattr(own, it) for it in own.model_fields_set & {"mode", "running"}
            }
            changes |= {"derive": settings.derive | own.derive, "valid": settings.valid | own.valid}
            changes["features"] = own.features or tuple(
                dict.fromkeys([*(settings.features or ()), *own.derive])
            )
            settings, ignore = settings.model_copy(update=changes), [*ignore, *own.ignore]
        if not (features := list(settings.features or ())) or not ignore:
            return settings
        ignored = {name for pattern in ignore for name in matching(pattern, features)}
        kept = tuple(name for name in features if name not in ignored)
        return settings.model_copy(update={"features": kept})

    def _variants(self) -> list[Self]:
        return list(map(self.for_groups, self.single_groups())) if self.groups else [self]

    @property
    def key_is_kafka_key(self) -> bool:
        return self.key in (None, KAFKA_KEY) and self.key_pattern is None

    @property
    def mode_fields(self) -> list[str]:
        """The fields whose text names a mode."""
        modes = (each.mode for each in self._variants())
        return list(dict.fromkeys(mode.field for mode in modes if mode and mode.field and not mode.bins))

    def formulas(self) -> dict[str, Node]:
        """Return how to compute each column that the detector sees. Where groups differ, the first's way."""
        formulas: dict[str, Node] = {}
        for each in self._variants():
            formulas |= {name: node for name, node in each._own_formulas() if name not in formulas}
        return formulas

    def _own_formulas(self) -> Iterator[tuple[str, Node]]:
        for name in self.derive if self.features is None else self.features:
            node = (
                self.expression(self.derive[name])
                if name in self.derive
                else self._by_either_name(Input(name))
            )
            if isinstance(node, Call) and is_angle(node):
                angle, period = (*node.arguments, 360.0)[:2]
                radians = Call("*", (angle, Call("/", (_TURN, period))))
                yield from ((f"{name}_{part}", Call(part, (radians,))) for part in ("sin", "cos"))
            else:
                yield name, node

    def expression(self, text: str) -> Node:
        return self._by_either_name(parse(text))

    def _by_either_name(self, node: Node) -> Node:
        """Records with a renamed field's old name still come for a while, and lie in the topic."""
        if isinstance(node, Call):
            return Call(node.function, tuple(map(self._by_either_name, node.arguments)))
        if isinstance(node, Input) and node.field in self.renamed:
            return Call("first", (node, Input(self.renamed[node.field], node.equals)))
        return node

    def inputs(self) -> list[Input]:
        """Return the numbers to read from each record: the columns of a decoded batch."""
        nodes: list[Node] = []
        for each in self._variants():
            nodes += [node for _, node in each._own_formulas()]
            if each.running:
                nodes.append(each.expression(each.running.when))
            if each.mode and each.mode.field and each.mode.bins:
                nodes.append(Input(each.mode.field))
        return inputs_of(*nodes)

    def optional_fields(self) -> set[str]:
        """Return the fields that a table need not have."""
        common = self.with_groups(())
        fields = {*(each.field for each in self.inputs()), *self.mode_fields}
        fields -= {*(each.field for each in common.inputs()), *common.mode_fields}
        return fields | {*self.renamed, *self.renamed.values()}

    def derived_from(self) -> list[str]:
        """Return the fields that serve a formula, and are no features unless they are listed."""
        nodes = (each.expression(text) for each in self._variants() for text in each.derive.values())
        return [each.field for each in inputs_of(*nodes)]

    def aggregates(self) -> dict[str, Aggregate]:
        """By column. Counters, angles and text have no useful mean, so they take the last value."""
        if not self.assemble:
            return {}
        parts = (part for each in self._variants() for _, node in each._own_formulas() for part in walk(node))
        special = inputs_of(
            *(it for it in parts if isinstance(it, Call) and it.function in ("rate", "sin", "cos"))
        )
        named, usual = self.assemble.aggregates, self.assemble.aggregate
        named = {self.renamed[new]: how for new, how in named.items() if new in self.renamed} | named
        return {
            each.column: named.get(
                each.column, "last" if each in special or each.equals is not None else usual
            )
            for each in self.inputs()
        }

    def needs_time(self) -> str | None:
        """Return the first setting that cannot work on a row without a time."""
        variants = self._variants()
        needs = {
            "records.assemble": self.assemble,
            "records.running.settle": any(each.running and each.running.settle.timed for each in variants),
            "records.sample": self.sample and self.sample.timed,
            "records.mode.time": any(each.mode and each.mode.time for each in variants),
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
        if self.renamed:
            shape["renamed"] = self.renamed
        if len(variants := self._variants()) > 1:
            shape["groups"] = [each.shape() | {"features": each.features} for each in variants[1:]]
        return shape

    def under_new_names(self, features: Sequence[str]) -> list[str]:
        new_name = {old: new for new, old in self.renamed.items()}
        return list(dict.fromkeys(new_name.get(name, name) for name in features))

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
