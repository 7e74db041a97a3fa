"""Take partitions over: read each one's state, settle it against the config, load it, and replay."""

import logging
from collections.abc import Collection, Iterator
from concurrent.futures import Future

from monitor.core.command import Command
from monitor.core.entries import Entry
from monitor.core.types import Messages
from monitor.pipeline.edits import require_usable
from monitor.pipeline.pipeline import Pipeline
from monitor.state.archive import models_in
from monitor.state.topic import gather
from monitor.stream.client.port import Reader
from monitor.stream.runtime.context import WorkerContext
from monitor.stream.runtime.heap import release_freed_memory
from monitor.stream.runtime.orphans import look_for_orphans
from monitor.stream.runtime.recovery import OffsetMoved, Recovery, RestoredState
from monitor.stream.runtime.replay import Replay
from monitor.stream.runtime.restore import Bounds, Restore
from monitor.stream.runtime.routing import Router, Sealed
from monitor.stream.runtime.schedule import Workload
from monitor.stream.runtime.topics import require_room

log = logging.getLogger(__name__)

_READ_AT_ONCE = 4
"""A partition that is being read has all its snapshots in memory."""


class Takeovers:
    def __init__(self, context: WorkerContext, reader: Reader, router: Router) -> None:
        self.leases: dict[int, int] = {}
        """Of all partitions that are at one of the steps."""
        self.restores: dict[int, Restore] = {}
        self.replays: dict[int, Replay] = {}
        self.workload = Workload()
        self._context, self._reader, self._router = context, reader, router
        self._recovery = Recovery(context.settings, context.layout)
        self._baseline = models_in(context.baseline) if context.baseline else {}
        self._queued: list[int] = []
        self._settled: dict[int, RestoredState] = {}
        """They wait for their features."""
        self._orphans: dict[int, Future[list[Entry]]] = {}
        self._suspicions: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._queued or self.restores or self.replays)

    def begin(self, partition: int, lease: int) -> None:
        self.leases[partition] = lease
        self._queued.append(partition)

    def abandon(self, partition: int) -> None:
        for step in (self.leases, self._settled, self.replays, self._orphans):
            step.pop(partition, None)
        if partition in self._queued:
            self._queued.remove(partition)
        if restore := self.restores.pop(partition, None):
            restore.abandon(self._reader)

    def gather(self, messages: Messages) -> None:
        gather(self.restores[messages.partition].stored, messages)

    def step(self, commands: Collection[Command], now: int) -> Iterator[tuple[RestoredState, Pipeline, int]]:
        """Call after each poll. Yield the partitions that are ready, each with its lease."""
        for partition, restore in list(self.restores.items()):
            if bounds := restore.step(self._reader):
                del self.restores[partition]
                self._settle(partition, restore, bounds, commands, now)
        for partition, restored in sorted(self._settled.items(), key=lambda item: not item[1].shape):
            if pipeline := self._load(restored):
                del self._settled[partition]
                self._orphans[partition] = look_for_orphans(self._context, restored)
                self.replays[partition] = Replay(
                    restored, pipeline, self._context.layout.topics, self.workload
                )
        while self._queued and len(self.restores) < _READ_AT_ONCE:
            partition = self._queued.pop(0)
            self.restores[partition] = Restore(partition, self._context, self._router.peers.resharded_at)
        for partition, replay in list(self.replays.items()):
            if replay.is_done and self._orphans[partition].done() and self._context.group.is_stable:
                replay.restored.orphans = self._orphans.pop(partition).result()
                del self.replays[partition]
                yield replay.restored, replay.pipeline, self.leases.pop(partition)

    def _settle(
        self, partition: int, restore: Restore, bounds: Bounds, commands: Collection[Command], now: int
    ) -> None:
        record = self._recovery.record_in(partition, restore.stored, commands)
        if not record or record.phase == "sealed":
            route = record.route if record else None
            self._router.sealed[partition] = Sealed(self.leases.pop(partition), route, restore.resharded_at)
            return
        try:
            self._settled[partition] = self._recovery.settle(
                partition, record, restore.stored, bounds, commands, now
            )
        except OffsetMoved as moved:
            # A worker that lost the partition unawares sees the new owner's commits. Those do not repeat.
            if str(moved) in self._suspicions:
                raise
            self._suspicions.add(str(moved))
            del self.leases[partition]

    def _load(self, restored: RestoredState) -> Pipeline | None:
        context, settings = self._context, restored.settings
        features, shape = context.features, restored.shape
        records = features.stored(settings.records, shape) if shape else features.chosen(is_under_way=True)
        if not records:
            return None
        if not restored.replay:  # a replay needs the features that its records were scored with
            records = context.new_fields.added_to(records)
        pipeline = Pipeline(
            settings.name,
            records,
            settings.detector,
            settings.keys,
            self._baseline,
            keeps_log=True,
            budget=context.budget,
        )
        require_room(context.layout, pipeline.largest_snapshot)
        if context.baseline and settings.state.baseline:
            change = require_usable(context.baseline, pipeline.shape, settings.state.baseline)
            if change and restored.partition == 0:
                log.info("%s", change)
        self._recovery.fill(restored, pipeline)
        release_freed_memory()
        return pipeline
