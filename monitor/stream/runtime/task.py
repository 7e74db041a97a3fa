"""One partition's work: its records in, and an outbox and snapshots out for the next commit."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from monitor.core.alert_json import encode_alert
from monitor.core.command import Command
from monitor.core.entries import Entry, decode_entry, encode_entry
from monitor.core.types import Alert, Batch, Messages, Result
from monitor.export.scores import json_lines, score_table
from monitor.pipeline.commands import Effect, apply_command
from monitor.pipeline.journal import Circumstances
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.silence import WHOLE_TOPIC
from monitor.state.schema import PartitionRecord, Phase
from monitor.state.snapshot import seal
from monitor.state.topic import KEY_PREFIX, PARTITION_KEY
from monitor.stream.client.port import Outgoing, TopicPartition
from monitor.stream.control.commands import LONGEST_LIFE, encode_replies, reply_key
from monitor.stream.runtime.context import WorkerContext
from monitor.stream.runtime.dead_letters import dead_letters
from monitor.stream.runtime.forwarder import Forwarder
from monitor.stream.runtime.outbox import Outbox
from monitor.stream.runtime.poller import EndOffsets
from monitor.stream.runtime.recovery import RestoredState
from monitor.stream.runtime.refusals import Refusals
from monitor.stream.runtime.repartition import home_of
from monitor.stream.runtime.schedule import SnapshotSchedule, Workload
from monitor.stream.runtime.source import Source
from monitor.stream.runtime.watermark import WatermarkTracker

_SENSORS_IN_A_STATUS = 32
"""Keeps a reply to another worker's page under about 70 KB."""


class Task:
    """It changes the pipeline only under the observer's lock."""

    def __init__(
        self,
        context: WorkerContext,
        restored: RestoredState,
        pipeline: Pipeline,
        workload: Workload,
        lease: int,
    ) -> None:
        self.partition, self.lease, self.pipeline = restored.partition, lease, pipeline
        self.record = record = restored.record
        """As the next commit will write it, but for what `_current_record` adds."""
        self.committed: PartitionRecord | None = None
        self.outbox = Outbox(lost=restored.lost)
        self.must_stop = record.route.partitions != context.layout.input.partitions
        """Whether its keys may belong elsewhere. It then reads no more of the input."""
        self.forwarder: Forwarder | None = None
        if record.route.is_merged and record.phase == "running" and self.partition == 0:
            self.forwarder = Forwarder(context, record.inputs, pipeline.records)
        self._context, self._topics, self._workload = context, context.layout.topics, workload
        self._settings, self._group_offsets = restored.settings.scoring, restored.group_offsets
        self._source = Source(pipeline.records, self._topics)
        self._watermarks = WatermarkTracker(context.settings, pipeline, record)
        self._refusals = Refusals(pipeline.name, self.partition, record.refusing_since, time.time_ns())
        longest_age = context.layout.longest_replay(record.route.is_merged) * (record.phase == "running")
        self.schedule = SnapshotSchedule(workload, pipeline.keys, longest_age, restored.snapshot_size)
        for key, offset in restored.behind.items():
            self.schedule.note_records([key], offset)
        self.schedule.dropped.update(restored.dropped)
        if record.allows_direct != context.settings.allows_direct:
            self.must_stop = True
        self._started_at = time.time_ns()
        self._resume_log(restored)
        for command in restored.resets:
            self._answer(command, Effect([{"dropped": len(restored.dropped)}]))

    # Reading

    @property
    def positions(self) -> dict[TopicPartition, int]:
        """The next offset in each topic partition that the task reads."""
        record, positions = self.record, {}
        if record.phase == "running" and not self.must_stop:
            inputs = self.forwarder.positions if self.forwarder else record.inputs
            positions = {(self._topics.input, partition): offset for partition, offset in inputs.items()}
        if record.reads_repartition:
            positions[self._topics.repartition, self.partition] = record.repartition_offset
        return positions

    def skip_to(self, tp: TopicPartition, position: int) -> None:
        """Take note that all before a position has been read."""
        if tp[0] == self._topics.repartition:
            self.record.repartition_offset = position
        else:
            (self.forwarder.positions if self.forwarder else self.record.inputs)[tp[1]] = position

    def decode(self, messages: Messages) -> list[tuple[int, Batch]]:
        """Needs no lock, since it may wait for a schema registry."""
        started = time.thread_time()
        batches = list(self._source.batches(messages))
        if not (self.forwarder and messages.topic == self._topics.input):
            self._workload.seconds += time.thread_time() - started
        return batches

    def take(self, messages: Messages, batches: list[tuple[int, Batch]], now: int, started: float) -> None:
        """Score or pass on what `decode` began to return at `started`."""
        is_input = messages.topic == self._topics.input
        for offset, batch in batches:
            if self.forwarder and is_input:
                self.forwarder.add(messages, batch)
                continue
            with self._context.observer.lock:
                keys, before = batch.keys, time.thread_time()
                result = self.pipeline.process(batch, now)
                self._workload.seconds += time.thread_time() - before
                self.schedule.note_records(keys, offset)
                self._emit(result, messages if is_input else None, started)
            started = time.perf_counter()
        self.skip_to((messages.topic, messages.partition), messages.offsets[-1] + 1)

    def _emit(self, result: Result, messages: Messages | None, started: float) -> None:
        batch, outbox = result.batch, self.outbox
        outbox.tally.count(batch, result.scores.status)
        outbox.tally.bad_readings += result.bad_readings
        if batch.rejections:
            letters = dead_letters(self.pipeline.name, self._topics.input, batch.rejections, messages)
            outbox.add([(self._topics.dead_letters, None, None, letter) for letter in letters])
            self._context.rejection_log.note_rejections(batch.rejections)
        self.schedule.note_events(result.admitted)
        # In one call, or the journal would log the batch's events and then its alerts again.
        self._raise([*self._refusals.note(result, time.time_ns()), *result.scores.alerts])
        if (topic := self._topics.scores) and len(batch):
            keys = [*(key.encode() for key in batch.keys), b""]
            rows = zip(
                batch.key[batch.index >= 0].tolist(), json_lines(score_table(result, "kafka")), strict=True
            )
            outbox.add([(topic, None, keys[code], line) for code, line in rows])
        self._context.rejection_log.note_outcomes(result)
        self._context.observer.observe(self.partition, result, time.perf_counter() - started)

    def _raise(self, alerts: Sequence[Alert]) -> None:
        """Send alerts, and log them with all other changes of incidents since the last call."""
        if not alerts and not self.pipeline.journal.has_news:
            return
        given = self._circumstances()
        for alert in map(given.stamp, alerts):
            self.outbox.alerts.append(alert)
            message = encode_alert(alert, log=self._topics.incidents)
            self.outbox.add([(self._topics.alerts, None, alert.key.encode(), message)], urgent=True)
        self._log(self.pipeline.journal.write(alerts, given))

    def _log(self, entries: Sequence[Entry]) -> None:
        topic = self._topics.incidents
        self.outbox.add([(topic, 0, it.alert.key.encode(), encode_entry(it)) for it in entries], urgent=True)
        # An update that a crash makes us forget is merely made again.
        self.schedule.note_events(entry.alert.key for entry in entries if entry.change != "updated")

    def _circumstances(self) -> Circumstances:
        now = time.time_ns()

        def stamp(alert: Alert) -> Alert:
            until = self.pipeline.controls(alert.key).quiet_until(now)
            return replace(alert, topic=self._topics.input, muted_until=until if until > now else None)

        return Circumstances(now, stamp, self._started_at, self.record.history_until)

    def _resume_log(self, restored: RestoredState) -> None:
        """Make the log agree with the restored incidents."""
        pipeline = self.pipeline
        if self.partition == 0:
            pipeline.show_topic_alerts(list(self._watermarks.topic.alerts.values()))
        orphans = [entry for entry in restored.orphans if entry.alert.key not in pipeline.keys]
        pipeline.journal.adopt([*map(decode_entry, self.record.open_incidents), *orphans])
        self._raise(restored.alerts)
        entries, gone = pipeline.journal.reconcile(pipeline.open_incidents(), self._circumstances())
        self._log(entries)
        self._raise(gone)

    def _review_log(self, is_caught_up: bool) -> None:
        journal, given = self.pipeline.journal, self._circumstances()
        self._log(journal.review(self.pipeline.mutes(), given, is_caught_up))
        self._log(journal.update(self.pipeline.as_it_stands, given))

    # The clock

    def check_clock(self, end_offsets: EndOffsets) -> None:
        """Do what depends on the clock: close idle rows, judge silence, and let keys expire."""
        pipeline, whole_topic = self.pipeline, self._watermarks.note(end_offsets)
        self._raise(self._refusals.judge(end_offsets.at))
        still_open = self._refusals.open_alerts()
        if self.partition == 0:
            self._raise(whole_topic)
            still_open += self._watermarks.topic.alerts.values()
        pipeline.show_topic_alerts(still_open)
        topic = self._topics.repartition if self.record.route.is_merged else self._topics.input
        if watermark := self._watermarks.watermark(
            (topic, self.partition), self.record.offset(self.partition)
        ):
            if 0 < self.record.history_until <= watermark:
                self.schedule.note_events(pipeline.end_history(self.record.history_until))
                self.record.history_until = 0
            closed = pipeline.close_idle(watermark)
            self.schedule.note_events(closed.batch.keys)
            self._emit(closed, None, time.perf_counter())
            alerts, changed = pipeline.keep_maintenance(watermark)
            self._raise(alerts)
            self.schedule.note_events(changed)
            # While the whole topic is silent, its keys are not.
            active_until = min(watermark, self._watermarks.topic.active_at)
            self._raise(pipeline.judge_silence(active_until))
            expired = pipeline.expired(active_until)
            self._raise([alert for key in expired for alert in pipeline.forget(key, watermark, "expired")])
            self._note_changes(expired)
            self.outbox.expired += len(expired)
        self._review_log(is_caught_up=bool(watermark))

    # Operators

    def has_applied(self, command: Command) -> bool:
        return command.id in self.record.commands

    def apply_command(self, command: Command, now: int) -> None:
        effect = Effect()
        if command.verb == "reset route":
            self.record.is_spread, self.must_stop = False, True
            effect.rows.append({"dropped": 0})
        elif command.verb == "status":
            held = (key for key in command.keys or () if key in self.pipeline.keys)
            statuses = (self._context.observer.key_status(key, _SENSORS_IN_A_STATUS) for key in held)
            effect.rows += filter(None, statuses)
        elif command.verb != "checkpoint":
            effect = apply_command(command, self.pipeline, self._belongs_here, now)
        self._raise(effect.alerts)
        self._review_log(is_caught_up=False)
        self._note_changes(effect.changed)
        self._answer(command, effect)

    def _belongs_here(self, key: str) -> bool:
        route = self.record.route
        return (route.partitions == 1 or route.is_merged) and home_of(key, route.partitions) == self.partition

    def _answer(self, command: Command, effect: Effect) -> None:
        # An open page asks all day, and to answer it twice does no harm, so its ids are kept only briefly.
        self.record.commands[command.id] = command.expires_at - LONGEST_LIFE * (command.verb == "status")
        replies = encode_replies(self.partition, effect.rows, 10 if command.verb == "show" else 500)
        self.outbox.add(
            [(self._topics.commands, 0, reply_key(command), each) for each in replies], urgent=True
        )
        if effect.changed or command.is_reset:
            keys = ", ".join(map(repr, effect.changed[:5])) + " and more" * (len(effect.changed) > 5)
            subject = keys or f"partition {self.partition}"
            self.outbox.notes.append(f"Applied `{command.verb}` to {subject}, sent by {command.by!r}.")

    def _note_changes(self, keys: Sequence[str]) -> None:
        gone = [key for key in keys if key not in self.pipeline.keys]
        self.schedule.note_events(keys)
        for key in gone:
            self.schedule.note_forgotten(key, KEY_PREFIX + key.encode())
        self._context.observer.forget(self.partition, gone)

    # Commits

    def enter(self, phase: Phase) -> None:
        """Call only when every key has been written."""
        assert self.schedule.replay_from is None
        if self.forwarder:
            # What waits there was never passed on, and is read again.
            self.record.inputs, self.forwarder = self.forwarder.offsets, None
        self.record.phase, self.record.allows_direct = phase, self._context.settings.allows_direct
        self.schedule.longest_age = 0

    @property
    def has_news(self) -> bool:
        if not self.committed or self.schedule.has_news or self.outbox.messages:
            return True
        # The topic's heartbeat moves with any partition's records, and must outlive a restart in an idle one.
        return self.committed != self._current_record(self.committed.committed_at)

    def prepare(self) -> tuple[Outbox, Iterator[Outgoing], dict[TopicPartition, int]]:
        """Hand over what a transaction holds. If that fails, the task must be thrown away."""
        outbox, self.outbox = self.outbox, Outbox()
        keys, dropped = self.schedule.take()
        record = self.committed = self._current_record(time.time_ns())
        inputs = record.inputs if self._group_offsets is None else self._group_offsets
        offsets = {(self._topics.input, partition): offset for partition, offset in inputs.items()}
        if record.route.is_merged:
            offsets[self._topics.repartition, self.partition] = record.repartition_offset
        return outbox, self._state_messages(keys, dropped, record), offsets

    def _state_messages(
        self, keys: set[str], dropped: set[bytes], record: PartitionRecord
    ) -> Iterator[Outgoing]:
        topic, size = self._topics.state, 0
        yield from ((topic, self.partition, name, None) for name in dropped)
        for key in keys:
            snapshot = self.pipeline.snapshot(key)
            snapshot.epoch, snapshot.offset = record.epoch, record.offset(self.partition)
            size += len(data := seal(snapshot))
            yield topic, self.partition, KEY_PREFIX + key.encode(), data
        if keys:
            # It falls slowly, so that a few young keys do not make a large transaction look small.
            self.schedule.snapshot_size = max(size // len(keys), self.schedule.snapshot_size * 99 // 100)
        yield topic, self.partition, PARTITION_KEY, seal(record)

    def _current_record(self, committed_at: int) -> PartitionRecord:
        record, replay_from, now = self.record, self.schedule.replay_from, time.time_ns()
        record.commands = {
            name: until for name, until in record.commands.items() if until + LONGEST_LIFE > now
        }
        return msgspec.structs.replace(
            record,
            shape=self.pipeline.shape,
            inputs=self.forwarder.offsets if self.forwarder else dict(record.inputs),
            replay_from=replay_from,
            settings=b"" if replay_from is None else self._settings,
            committed_at=committed_at,
            refusing_since=self._refusals.since,
            topic_heartbeat=self._watermarks.topic.dump(WHOLE_TOPIC),
            last_outage=self._watermarks.last_outage,
            open_incidents=self.pipeline.journal.dump_others(),
            commands=dict(record.commands),
        )
