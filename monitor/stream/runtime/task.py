"""One partition's work: its records in, and an outbox and snapshots out for the next commit."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.core.alert_json import encode_alert
from monitor.core.command import Command
from monitor.core.types import Alert, Batch, Messages, Rejection, Result, Status
from monitor.core.views import Observer
from monitor.export.scores import json_lines, score_table
from monitor.pipeline.commands import Effect, apply_command
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.silence import WHOLE_TOPIC
from monitor.records.decoder import Decoder
from monitor.state.schema import PartitionRecord
from monitor.state.snapshot import seal
from monitor.state.topic import KEY_PREFIX, PARTITION_KEY
from monitor.stream.client.port import Outgoing, TopicPartition
from monitor.stream.control.commands import LONGEST_LIFE, encode_replies, reply_key
from monitor.stream.runtime.dead_letters import dead_letters
from monitor.stream.runtime.outbox import Outbox
from monitor.stream.runtime.poller import EndOffsets
from monitor.stream.runtime.recovery import RestoredState, routing_of
from monitor.stream.runtime.rejection_log import RejectionLog
from monitor.stream.runtime.repartition import home_of, pack_rows, unpack_rows
from monitor.stream.runtime.topics import TopicLayout
from monitor.stream.runtime.watermark import WatermarkTracker


@dataclass(frozen=True, slots=True)
class TaskContext:
    """What a worker's tasks share."""

    settings: Settings
    layout: TopicLayout
    observer: Observer
    rejection_log: RejectionLog
    tasks: dict[int, "Task"]


class Task:
    """The caller holds the observer's lock for every call that changes the pipeline."""

    def __init__(self, context: TaskContext, restored: RestoredState, lease: int, pipeline: Pipeline) -> None:
        self.partition, self.lease, self.pipeline = restored.partition, lease, pipeline
        self._context, self._layout, self._topics = context, context.layout, context.layout.topics
        self.sources = self._layout.sources(restored.partition)
        self.positions = dict(zip(self.sources, (restored.offset, restored.repartition_offset), strict=False))
        self.scored = Outbox(lost=restored.lost)
        self.forwarded = Outbox()
        """Where all input is passed on, this depends on no model and can commit without snapshots."""
        self.committed: PartitionRecord | None = None
        self._decoder = Decoder(pipeline.records)
        self._columns = tuple(each.column for each in pipeline.records.inputs())
        self._snapshot_size = 0
        self._watermarks = WatermarkTracker(context.settings, pipeline, restored.record)
        self._applied = dict(restored.record.commands) if restored.record else {}
        self._changed = set(restored.migrated)
        self._dropped = set(restored.dropped)
        self._raise(restored.resolved)
        for command in restored.resets:
            self._answer(command, Effect([{"dropped": len(restored.dropped), "offset": restored.offset}]))

    def read(self, messages: Messages, now: int) -> None:
        """Take messages of the input or of the repartition topic."""
        started = time.perf_counter()
        if messages.topic == self._topics.repartition:
            for offset, value in zip(messages.offsets, messages.values, strict=True):
                batch = unpack_rows(value or b"", self._columns, f"offset {offset} of {messages.topic}")
                self._emit(self.pipeline.process(batch, now), None, started)
                started = time.perf_counter()
        elif (staying := self._route(self._decoder.decode(messages), messages)) is not None:
            self._emit(self.pipeline.process(staying, now), messages, started)
        self.positions[messages.topic, self.partition] = messages.offsets[-1] + 1

    def _route(self, batch: Batch, messages: Messages) -> Batch | None:
        """Pass on the rows whose model is elsewhere. Return the others."""
        if self._layout.repartitions_all:
            self._forward(batch, None, self.forwarded)
            self._refuse(batch.rejections, messages, self.forwarded)
            self.forwarded.tally.rejections.update(rejection.status for rejection in batch.rejections)
            return None
        if self._layout.repartitions and "" in batch.keys:
            keyless = batch.key == batch.keys.index("")
            self._forward(batch, keyless, self.scored)
            return replace(batch.take(~keyless), rejections=batch.rejections)
        if self._context.settings.kafka.partitioned_by_key:
            self._refuse_strays(batch)
        return batch

    def _forward(self, batch: Batch, leaving: np.ndarray | None, outbox: Outbox) -> None:
        packed = pack_rows(batch, leaving, self.partition, self._layout.input.partitions)
        outbox.add([(self._topics.repartition, home, None, message) for home, message in packed], urgent=True)

    def _refuse_strays(self, batch: Batch) -> None:
        """Hold the config to its word, as far as this worker can see."""
        newcomers = set(batch.keys).difference(self.pipeline.keys)
        for other in self._context.tasks.values() if newcomers else ():
            for key in other.pipeline.keys & newcomers:
                rows = (batch.key == batch.keys.index(key)) & (batch.status == Status.SCORED)
                detail = (
                    f"key {key!r} is also in partition {other.partition}. Remove kafka.partitioned_by_key"
                )
                batch.reject(np.flatnonzero(rows), Status.WRONG_PARTITION, detail)

    def _emit(self, result: Result, messages: Messages | None, started: float) -> None:
        batch, outbox = result.batch, self.scored
        self._changed.update(self.pipeline.keys & batch.keys)
        outbox.tally.count(batch, result.scores.status)
        self._refuse(batch.rejections, messages, outbox)
        self._raise(result.scores.alerts)
        if (topic := self._topics.scores) and len(batch):
            keys = [*(key.encode() for key in batch.keys), b""]
            rows = zip(batch.key.tolist(), json_lines(score_table(result, "kafka")), strict=True)
            outbox.add([(topic, None, keys[code], line) for code, line in rows])
        self._context.rejection_log.note_outcomes(result)
        self._context.observer.observe(self.partition, result, time.perf_counter() - started)

    def _refuse(self, rejections: Sequence[Rejection], messages: Messages | None, outbox: Outbox) -> None:
        if rejections:
            letters = dead_letters(self.pipeline.name, self._topics.input, rejections, messages)
            outbox.add([(self._topics.dead_letters, None, None, letter) for letter in letters])
            self._context.rejection_log.note_rejections(rejections)

    def _raise(self, alerts: Sequence[Alert]) -> None:
        if not alerts:
            return
        now = time.time_ns()
        for alert in alerts:
            until = self.pipeline.controls(alert.key).muted_until
            alert = replace(alert, topic=self._topics.input, muted_until=until if until > now else None)
            self.scored.alerts.append(alert)
            self.scored.add(
                [(self._topics.alerts, None, alert.key.encode(), encode_alert(alert))], urgent=True
            )
            if alert.key in self.pipeline.keys:
                self._changed.add(alert.key)

    def check_clock(self, end_offsets: EndOffsets) -> None:
        """Do what depends on the clock: close idle rows, judge silence, and let keys expire."""
        pipeline, whole_topic = self.pipeline, self._watermarks.note(end_offsets)
        if self.partition == 0:
            self._raise(whole_topic)
            pipeline.show_topic_alerts(list(self._watermarks.topic.alerts.values()))
        if watermark := self._watermarks.watermark(self.positions):
            self._emit(pipeline.close_idle(watermark), None, time.perf_counter())
            # While the whole topic is silent, time stands still for its keys.
            active_until = min(watermark, self._watermarks.topic.active_at)
            self._raise(pipeline.judge_silence(active_until))
            expired = pipeline.expired(active_until)
            self._raise([alert for key in expired for alert in pipeline.forget(key, watermark, "expired")])
            self._note_changes(expired)
            self.scored.expired += len(expired)

    def has_applied(self, command: Command) -> bool:
        return command.id in self._applied

    def apply_command(self, command: Command, now: int) -> None:
        effect = apply_command(command, self.pipeline, self._belongs_here, now)
        self._raise(effect.alerts)
        self._note_changes(effect.changed)
        self._answer(command, effect)

    def _belongs_here(self, key: str) -> bool:
        partitions = self._layout.input.partitions
        return (partitions == 1 or self._layout.repartitions_all) and home_of(
            key, partitions
        ) == self.partition

    def _answer(self, command: Command, effect: Effect) -> None:
        self._applied[command.id] = command.expires_at
        replies = encode_replies(self.partition, effect.rows, 10 if command.verb == "show" else 500)
        self.scored.add(
            [(self._topics.commands, 0, reply_key(command), each) for each in replies], urgent=True
        )
        if effect.changed or command.is_reset:
            keys = ", ".join(map(repr, effect.changed[:5])) + " and more" * (len(effect.changed) > 5)
            subject = keys or f"partition {self.partition}"
            self.scored.notes.append(f"Applied `{command.verb}` to {subject}, sent by {command.by!r}.")

    def _note_changes(self, keys: Sequence[str]) -> None:
        gone = [key for key in keys if key not in self.pipeline.keys]
        self._changed.update(keys)
        self._changed.difference_update(gone)
        self._dropped.update(KEY_PREFIX + key.encode() for key in gone)
        self._context.observer.forget(self.partition, gone)

    @property
    def has_news(self) -> bool:
        if not self.committed or self._changed or self._dropped or self.scored.messages:
            return True
        # The topic's heartbeat moves with any partition's records, and must outlive a restart in an idle one.
        return self.committed != self._record()

    @property
    def state_bytes(self) -> int:
        """About what the next full commit writes to the state topic."""
        return len(self._changed) * self._snapshot_size

    def prepare(self, in_full: bool) -> tuple[list[Outbox], Iterator[Outgoing], dict[TopicPartition, int]]:
        """Hand over what a transaction holds. If that fails, the task must be thrown away."""
        outboxes, self.forwarded = [self.forwarded], Outbox()
        changed: set[str] = set()
        dropped: set[bytes] = set()
        if in_full or not self.committed:
            outboxes.append(self.scored)
            changed, dropped, self.committed = self._changed, self._dropped, self._record()
            self.scored, self._changed, self._dropped = Outbox(), set(), set()
        else:
            self.committed = msgspec.structs.replace(self.committed, offset=self.positions[self.sources[0]])
        offsets = dict(
            zip(self.sources, (self.committed.offset, self.committed.repartition_offset), strict=False)
        )
        return outboxes, self._state_messages(changed, dropped, self.committed), offsets

    def _state_messages(
        self, changed: set[str], dropped: set[bytes], record: PartitionRecord
    ) -> Iterator[Outgoing]:
        topic = self._topics.state
        yield from ((topic, self.partition, name, None) for name in dropped)
        for key in changed:
            data = seal(self.pipeline.snapshot(key))
            self._snapshot_size = len(data)
            yield topic, self.partition, KEY_PREFIX + key.encode(), data
        yield topic, self.partition, PARTITION_KEY, seal(record)

    def _record(self) -> PartitionRecord:
        now = time.time_ns()
        return PartitionRecord(
            shape=self.pipeline.shape,
            topic=self._topics.input,
            topic_id=self._layout.input.id,
            partitions=self._layout.input.partitions,
            routing=routing_of(self.pipeline.records, self._layout),
            offset=self.positions[self.sources[0]],
            repartition_offset=self.positions.get((self._topics.repartition, self.partition), 0),
            topic_heartbeat=self._watermarks.topic.dump(WHOLE_TOPIC),
            last_outage=self._watermarks.last_outage,
            commands={name: until for name, until in self._applied.items() if until + LONGEST_LIFE > now},
        )
