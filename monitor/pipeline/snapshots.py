"""Between a pipeline's keys and their snapshots."""

from monitor.core.types import MAX_MODES
from monitor.pipeline.pipeline import Pipeline
from monitor.records.settings import RecordsSettings
from monitor.state.snapshot import DamagedError, KeySnapshot, Shape, seal, unseal

_ROOM_FOR_ROWS = 512 << 10


def shape_of(records: RecordsSettings, method: str) -> Shape:
    columns, configured = tuple(records.formulas()), records.features or ()
    return Shape(columns, method, records.shape(), () if configured == columns else configured)


def with_stored_features(records: RecordsSettings, stored: Shape) -> RecordsSettings:
    """Take the stored features where the settings name none, or the same ones in another order."""
    features = stored.configured or stored.features
    is_open = not records.features or set(records.features) == set(features)
    return records.with_features(features) if is_open else records


def largest_snapshot(pipeline: Pipeline) -> int:
    """Return the most bytes that one key can take: all its modes, twice for `undo`, and half-built rows."""
    mode = pipeline.records.mode
    modes = 1 if not mode else len(mode.bins) + 1 if mode.bins else MAX_MODES
    return 2 * pipeline.engine.dump_size(modes) + _ROOM_FOR_ROWS


class Snapshots:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.shape = shape_of(pipeline.records, pipeline.detector.method)

    def take(self, key: str) -> bytes:
        pipeline = self._pipeline
        return seal(
            KeySnapshot(
                self.shape.fingerprint,
                pipeline.engine.dump(key) if key in pipeline.engine else b"",
                pipeline.rows.dump(key),
                pipeline.heartbeats.dump(key),
                pipeline.muted_until.get(key),
                pipeline.before_command.get(key, b""),
            )
        )

    def restore(self, key: str, data: bytes) -> None:
        """Add a key that the pipeline does not have. The cap does not apply: lowering it loses no model."""
        pipeline = self._pipeline
        snapshot = unseal(data, KeySnapshot, f"the snapshot of key {key!r}")
        if snapshot.fingerprint != self.shape.fingerprint:
            raise DamagedError(f"the snapshot of key {key!r} is for other settings than its neighbours")
        pipeline.registry.slots.add(key)
        if snapshot.detector:
            pipeline.engine.load(key, snapshot.detector)
        if snapshot.records:
            pipeline.rows.load(key, snapshot.records)
        if snapshot.pulse:
            pipeline.heartbeats.load(key, snapshot.pulse)
        if snapshot.muted_until is not None:
            pipeline.muted_until[key] = snapshot.muted_until
        if snapshot.before_command:
            pipeline.before_command[key] = snapshot.before_command
