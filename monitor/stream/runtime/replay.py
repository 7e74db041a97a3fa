"""Bring restored keys from their snapshots up to the committed offset, by reading their records again.

All output for those records has been committed, so none is repeated. A key was written at its last alert, so
an exact replay raises none. If one comes all the same, as after an upgrade, it is new and goes out.
"""

import time
from bisect import bisect_left

import numpy as np

from monitor.core.types import Messages
from monitor.pipeline.pipeline import Pipeline
from monitor.stream.client.history import first_of
from monitor.stream.runtime.recovery import RestoredState
from monitor.stream.runtime.schedule import Workload
from monitor.stream.runtime.source import Source
from monitor.stream.settings import Topics


class Replay:
    def __init__(
        self, restored: RestoredState, pipeline: Pipeline, topics: Topics, workload: Workload
    ) -> None:
        self.restored, self.pipeline, self.moved_at = restored, pipeline, time.monotonic()
        self.tp = topics.repartition if restored.record.route.is_merged else topics.input, restored.partition
        self.position = restored.replay.start
        self._source, self._workload = Source(pipeline.records, topics), workload

    @property
    def is_done(self) -> bool:
        return self.position >= self.restored.replay.stop

    def skip_to(self, position: int) -> None:
        if position > self.position:
            self.position, self.moved_at = position, time.monotonic()

    def read(self, messages: Messages) -> None:
        restored, started = self.restored, time.thread_time()
        if count := bisect_left(messages.offsets, restored.replay.stop):
            for start, batch in self._source.batches(first_of(messages, count)):
                # A key with no snapshot was refused or forgotten.
                known = [restored.offsets.get(key, restored.replay.stop) for key in batch.keys]
                offsets = start if restored.record.route.is_merged else batch.position
                unseen = batch.take(offsets >= np.array([*known, restored.replay.stop])[batch.key])
                if len(unseen):
                    for code in np.unique(unseen.key).tolist():
                        restored.behind.setdefault(batch.keys[code], start)
                    restored.alerts += self.pipeline.replay(unseen, restored.record.committed_at)
        self.skip_to(messages.offsets[-1] + 1)
        self._workload.seconds += time.thread_time() - started
