"""The `detector:` section of the config."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.config.section import Section, parse_duration
from monitor.core.types import SECOND

Method = Literal["adaptive", "plain"]

RELEARN_RECORDS_WITHOUT_TIME = 2000
NEVER = 2**62
_RECORDS = re.compile(r"([1-9]\d{0,14}) ?records?")


def parse_patience(text: str) -> tuple[int, int]:
    """Return `relearn_after` as nanoseconds (0 if it counts records), and as records where there is no time.

    >>> parse_patience("1s"), parse_patience("500 records")
    ((1000000000, 2000), (0, 500))
    """
    if text == "never":
        return 0, NEVER
    if match := _RECORDS.fullmatch(text):
        return 0, int(match[1])
    try:
        seconds = parse_duration(text)
    except ValueError:
        seconds = 0
    if seconds < 1:
        raise ValueError("expected a duration such as 24h, a count such as `2000 records`, or never")
    return min(round(seconds * SECOND), NEVER), RELEARN_RECORDS_WITHOUT_TIME


def default_warmup(features: int) -> int:
    """A covariance of more features needs more records."""
    return max(400, 10 * features)


def _checked_patience(text: str) -> str:
    parse_patience(text)
    return text


class SensorSettings(Section):
    """What is known about one feature beforehand."""

    min: float | None = Field(None, description="A lower reading means that the sensor is broken.")
    max: float | None = Field(None, description="A higher reading means that the sensor is broken.")
    resolution: float | None = Field(None, gt=0, description="The smallest step that the sensor reports.")

    @model_validator(mode="after")
    def _range_is_not_empty(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("min must be below max")
        return self


class DetectorSettings(Section):
    """How records are judged. Only `method` shapes stored state: the rest may change between runs."""

    method: Method = Field("adaptive", description="`plain` is the textbook, which learns every record.")
    warmup: int | None = Field(
        None,
        ge=2,
        le=10**9,
        description="Records that a model learns before it scores. Default: 400, or 10 for each feature.",
    )
    sensitivity: float = Field(
        1.0, ge=0.001, le=1000, description="Multiplies every score: 1.5 alerts sooner, 0.5 stays quieter."
    )
    half_life: int | None = Field(
        None,
        ge=10,
        le=10**12,
        description="Records after which the past counts half. Default: 20,000; `plain` forgets nothing.",
    )
    relearn_after: Annotated[str, BeforeValidator(str), AfterValidator(_checked_patience)] = Field(
        "24h",
        description="When a lasting fault becomes the new normal: a duration, `2000 records`, or `never`.",
    )
    false_alarm_rate: float = Field(
        0.001, ge=1e-12, le=0.5, description="The share of healthy Gaussian records above the limit."
    )
    pinned: bool = Field(False, description="Hold each new model as it stands at the end of its warm-up.")
    sensors: dict[str, SensorSettings] = Field(
        default_factory=dict, description="The valid range and the resolution of a feature, by name."
    )

    def warmup_for(self, features: int) -> int:
        return self.warmup or default_warmup(features)
