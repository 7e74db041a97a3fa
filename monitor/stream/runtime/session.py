"""A worker's connections and memory between two failures. After any trouble, all of it is thrown away.

Nothing here is retried or repaired: what was not committed is done again by the next session, from the state
topic. A new producer is part of that, since kafka-python would send an aborted transaction's offsets with
the next one.
"""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

from monitor.config.settings import Settings
from monitor.core.command import Command
from monitor.core.errors import UnavailableError
from monitor.core.types import Messages
from monitor.core.views import Observer
from monitor.pipeline.pipeline import Pipeline
from monitor.state.archive import models_in, require_shape
from monitor.state.schema import Archive
from monitor.state.topic import gather
from monitor.stream.client.group import Group
from monitor.stream.client.port import CALL_SECONDS, POLL_RECORDS, Client, TopicPartition
from monitor.stream.client.watchdog import discard, within
from monitor.stream.control.commands import LONGEST_LIFE, commands_in
from monitor.stream.runtime.commit import Committer
from monitor.stream.runtime.features import FeatureChoice
from monitor.stream.runtime.heap import release_freed_memory
from monitor.stream.runtime.poller import AdminPoller, EndOffsets
from monitor.stream.runtime.recovery import OffsetMoved, Recovery, RestoredState
from monitor.stream.runtime.rejection_log import RejectionLog
from monitor.stream.runtime.restore import Bounds, Restore
from monitor.stream.runtime.task import Task, TaskContext
from monitor.stream.runtime.topics import TopicLayout, require_room

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class WorkerContext:
    """What outlives a session."""

    settings: Settings
    layout: TopicLayout
    client: Client
    group: Group
    poller: AdminPoller
    observer: Observer
    rejection_log: RejectionLog
    features: FeatureChoice
    baseline: Archive | None
    transactional_id: str


class Session:
    def __init__(self, context: WorkerContext) -> None:
        self.tasks: dict[int, Task] = {}
        self.restores: dict[int, Restore] = {}
        self.held_up: dict[TopicPartition, tuple[float, str]] = {}
        """Input that waits for an outside service: when to try again, and why."""
        self._context, self._observer = context, context.observer
        self._task_context = TaskContext(
            context.settings, context.layout, context.observer, context.rejection_log, self.tasks
        )
        self._recovery = Recovery(context.settings, context.layout)
        self._baseline = models_in(context.baseline) if context.baseline else {}
        self._restored: dict[int, tuple[int, RestoredState]] = {}
        """Restored partitions, with their leases, that wait for their features."""
        self._commands: dict[str, Command] = {}
        self._suspicions: set[str] = set()
        self._end_offsets: EndOffsets | None = None
        start = self._start_of_commands()
        # Before any restore, because this aborts what the last session left open.
        self._committer = Committer(context.client, context.transactional_id, context.group, context.observer)
        try:
            self._reader = within(2 * CALL_SECONDS, context.client.reader)
        except Exception:
            self._committer.close()
            raise
        self._reader.follow(start)

    def turn(self, end_offsets: EndOffsets | None) -> bool:
        """Poll once and do what is due. Return whether anything was committed."""
        self._follow_leases(self._context.group.leases)
        tasks, is_stable = list(self.tasks.values()), self._context.group.is_stable
        polled = []
        if any(task.scored.is_full or task.forwarded.is_full for task in tasks) and not is_stable:
            time.sleep(_POLL_SECONDS)
        else:
            polled = self._reader.poll(_POLL_SECONDS / 5 if self.restores else _POLL_SECONDS)
        now = time.time_ns()
        for messages in polled:
            self._deliver(messages, now)
        self._go_on_where_held_up()
        if end_offsets and end_offsets is not self._end_offsets:
            self._end_offsets = end_offsets
            self._check_clock(end_offsets)
        self._apply_commands(now)
        self._go_on_restoring(now)
        self._follow_leases(self._context.group.leases)
        is_behind = sum(map(len, polled)) >= POLL_RECORDS
        return self._context.group.is_stable and self._committer.commit_due(
            list(self.tasks.values()), is_behind
        )

    def finish(self) -> None:
        self._follow_leases(self._context.group.leases)
        self._committer.commit_all(list(self.tasks.values()))

    def close(self) -> None:
        with self._observer.lock:
            for partition in self.tasks:
                self._observer.detach(partition)
            self._observer.vitals.lag = {}
        self.tasks.clear()
        self._committer.close()
        discard(self._reader)

    def _start_of_commands(self) -> dict[TopicPartition, int]:
        tp = self._context.layout.topics.commands, 0
        since = (time.time_ns() - 2 * LONGEST_LIFE) // 1_000_000
        answer = self._context.poller.ask(
            lambda admin: [admin.offsets([tp], at)[tp] for at in ("end", since)]
        )
        end, recent = within(4 * CALL_SECONDS, answer.result)
        return {tp: end if recent < 0 else recent}

    def _follow_leases(self, leases: Mapping[int, int]) -> None:
        held = {partition: it.lease for partition, it in (self.tasks | self.restores).items()}
        held |= {partition: lease for partition, (lease, _) in self._restored.items()}
        for partition, _ in held.items() - leases.items():
            log.info("Gave up partition %d.", partition)
            self._drop(partition)
        for partition, lease in sorted(leases.items() - held.items()):
            if partition < self._context.layout.input.partitions:
                context = self._context
                self.restores[partition] = Restore(
                    partition, lease, context.settings.name, context.layout, context.poller
                )

    def _drop(self, partition: int) -> None:
        self._restored.pop(partition, None)
        if restore := self.restores.pop(partition, None):
            restore.abandon(self._reader)
        if task := self.tasks.pop(partition, None):
            self._reader.drop(task.sources)
            self.held_up.pop(task.sources[0], None)
            with self._observer.lock:
                self._observer.detach(partition)
                for tp in task.sources:
                    self._observer.vitals.lag.pop(tp, None)

    def _deliver(self, messages: Messages, now: int) -> None:
        topics, tp = self._context.layout.topics, (messages.topic, messages.partition)
        if messages.topic == topics.commands:
            self._commands |= {command.id: command for command in commands_in(messages)}
        elif messages.topic == topics.state:
            gather(self.restores[messages.partition].stored, messages)
        else:
            try:
                with self._observer.lock:
                    self.tasks[messages.partition].read(messages, now)
                self.held_up.pop(tp, None)
            except UnavailableError as error:
                self._reader.drop([tp])
                self.held_up[tp] = time.monotonic() + _RETRY_SECONDS, str(error)

    def _go_on_where_held_up(self) -> None:
        for tp, (retry_at, reason) in self.held_up.items():
            if time.monotonic() >= retry_at:
                self._reader.follow({tp: self.tasks[tp[1]].positions[tp]})
                self.held_up[tp] = float("inf"), reason

    def _check_clock(self, end_offsets: EndOffsets) -> None:
        for task in self.tasks.values():
            for tp in task.positions.keys() - self.held_up.keys():
                # Past transaction markers, or a quiet partition would never look caught up.
                task.positions[tp] = self._reader.position(tp)
            with self._observer.lock:
                task.check_clock(end_offsets)
                lags = {tp: max(0, end_offsets.ends[tp] - at) for tp, at in task.positions.items()}
                self._observer.vitals.lag |= lags

    def _apply_commands(self, now: int) -> None:
        self._commands = {name: it for name, it in self._commands.items() if it.expires_at > now}
        for command in self._commands.values():
            for task in [task for task in self.tasks.values() if not task.has_applied(command)]:
                if command.is_reset:
                    # A reset is applied in one place: where a partition is restored.
                    self._drop(task.partition)
                    self._context.features.forget()
                else:
                    with self._observer.lock:
                        task.apply_command(command, now)

    def _go_on_restoring(self, now: int) -> None:
        for partition, restore in list(self.restores.items()):
            if bounds := restore.step(self._reader):
                del self.restores[partition]
                self._settle(partition, restore, bounds, now)
        for partition, (lease, restored) in sorted(
            self._restored.items(), key=lambda item: not item[1][1].shape
        ):
            if self._start(restored, lease):
                del self._restored[partition]

    def _settle(self, partition: int, restore: Restore, bounds: Bounds, now: int) -> None:
        try:
            restored = self._recovery.settle(partition, restore.stored, bounds, self._commands.values(), now)
        except OffsetMoved as moved:
            # A worker that lost the partition unawares sees the new owner's commits. Those do not repeat.
            if str(moved) in self._suspicions:
                raise
            self._suspicions.add(str(moved))
        else:
            self._restored[partition] = restore.lease, restored

    def _start(self, restored: RestoredState, lease: int) -> bool:
        context, settings = self._context, self._context.settings
        if not (
            records := context.features.records_for(restored.shape, is_under_way=restored.record is not None)
        ):
            return False
        pipeline = Pipeline(settings.name, records, settings.detector, settings.keys, self._baseline)
        require_room(context.layout, pipeline.largest_snapshot)
        if context.baseline and settings.state.baseline:
            require_shape(context.baseline, pipeline.shape, settings.state.baseline)
        self._recovery.fill(restored, pipeline)
        release_freed_memory()
        with self._observer.lock:
            task = self.tasks[restored.partition] = Task(self._task_context, restored, lease, pipeline)
            self._observer.attach(restored.partition, pipeline)
        self._reader.follow(task.positions)
        keys = len(pipeline.keys)
        log.info(
            "Took partition %d at offset %d, with %d stored keys.", restored.partition, restored.offset, keys
        )
        return True
