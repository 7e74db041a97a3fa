"""The `detector:` section of the config."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.config.section import Section, parse_duration
from monitor.core.types import SECOND

Method = Literal["adaptive", "plain"]

RELEARN_RECORDS_WITHOUT_TIME = 2000
_LONGEST = 2**62
_RECORDS = re.compile(r"([1-9]\d{0,14}) ?records?")


def parse_patience(text: str) -> tuple[int, int]:
    """Return `relearn_after` as nanoseconds (0 if it counts records), and as records where there is no time.

    Both are 0 for `never`.

    >>> parse_patience("1s"), parse_patience("500 records")
    ((1000000000, 2000), (0, 500))
    """
    if text == "never":
        return 0, 0
    if match := _RECORDS.fullmatch(text):
        return 0, int(match[1])
    try:
        seconds = parse_duration(text)
    except ValueError:
        seconds = 0
    if seconds < 1:
        raise ValueError("expected a duration such as 24h, a count such as `2000 records`, or never")
    return min(round(seconds * SECOND), _LONGEST), RELEARN_RECORDS_WITHOUT_TIME


def default_warmup(features: int) -> int:
    """A covariance of more features needs more records."""
    return max(400, 10 * features)


def _checked_patience(text: str) -> str:
    parse_patience(text)
    return text


def _checked_tolerance(text: str) -> str:
    if not re.fullmatch(r"(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)? ?%?", text):
        raise ValueError("expected a number in the sensor's unit, or a share such as 3%")
    return text


class SensorSettings(Section):
    """What is known about one feature beforehand."""

    min: float | None = Field(None, description="A lower reading means that the sensor is broken.")
    max: float | None = Field(None, description="A higher reading means that the sensor is broken.")
    resolution: float | None = Field(None, gt=0, description="The smallest step that the sensor reports.")

    direction: Literal["both", "up", "down"] = Field("both", description="Which deviations matter.")
    tolerance: Annotated[str, BeforeValidator(str), AfterValidator(_checked_tolerance)] = Field(
        "0", description="A smaller deviation does not matter: in the sensor's unit, or `3%` of its value."
    )

    @property
    def tolerances(self) -> tuple[float, float]:
        """In the sensor's unit, and as a share of its value."""
        size = float(self.tolerance.removesuffix("%"))
        return (0.0, size / 100) if self.tolerance.endswith("%") else (size, 0.0)

    @property
    def is_selective(self) -> bool:
        return self.direction != "both" or any(self.tolerances)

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
    sensitivity: float = Field(1.0, ge=0.001, le=1000, description="2 alerts sooner, and 0.5 stays quieter.")
    half_life: int | None = Field(
        None,
        ge=10,
        le=10**12,
        description="Records after which the past counts half. Default: 120 days; `plain` forgets nothing.",
    )
    relearn_after: Annotated[str, BeforeValidator(str), AfterValidator(_checked_patience)] = Field(
        "14d",
        description="When a lasting fault becomes the new normal: a duration, `2000 records`, or `never`.",
    )
    false_alarm_rate: float = Field(
        0.001, ge=1e-12, le=0.5, description="The share of healthy Gaussian records above the limit."
    )
    pinned: bool = Field(False, description="Hold each new model as it stands at the end of its warm-up.")
    sensors: dict[str, SensorSettings] = Field(
        default_factory=dict, description="What is known about a feature beforehand, by name."
    )

    @model_validator(mode="after")
    def _plain_takes_every_deviation(self) -> Self:
        if self.method == "plain" and any(sensor.is_selective for sensor in self.sensors.values()):
            raise ValueError("direction and tolerance need the adaptive method")
        return self

    def warmup_for(self, features: int) -> int:
        return self.warmup or default_warmup(features)
