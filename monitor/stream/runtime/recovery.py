"""Decide from what a partition has stored where it goes on and with which models, or refuse to guess."""

import logging
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core.command import Command
from monitor.core.entries import Entry
from monitor.core.errors import DamagedError, MonitorError
from monitor.core.types import Alert
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.edits import change_in_words
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.shape import shape_of, with_stored_features
from monitor.records.settings import KAFKA_KEY, RecordsSettings
from monitor.state.schema import PartitionRecord, Shape
from monitor.state.snapshot import is_current, unseal_key, unseal_partition
from monitor.state.topic import DISCARDED_PREFIX, KEY_PREFIX, PARTITION_KEY, key_of
from monitor.stream.client.port import TopicPartition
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


def key_source(records: RecordsSettings) -> str:
    pattern = f" matching {records.key_pattern}" if records.key_pattern else ""
    return f"{records.key or KAFKA_KEY}{pattern}"


@dataclass(slots=True)
class RestoredState:
    """What a partition's new owner starts from."""

    partition: int
    record: PartitionRecord
    snapshots: dict[bytes, bytes]
    settings: Settings
    resets: list[Command] = field(default_factory=list)
    shape: Shape | None = None
    """Of the snapshots. None where the features are still to be chosen."""
    replay: range = range(0)
    group_offsets: dict[int, int] | None = None
    """Set if the task is only to write the replayed keys, under the stored settings and offsets, before the
    partition is restored again. These are the input offsets that the group keeps meanwhile."""
    offsets: dict[str, int] = field(default_factory=dict)
    """The offset up to which each key's snapshot holds."""
    behind: dict[str, int] = field(default_factory=dict)
    """Keys that have changed since their snapshots, each with the offset from which on it did."""
    snapshot_size: int = 0
    lost: int = 0
    dropped: list[bytes] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    orphans: list[Entry] = field(default_factory=list)
    """Open incidents that only the log still knows."""

    def allows(self, verb: str) -> bool:
        return any(command.verb == verb for command in self.resets)


class Recovery:
    """Settles restored state against the config and the topics."""

    def __init__(self, settings: Settings, layout: TopicLayout) -> None:
        self._settings, self._layout = settings, layout
        self._told = ""

    def record_in(
        self, partition: int, stored: dict[bytes, bytes], commands: Collection[Command]
    ) -> PartitionRecord | None:
        try:
            data = stored.pop(PARTITION_KEY, None)
            return None if data is None else unseal_partition(data, partition)
        except MonitorError as error:
            self._excuse(partition, commands, error)
            return None

    def settle(
        self,
        partition: int,
        record: PartitionRecord,
        stored: dict[bytes, bytes],
        bounds: Bounds,
        commands: Collection[Command],
        now: int,
    ) -> RestoredState:
        resets = [it for it in commands if it.is_for_restore and it.id not in record.commands]
        restored = RestoredState(partition, record, stored, self._settings, resets, record.shape)
        inputs = self._inputs(restored, bounds)
        if restored.allows("reset models"):
            self._discard(restored, list(stored), now, "reset")
            restored.shape = None
        else:
            self._require_usable(record)
            self._plan_replay(restored, bounds)
        earlier = self._settings.with_scoring(record.settings) if restored.replay else self._settings
        is_moved = restored.allows("reset offsets")
        if restored.replay and (earlier is not self._settings or is_moved):
            restored.settings, restored.group_offsets = earlier, inputs
            restored.resets = [it for it in resets if it.verb == "reset damaged"]
            return restored
        self._discard(restored, [name for name in stored if name.startswith(DISCARDED_PREFIX)], now, "merged")
        topics = self._layout.topics
        restored.record = replace(
            record,
            topic=topics.input,
            topic_id=self._layout.input.id,
            key_source=key_source(self._settings.records),
            inputs={p: self._retained(restored, (topics.input, p), at, bounds) for p, at in inputs.items()},
            has_rows_waiting=record.has_rows_waiting and (topics.repartition, partition) in bounds.ends,
            repartition_offset=self._repartition_offset(restored, bounds),
            # The offsets in the snapshots say nothing about where the input is read from now on.
            epoch=secrets.randbits(62) if is_moved else record.epoch,
        )
        return restored

    def fill(self, restored: RestoredState, pipeline: Pipeline) -> None:
        """Move the snapshots into a pipeline, one by one so that they are never in memory twice."""
        record, snapshots = restored.record, restored.snapshots
        restored.snapshot_size = sum(map(len, snapshots.values())) // max(1, len(snapshots))
        for name in [name for name in snapshots if not name.startswith(DISCARDED_PREFIX)]:
            key, data = key_of(name), snapshots.pop(name)
            try:
                if not name.startswith(KEY_PREFIX):
                    raise DamagedError(f"the record with key {name[:80]!r} is not a snapshot")
                snapshot = unseal_key(data, key, record.shape)
                restored.alerts += pipeline.restore(key, snapshot, time.time_ns())
            except MonitorError as error:
                self._excuse(restored.partition, restored.resets, error)
                restored.dropped.append(name)
                continue
            restored.offsets[key] = snapshot.offset if snapshot.epoch == record.epoch else 0
            if not is_current(data) or snapshot.fingerprint != pipeline.shape.fingerprint:
                restored.behind[key] = record.offset(restored.partition)

    def _excuse(self, partition: int, resets: Collection[Command], error: MonitorError) -> None:
        where = f"{self._layout.topics.state}, partition {partition}"
        if not isinstance(error, DamagedError):
            raise MonitorError(f"{where}: {error}") from None
        if not any(command.verb in ("reset damaged", "reset models") for command in resets):
            raise MonitorError(
                f"{where}: {error}. It is left as it is. To give it up, {_run('damaged')}"
            ) from None
        log.warning("%s: %s. Giving it up, as ordered.", where, error)

    def _is_same_input(self, record: PartitionRecord) -> bool:
        return record.topic == self._layout.topics.input and self._layout.input.may_have_had(record.topic_id)

    def _inputs(self, restored: RestoredState, bounds: Bounds) -> dict[int, int]:
        """Return the offset at which to go on in each input partition that the task reads."""
        record, topic, may_move = restored.record, self._layout.topics.input, restored.allows("reset offsets")
        if not (is_same := self._is_same_input(record)) and not may_move:
            change = "was deleted and made again" if record.topic == topic else f"is not {record.topic}"
            raise other_topic(topic, change)
        inputs = {}
        for partition, stored in record.inputs.items():
            if (tp := (topic, partition)) not in bounds.ends:
                continue
            where, end = f"{topic}, partition {partition}", bounds.ends[tp]
            offset = bounds.group_offsets.get(tp, stored if is_same else None)
            if offset != stored and not may_move:
                raise OffsetMoved(
                    f"{where}: the group's offset was moved from {stored} to {offset}. "
                    f"Move it back or, to keep the models and go on from {offset}, {_run('offsets')}"
                )
            if stored > end and not may_move:
                raise OffsetMoved(
                    f"{where} ends at {end}, before the stored offset {stored}: the log was cut. "
                    f"To keep the models and read it from kafka.start, {_run('offsets')}"
                )
            start = bounds.firsts[tp] if self._settings.kafka.start == "earliest" else end
            inputs[partition] = start if offset is None or offset > end else offset
        return inputs

    def _repartition_offset(self, restored: RestoredState, bounds: Bounds) -> int:
        record, tp = restored.record, (self._layout.topics.repartition, restored.partition)
        if tp not in bounds.ends or not record.reads_repartition:
            return record.repartition_offset
        offset = record.repartition_offset
        return self._retained(
            restored, tp, offset if offset <= bounds.ends[tp] else bounds.firsts[tp], bounds
        )

    def _plan_replay(self, restored: RestoredState, bounds: Bounds) -> None:
        record, topics = restored.record, self._layout.topics
        if record.replay_from is None:
            return
        tp = topics.repartition if record.route.is_merged else topics.input, restored.partition
        stop = record.offset(restored.partition)
        is_there = (record.route.is_merged or self._is_same_input(record)) and stop <= bounds.ends.get(tp, -1)
        restored.replay = range(
            min(max(record.replay_from, bounds.firsts[tp]), stop) if is_there else stop, stop
        )
        if gone := restored.replay.start - record.replay_from:
            restored.lost += gone
            log.error(
                "%s, partition %d: offsets %d to %d are gone. They were scored, but some models lack them.",
                *(*tp, record.replay_from, restored.replay.start - 1),
            )

    @staticmethod
    def _retained(restored: RestoredState, tp: TopicPartition, offset: int, bounds: Bounds) -> int:
        if offset < (first := bounds.firsts[tp]):
            restored.lost += first - offset
            log.error(
                "%s, partition %d: retention deleted offsets %d to %d before they were read.",
                *(*tp, offset, first - 1),
            )
        return max(offset, first)

    def _require_usable(self, record: PartitionRecord) -> None:
        settings = self._settings
        shape = shape_of(with_stored_features(settings.records, record.shape), settings.detector.method)
        try:
            if (source := key_source(settings.records)) != record.key_source:
                raise MonitorError(f"key: was {record.key_source!r}, is now {source!r}")
            change = change_in_words(record.shape, shape)
        except MonitorError as error:
            raise MonitorError(
                f"the stored models are for other settings ({error}). "
                f"Undo the change or, to learn afresh and resolve open incidents, {_run('models')}"
            ) from None
        if change and change != self._told:
            self._told = change
            log.info("The config has changed. %s", change)

    def _discard(self, restored: RestoredState, names: list[bytes], now: int, reason: str) -> None:
        """Drop snapshots and resolve their incidents, which takes a detector of the stored shape."""
        if not names:
            return
        shape = restored.record.shape
        records = RecordsSettings(labels=self._settings.records.labels).with_features(shape.features)
        old = Pipeline(
            self._settings.name, records, DetectorSettings.model_validate({"method": shape.method})
        )
        for name in names:
            key = key_of(name)
            try:
                whole = unseal_key(restored.snapshots.pop(name), key, shape)
                model = whole.detector and replace(whole.detector, settings={})
                old.restore(key, replace(whole, detector=model, rows=b"", controls=None))
                restored.alerts += old.forget(key, now, reason)
            except MonitorError as error:
                self._excuse(restored.partition, restored.resets, error)
        restored.dropped += names


def _run(what: str) -> str:
    return f"run `outlier-monitor ctl reset {what}` and start again."
