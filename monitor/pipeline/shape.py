"""What the settings say about the meaning and the size of a stored model."""

from monitor.core.types import MAX_MODES
from monitor.records.settings import RecordsSettings
from monitor.state.schema import Shape

_FIELD_MODES = 4


def shape_of(records: RecordsSettings, method: str) -> Shape:
    columns, configured = tuple(records.formulas()), records.features or ()
    return Shape(columns, method, records.shape(), () if configured == columns else configured)


def with_stored_features(records: RecordsSettings, stored: Shape) -> RecordsSettings:
    """Take the stored features where the settings name none, or the same ones in another order."""
    features = stored.configured or stored.features
    is_open = not records.features or set(records.features) == set(features)
    return records.with_features(features) if is_open else records


def most_modes(records: RecordsSettings, of_a_field: int = MAX_MODES) -> int:
    modes = [records.mode, *(group.records.mode for group in records.groups if group.records)]
    by_time = {"hour": 24, "weekday": 7}
    counts = (len(it.bins) + 1 if it.bins else by_time.get(it.time or "", of_a_field) for it in modes if it)
    return max(counts, default=1)


def usual_modes(records: RecordsSettings) -> int:
    """Return how many modes to keep room for. A field seldom has all the values that it may."""
    return most_modes(records, _FIELD_MODES)
