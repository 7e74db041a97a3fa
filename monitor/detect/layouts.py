"""The rows that the kernels work on. `Key`, `Model` and `AdaptiveModel` are stored by field name."""

from monitor.jit.lanes import Matrix, Vector
from monitor.jit.layout import Layout
from monitor.model.moments import Deviation, Moments

WARNING, CRITICAL = 1, 2
FROZEN, MISSING, OUT_OF_RANGE = 1, 2, 3
PINNED, UNPINNED = 1, 2
OUTLIER, STILL_OPEN, OPENED, RECOVERED, NEW_NORMAL, SENSORS = 1, 2, 4, 8, 16, 32
"""The bits of `Note.events`."""


class Rules(Layout):
    """The settings, as numbers."""

    adaptive: int
    warmup: int
    settling: int
    """Records that it takes to accept a new normal."""
    pinned: int
    patience: int
    """`relearn_after` in nanoseconds, or 0 if it counts records."""
    patience_records: int
    sensitivity: float
    false_alarm_rate: float
    growth: float
    """2^(1 / half_life)."""
    lowest: Vector
    highest: Vector
    least_variance: Vector
    """That of a reading that flickers between two steps of the sensor's resolution."""


class Verdict(Layout):
    """A record and what was made of it."""

    score: float
    distance: float
    value: Vector
    expected: Vector
    share: Vector


class Key(Layout):
    """What belongs to a machine, whichever mode it is in."""

    records: int
    has_time: int
    last_time: int
    ready: int
    """Whether the model of its latest record is past its warm-up."""
    pin: int
    """PINNED, UNPINNED, or 0 to follow the settings."""
    severity: int
    """Of the open process incident, or 0."""
    evidence: float
    burden: float
    """The evidence that the open incident has gathered in all."""
    opened_at: int
    """The count of records at which the latest incident opened."""
    accepted: int
    """The same for the latest that became the new normal."""
    open_for: int
    """Nanoseconds of record time."""
    open_for_records: int
    broken: int
    """How many of `fault` are set."""
    fault: Vector
    """FROZEN, MISSING, OUT_OF_RANGE or 0."""
    good_run: Vector
    """A broken sensor's good readings since its last bad one."""
    last_reading: Vector
    latest: Verdict
    latest_outlier: Verdict


class Habits(Layout):
    """How each sensor behaves in one mode."""

    changes: Vector
    repeats: Vector
    longest_repeats: Vector
    gap: Vector
    longest_gap: Vector
    flickers: Vector
    """How often it has left a value after one record."""
    smallest_flicker: Vector


class Model(Layout):
    """What is normal in one mode of one key. This is all that `plain` needs."""

    last_record: int
    """The key's count of records when it was last in this mode."""
    count: int
    """Records of the warm-up so far."""
    ready: int
    evidence: float
    """As the key's, from this mode's records alone."""
    troubled: int
    """The `opened_at` of the latest incident that showed in this mode."""
    next_rebuild: int
    waiting: int
    """Features that are not members yet."""
    member: Vector
    readings: Vector
    """With the fields down to `own_steps`, what each feature does on its own, until it is a member."""
    own_mean: Vector
    own_scatter: Vector
    highest: Vector
    lowest: Vector
    own_last: Vector
    own_steps: Vector
    """The sum of the squared steps from one reading to the next."""
    habits: Habits
    level: Moments


class Limit(Layout):
    """The limit of one view."""

    rank: float
    """The dimensions for which the next two hold, or 0 if they are out of date."""
    unit: float
    """1 over the typical d²."""
    gaussian: float
    """The limit for Gaussian records, as a multiple of the typical d²."""
    raised: float
    """The key's own history has raised it by this share."""
    above: int


class AdaptiveModel(Layout):
    base: Model
    learned: int
    renew: int
    """Set when the present is to be taken for normal."""
    settling: int
    """Records left of doing so."""
    jolted: int
    """Whether the latest record was an outlier in the change view."""
    excess_energy: float
    """The smoothed d² of the change view, over its expected value, less 1."""
    level_limit: Limit
    change_limit: Limit
    drift_limit: Limit
    energy_limit: Limit
    joined: Vector
    """How many of the records learned came before a latecomer's first."""
    previous: Vector
    smoothed: Vector
    feature_energy: Vector
    steps: Vector
    step_variance: Vector
    persistence: Vector
    """φ, the correlation of a reading with the one before."""
    allowance: Matrix
    """What the level's score adds to the scatter."""
    change: Moments
    drift: Moments


class Work(Layout):
    """Scratch space for one record."""

    score: float
    distance: float
    held_back: int
    level_score: float
    change_score: float
    drift_score: float
    energy_score: float
    reading: Vector
    held: Vector
    usable: Vector
    """The reading, with NaN for whatever must be left out."""
    extra: Vector
    excess: Vector
    derived: Vector
    """The record as one of the adaptive views sees it."""
    level: Deviation
    change: Deviation
    drift: Deviation


class Note(Layout):
    """A row that needs more than a score: an outlier, or one at which an alert opens or resolves."""

    row: int
    events: int
    severity: int
    fault: Vector
    verdict: Verdict


as_rules, as_key, as_model = Rules.reader(), Key.reader(), Model.reader()
as_adaptive, as_work, as_note = AdaptiveModel.reader(), Work.reader(), Note.reader()
