"""Decoded rows to rows of features."""

import numpy as np

from monitor.records.settings import RecordsSettings
from monitor.types import Batch


class RowBuilder:
    def __init__(self, settings: RecordsSettings) -> None:
        self.features = tuple(settings.formulas())

    def build(self, batch: Batch) -> Batch:
        return batch

    def close_idle(self, now: int) -> Batch:
        return self.finish()

    def finish(self) -> Batch:
        return Batch.of(self.features, np.empty((0, len(self.features))), [], np.empty(0, np.int32))

    def dump(self, key: str) -> bytes:
        return b""

    def load(self, key: str, data: bytes) -> None:
        pass

    def forget(self, key: str) -> None:
        pass
