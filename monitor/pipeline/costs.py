"""What a key will cost in memory, judged from the sensors that it reports at first."""

from functools import cache

import numpy as np

from monitor.core.types import MAX_FEATURES, Batch, Longs
from monitor.detect.engine import Engine
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.shape import most_modes
from monitor.records.settings import RecordsSettings

_YOUNG_BYTES, _YOUNG_BYTES_PER_SENSOR = 2048, 256
_BYTES_PER_KEY = 3072
"""A key's name, heartbeat and recent scores, and its entries in dictionaries."""
_FIELD_MODES = 4
"""A field seldom names all the modes that it may."""
_ASSEMBLED_SENSORS = 32
"""A key's first few readings show few of its sensors."""


class KeyCosts:
    def __init__(self, engine: Engine, records: RecordsSettings, bytes_per_key: int) -> None:
        self.besides_models = bytes_per_key + _BYTES_PER_KEY
        self._engine, self._modes = engine, most_modes(records, _FIELD_MODES)
        self._fewest = min(len(engine.features), _ASSEMBLED_SENSORS if records.assemble else 1)

    @property
    def of_all_models_now(self) -> int:
        return self._engine.memory

    def of_models(self, sensors: int) -> int:
        """Return the bytes that the models of a key with so many sensors will come to take."""
        one_mode = _model_bytes(self._engine.settings.method, max(sensors, self._fewest))
        return max(self.of_young(sensors), self._modes * one_mode)

    def of_young(self, sensors: int) -> int:
        return _YOUNG_BYTES + sensors * _YOUNG_BYTES_PER_SENSOR

    def sensors_in(self, batch: Batch, rows: Longs) -> Longs:
        """Return about how many sensors each key reports in some rows. The keys are in ascending order."""
        rows = rows[np.argsort(batch.key[rows], kind="stable")]
        starts = np.flatnonzero(np.diff(batch.key[rows], prepend=-1))
        reported = np.logical_or.reduceat(~np.isnan(batch.values)[rows], starts)
        # The batch holds the fields from which the features are yet to be computed.
        sensors: Longs = -(-reported.sum(axis=1) * len(self._engine.features) // len(batch.columns))
        return sensors


@cache
def _model_bytes(method: str, sensors: int) -> int:
    settings = DetectorSettings.model_validate({"method": method})
    return Engine(settings, list(map(str, range(min(sensors, MAX_FEATURES)))), "").memory_of_new_key
