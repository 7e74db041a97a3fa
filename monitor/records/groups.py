"""The records' side of `groups:`, which give some keys their own settings."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated

from pydantic import BeforeValidator, Field

from monitor.config.section import Section
from monitor.records.options import Expression, Mode, Name, Range, Running, Wildcards

KEY = "key"
_OFF = BeforeValidator(lambda given: None if str(given).lower() == "false" else given)


class GroupRecords(Section):
    """`features`, `mode` and `running` replace what stood before. The others add to it."""

    features: tuple[Name, ...] | None = Field(None, min_length=1)
    ignore: tuple[str, ...] = ()
    derive: dict[Name, Expression] = Field(default_factory=dict)
    valid: dict[str, Range] = Field(default_factory=dict)
    mode: Annotated[Mode | None, _OFF] = None
    running: Annotated[Running | None, _OFF] = None


class RecordsGroup(Section):
    match: dict[str, Wildcards] = Field(min_length=1)
    """By a label's name or `key`. All must hold."""
    records: GroupRecords | None = None

    def matches(self, key: str, labels: Mapping[str, str]) -> bool:
        values = {**labels, KEY: key}
        return all(name in values and _any_of(it).fullmatch(values[name]) for name, it in self.match.items())

    def may_match(self, key: str, labels: Mapping[str, str]) -> bool:
        """Tell whether it could, once the key has all its labels."""
        values = {**labels, KEY: key}
        return all(_any_of(it).fullmatch(values[name]) for name, it in self.match.items() if name in values)


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(
        "|".join(".*".join(map(re.escape, each.split("*"))) for each in patterns) or "(?!)", re.S
    )
