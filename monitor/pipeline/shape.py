"""What the settings say about the meaning and the size of a stored model."""

from monitor.core.types import MAX_MODES
from monitor.records.features import not_ignored
from monitor.records.settings import RecordsSettings
from monitor.state.schema import Shape


def shape_of(records: RecordsSettings, method: str) -> Shape:
    columns, configured = tuple(records.formulas()), records.features or ()
    return Shape(columns, method, records.shape(), () if configured == columns else configured)


def with_stored_features(records: RecordsSettings, stored: Shape) -> RecordsSettings:
    """Where the settings list no features, go on with the stored ones, as far as the settings still allow."""
    features = stored.configured or stored.features
    if records.features:
        return records.with_features(features) if set(records.features) == set(features) else records
    derived = stored.records.get("derive", {})
    kept = records.under_new_names(
        [name for name in features if name not in derived or name in records.derive]
    )
    kept = not_ignored(kept, records)
    return records.with_features(list(dict.fromkeys([*kept, *records.derive])) or features)


def most_modes(records: RecordsSettings, of_a_field: int = MAX_MODES) -> int:
    modes = [records.mode, *(group.records.mode for group in records.groups if group.records)]
    by_time = {"hour": 24, "weekday": 7}
    counts = (len(it.bins) + 1 if it.bins else by_time.get(it.time or "", of_a_field) for it in modes if it)
    return max(counts, default=1)
