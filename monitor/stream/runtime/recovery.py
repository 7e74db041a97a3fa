"""Decide from what a partition has stored where it goes on and with which models, or refuse to guess."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field

from monitor.config.settings import Settings
from monitor.core.command import Command
from monitor.core.errors import DamagedError, MonitorError
from monitor.core.types import Alert
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.shape import shape_of, with_stored_features
from monitor.records.settings import KAFKA_KEY, RecordsSettings
from monitor.state.schema import KeySnapshot, PartitionRecord, Shape
from monitor.state.snapshot import is_current, unseal_key, unseal_partition
from monitor.state.topic import KEY_PREFIX, PARTITION_KEY, key_of
from monitor.stream.runtime.restore import Bounds
from monitor.stream.runtime.topics import TopicLayout

log = logging.getLogger(__name__)


class OffsetMoved(MonitorError):
    """The group's offset is not the one that the models belong to."""


def other_topic(topic: str, change: str) -> MonitorError:
    return MonitorError(
        f"{topic} {change}, so the stored offsets mean nothing in it. "
        f"To keep the models and read it from kafka.start, {_run('offsets')}"
    )


def partitions_changed(topic: str, before: int, now: int) -> MonitorError:
    return MonitorError(
        f"{topic} had {before} partitions and has {now}, so keys have moved away from their models. To keep "
        f"them, `outlier-monitor ctl export` to a file and name it in state.baseline. Then {_run('models')}"
    )


def routing_of(records: RecordsSettings, layout: TopicLayout) -> str:
    pattern = f" matching {records.key_pattern}" if records.key_pattern else ""
    return f"{records.key or KAFKA_KEY}{pattern}{', repartitioned' * layout.repartitions_all}"


@dataclass(slots=True)
class RestoredState:
    """What a partition's new owner starts from."""

    partition: int
    snapshots: dict[bytes, bytes]
    record: PartitionRecord | None = None
    resets: list[Command] = field(default_factory=list)
    shape: Shape | None = None
    """Of the snapshots. None where the features are still to be chosen."""
    offset: int = 0
    repartition_offset: int = 0
    lost: int = 0
    dropped: list[bytes] = field(default_factory=list)
    migrated: list[str] = field(default_factory=list)
    resolved: list[Alert] = field(default_factory=list)

    def allows(self, verb: str) -> bool:
        return any(command.verb == verb for command in self.resets)


class Recovery:
    """Settles restored state against the config and the topics."""

    def __init__(self, settings: Settings, layout: TopicLayout) -> None:
        self._settings, self._layout = settings, layout

    def settle(
        self,
        partition: int,
        stored: dict[bytes, bytes],
        bounds: Bounds,
        commands: Collection[Command],
        now: int,
    ) -> RestoredState:
        restored = RestoredState(
            partition, stored, resets=[command for command in commands if command.is_reset]
        )
        if (data := stored.pop(PARTITION_KEY, None)) is not None:
            try:
                restored.record = unseal_partition(data)
                restored.resets = [
                    command for command in restored.resets if command.id not in restored.record.commands
                ]
            except MonitorError as error:
                self._excuse(restored, error)
        self._place(restored, bounds)
        if restored.allows("reset models"):
            self._drop_models(restored, now)
        elif restored.record:
            self._require_same_meaning(restored.record)
            restored.shape = restored.record.shape
        return restored

    def fill(self, restored: RestoredState, pipeline: Pipeline) -> None:
        """Move the snapshots into a pipeline, one by one so that they are never in memory twice."""
        for name in list(restored.snapshots):
            key = key_of(name)
            try:
                if not name.startswith(KEY_PREFIX):
                    raise DamagedError(f"the record with key {name[:80]!r} is not a snapshot")
                data = restored.snapshots.pop(name)
                pipeline.restore(key, unseal_key(data, key, pipeline.shape))
                if not is_current(data):
                    restored.migrated.append(key)
            except MonitorError as error:
                self._excuse(restored, error)
                restored.dropped.append(name)

    def _excuse(self, restored: RestoredState, error: MonitorError) -> None:
        where = f"{self._layout.topics.state}, partition {restored.partition}"
        if not isinstance(error, DamagedError):
            raise MonitorError(f"{where}: {error}") from None
        if not (restored.allows("reset damaged") or restored.allows("reset models")):
            raise MonitorError(
                f"{where}: {error}. It is left as it is. To give it up, {_run('damaged')}"
            ) from None
        log.warning("%s: %s. Giving it up, as ordered.", where, error)

    def _place(self, restored: RestoredState, bounds: Bounds) -> None:
        source, *others = self._layout.sources(restored.partition)
        first, end, record = bounds.firsts[source], bounds.ends[source], restored.record
        where = f"{source[0]}, partition {restored.partition}"
        offset = bounds.group_offset
        if record:
            # Brokers before 2.8 have no ids.
            is_same = record.topic == source[0] and self._layout.input.may_have_had(record.topic_id)
            if restored.allows("reset offsets"):
                offset = record.offset if offset is None and is_same else offset
            elif not is_same:
                change = (
                    "was deleted and made again" if record.topic == source[0] else f"is not {record.topic}"
                )
                raise other_topic(source[0], change)
            elif offset not in (None, record.offset):
                raise OffsetMoved(
                    f"{where}: the group's offset was moved from {record.offset} to {offset}. "
                    f"Move it back or, to keep the models and go on from {offset}, {_run('offsets')}"
                )
            else:
                offset = record.offset
        elif offset is not None and not restored.snapshots:
            log.warning("%s: the group has an offset and no models. Every key starts its warm-up.", where)
        if offset is not None and offset > end:
            if not restored.allows("reset offsets"):
                raise OffsetMoved(
                    f"{where} ends at {end}, before the stored offset {offset}: the log was cut. "
                    f"To keep the models and read it from kafka.start, {_run('offsets')}"
                )
            offset = None
        if offset is None:
            offset = first if self._settings.kafka.start == "earliest" else end
        restored.offset = self._within_retention(restored, where, offset, first)
        for other in others:
            offset = record.repartition_offset if record else bounds.firsts[other]
            offset = offset if offset <= bounds.ends[other] else bounds.firsts[other]
            where = f"{other[0]}, partition {restored.partition}"
            restored.repartition_offset = self._within_retention(
                restored, where, offset, bounds.firsts[other]
            )

    @staticmethod
    def _within_retention(restored: RestoredState, where: str, offset: int, first: int) -> int:
        if offset < first:
            restored.lost += first - offset
            log.error(
                "%s: retention deleted offsets %d to %d before they were read.", where, offset, first - 1
            )
        return max(offset, first)

    def _require_same_meaning(self, record: PartitionRecord) -> None:
        settings, layout = self._settings, self._layout
        shape = shape_of(with_stored_features(settings.records, record.shape), settings.detector.method)
        routing = routing_of(settings.records, layout)
        if record.partitions != layout.input.partitions:
            raise partitions_changed(layout.topics.input, record.partitions, layout.input.partitions)
        if shape.fingerprint != record.shape.fingerprint:
            change = record.shape.change_to(shape)
        elif routing != record.routing:
            change = f"key: was {record.routing!r}, is now {routing!r}"
        else:
            return
        raise MonitorError(
            f"the stored models are for other settings ({change}). "
            f"Undo the change or, to learn afresh and resolve open incidents, {_run('models')}"
        )

    def _drop_models(self, restored: RestoredState, now: int) -> None:
        restored.dropped += restored.snapshots
        if restored.record:
            # Open incidents are inside the snapshots, which only a detector of the old shape can read.
            shape = restored.record.shape
            records = RecordsSettings().with_features(shape.features)
            old = Pipeline(
                self._settings.name, records, DetectorSettings.model_validate({"method": shape.method})
            )
            for name, data in restored.snapshots.items():
                try:
                    whole = unseal_key(data, key_of(name), shape)
                    old.restore(key_of(name), KeySnapshot(b"", whole.detector, heartbeat=whole.heartbeat))
                    restored.resolved += old.forget(key_of(name), now, "reset")
                except MonitorError as error:
                    self._excuse(restored, error)
        restored.snapshots.clear()


def _run(what: str) -> str:
    return f"run `outlier-monitor ctl reset {what}` and start again."
