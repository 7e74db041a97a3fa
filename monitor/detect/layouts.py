"""The rows that the kernels work on. `Key`, `Mode` and the two models are stored, field by field, by name."""

from typing import Annotated

from monitor.jit.lanes import Vector
from monitor.jit.layout import Layout
from monitor.model.mixture import Mixture, Workspace
from monitor.model.moments import Deviation, Moments
from monitor.model.tuning import CHART_NAMES

WARNING, CRITICAL = 1, 2
FROZEN, MISSING, OUT_OF_RANGE = 1, 2, 3
PINNED, UNPINNED = 1, 2

QUIET, UNEASY, WARN, PAGE = range(4)
"""What a method makes of a record: it counts towards closing an incident, it does not, it opens one, or it
makes one critical."""

SENSORS, OPENED, ESCALATED, BLAMED, RECOVERED, NEW_NORMAL = (1 << bit for bit in range(6))
"""What a record has caused. The kernel leaves the key to Python after such a record..."""
NEEDS_SENSOR, NEEDS_MODEL, NEEDS_REFERENCE, NEEDS_REGIME = (1 << bit for bit in range(6, 10))
"""...and before one for which it lacks the memory."""


class Rules(Layout):
    """The settings for one list of sensors, as numbers."""

    adaptive: int
    warmup: int
    settling: int
    """Records in which a regime moves to the present, after `accept`."""
    pinned: int
    relearn_days: float
    """0 if `relearn_after` counts records."""
    relearn_records: float
    sensitivity: float
    """The factor on a score."""
    false_alarm_rate: float
    sudden_limit: float
    """The factor that `false_alarm_rate` puts on the limits for single records."""
    half_life: float
    """In records, or 0 for the method's default."""
    growth: float
    """The weight of a record over that of the one before, in the `plain` method."""
    quantiles: int
    """The address of the `plain` method's table of limits."""
    is_selective: int
    """Whether any sensor has a direction or a tolerance."""
    column: Vector
    """Where a batch has each sensor."""
    ones: Vector
    """0 in the padding."""
    lowest: Vector
    highest: Vector
    resolution: Vector
    direction: Vector
    """1 or -1 if only a deviation of that sign matters."""
    tolerance: Vector
    relative_tolerance: Vector


class Explanation(Layout):
    """A record and what was made of it."""

    score: float
    distance: float
    value: Vector
    expected: Vector
    share: Vector


class Incident(Layout):
    severity: int
    """0 if none is open."""
    records: int
    over: int
    """Its records in which a smoothed chart was over its limit."""
    quiet: int
    unlike_dismissed: int
    """Records in a row that no dismissal covers."""
    hold: int
    """For how many more records it stays open in regimes that do not show the fault."""
    is_dismissed: int
    """It would have paged, but for a verdict."""
    is_confirmed: int
    top: int
    """The sensor that is blamed most, which way it is off, and by how much in the lasting charts."""
    sign: float
    shift: float
    opened_at: float
    """On the key's clock."""
    model_days: float
    model_records: float
    """The model's age at that time."""
    waited_days: float
    waited_records: float
    earlier_sum: float
    earlier_count: float
    later_sum: float
    later_count: float
    """The top sensor's residual in the two halves of that wait."""
    worst_size: float
    named: Vector
    """Marks the sensors that have been blamed."""
    worst: Explanation


class Key(Layout):
    """What belongs to a machine, whichever mode it is in."""

    records: int
    has_time: int
    last_time: int
    clock: float
    """Days of record time."""
    ready: int
    """Whether its latest record was past any warm-up."""
    pin: int
    """PINNED, UNPINNED, or 0 to follow the settings."""
    returns: int
    returned_at: float
    due_within: float
    """How many pages in a row have come and gone in a rhythm, when the last began, and the longest wait for
    the next."""
    returning: Vector
    """Marks their sensors."""
    fault: Vector
    """FROZEN, MISSING, OUT_OF_RANGE or 0."""
    good_run: Vector
    """A broken sensor's good readings since its last bad one."""
    dismissed_up: Vector
    dismissed_down: Vector
    """Deviations up to these do not page."""
    confirmed_up: Vector
    confirmed_down: Vector
    """Deviations from these on do. 0 for none."""
    latest: Explanation
    incident: Incident


class Mode(Layout):
    """How each sensor reports in one mode. Unlike a model, this is never rolled back."""

    records: int
    last_record: int
    """The key's count of records when it was last in this mode."""
    ready: int
    readings: Vector
    last_reading: Vector
    changes: Vector
    typical_step: Vector
    """About the median of the changes."""
    repeats: Vector
    longest_repeats: Vector
    gap: Vector
    longest_gap: Vector
    lowest: Vector
    highest: Vector
    """The range of the readings that were learned outside incidents."""


class Model(Layout):
    """The mean and covariance of one mode, which give `distance`. This is all that `plain` needs."""

    next_rebuild: int
    waiting: int
    """Whether any sensor is not a member yet."""
    evidence: float
    member: Vector
    own_count: Vector
    own_mean: Vector
    own_scatter: Vector
    """What a sensor does on its own, until it is a member."""
    overall: Moments


class Chart(Layout):
    """A control chart for each sensor."""

    excursion: int
    """1 more than the sensor that took it over its limit, or 0."""
    value: Vector
    mean_square: Vector
    raised: Vector
    """The share by which excursions have raised the limit."""
    scale: Vector
    """1 over the limit, or 0 for a sensor that has too short a history."""


class AdaptiveModel(Layout):
    base: Model
    records: int
    days: float
    unfaded_records: int
    unfaded_days: float
    """What has passed since the past was last given less weight."""
    next_refit: int
    next_review: int
    next_review_day: float
    youngest_regime: int
    """The count of records at which it started."""
    wild_run: int
    outlier_run: int
    is_unprecedented: int
    """Whether that run began farther out than any before."""
    settling: int
    settling_days: float
    """What is left after `accept`: records without a score, and the time in which regimes still move."""
    history: Vector
    """The readings behind each sensor's limits."""
    previous: Vector
    previous_mean: Vector
    """Of the regime that the reading before was in."""
    mean_step: Vector
    resolution: Vector
    """As set, or as a rounded sensor shows it. A deviation of one such step does not matter."""
    peak: Vector
    step_peak: Vector
    """The farthest that a lone reading has been out, and has jumped."""
    repair: Vector
    """The CUSUM of the evidence that a lasting shift is gone."""
    charts: Annotated[list[Chart], CHART_NAMES]
    mixture: Mixture


class Signal(Layout):
    """One chart's part in a record."""

    height: float
    """The highest of its sensors, over the limit."""
    input: Vector


class Work(Layout):
    """Scratch space for one record."""

    days: float
    """Since the key's record before."""
    has_time: int
    score: float
    distance: float
    alarm: int
    is_over: int
    is_spike: int
    is_witness: int
    """Whether the record could have shown the open incident's fault."""
    top: int
    sign: float
    top_residual: float
    blame_size: float
    largest_residual: float
    reading: Vector
    held: Vector
    usable: Vector
    """The reading, with NaN for whatever must be left out."""
    scored: Vector
    counted: Vector
    step: Vector
    pattern: Vector
    matters: Vector
    shows: Vector
    """Marks the blamed sensors that are plainly off in this very record."""
    members: Vector
    """`usable`, with the sensors that are not members at their means."""
    explanation: Explanation
    signals: Annotated[list[Signal], CHART_NAMES]
    overall: Deviation
    space: Workspace


as_rules, as_key, as_mode, as_work = Rules.reader(), Key.reader(), Mode.reader(), Work.reader()
as_model, as_adaptive = Model.reader(), AdaptiveModel.reader()
