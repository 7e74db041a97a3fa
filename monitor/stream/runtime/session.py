"""A worker's connections and memory between two failures. After any trouble, all of it is thrown away.

Nothing here is retried or repaired: what was not committed is done again by the next session, from the state
topic. A new producer is part of that, since kafka-python would send an aborted transaction's offsets with
the next one.
"""

import logging
import time
from collections.abc import Mapping

from monitor.core.command import Command
from monitor.core.errors import UnavailableError
from monitor.core.types import Messages
from monitor.pipeline.pipeline import Pipeline
from monitor.stream.client.port import CALL_SECONDS, POLL_RECORDS, TopicPartition
from monitor.stream.client.watchdog import discard, within
from monitor.stream.control.commands import LONGEST_LIFE, commands_in
from monitor.stream.runtime.commit import Committer
from monitor.stream.runtime.context import WorkerContext
from monitor.stream.runtime.forwarder import Forwarder
from monitor.stream.runtime.poller import EndOffsets
from monitor.stream.runtime.recovery import RestoredState
from monitor.stream.runtime.replay import Replay
from monitor.stream.runtime.routing import Router, Sealed
from monitor.stream.runtime.takeover import Takeovers
from monitor.stream.runtime.task import Task

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2.0


class Session:
    def __init__(self, context: WorkerContext) -> None:
        self.tasks: dict[int, Task] = {}
        self.held_up: dict[TopicPartition, tuple[float, str]] = {}
        """Input that waits for an outside service: when to try again, and why."""
        self._context, self._observer, self._topics = context, context.observer, context.layout.topics
        self._commands: dict[str, Command] = {}
        self._end_offsets: EndOffsets | None = None
        self._readers: dict[TopicPartition, Task | Replay] = {}
        self._too_narrow: set[int] = set()
        """Partitions that are to be restored again, with more features."""
        start = self._start_of_commands()
        # Before any restore, because this aborts what the last session left open.
        self._committer = Committer(context.client, context.transactional_id, context.group, context.observer)
        try:
            self._reader = within(2 * CALL_SECONDS, context.client.reader)
        except Exception:
            self._committer.close()
            raise
        self.router = Router(context, self.tasks, self._committer)
        self.takeovers = Takeovers(context, self._reader, self.router)
        self._reader.follow(start)

    def turn(self, end_offsets: EndOffsets | None) -> bool:
        """Poll once and do what is due. Return whether anything was committed."""
        group = self._context.group
        self._follow_leases(group.leases)
        self._follow_positions()
        polled = []
        if any(task.outbox.is_full for task in self.tasks.values()) and not group.is_stable:
            time.sleep(_POLL_SECONDS)
        else:
            is_waiting = (
                self.takeovers or self.router.is_changing or (self._forwarder and self._forwarder.is_waiting)
            )
            polled = self._reader.poll(_POLL_SECONDS / 5 if is_waiting else _POLL_SECONDS)
        now = time.time_ns()
        for messages in polled:
            self._deliver(messages, now)
        is_news = end_offsets is not self._end_offsets
        self._skip_markers(is_news)
        if end_offsets and is_news:
            self._end_offsets = end_offsets
            self._check_clock(end_offsets)
        if self._forwarder:
            if any(messages.topic == self._topics.input for messages in polled):
                # A partition that is not being read yet may hold earlier records of the same keys.
                self.router.require_no_growth()
            self._forwarder.forward(self.tasks[0].outbox)
        for restored, pipeline, lease in self.takeovers.step(self._commands.values(), now):
            self._start(restored, pipeline, lease)
        self._follow_leases(group.leases)
        if not group.is_stable:
            return False
        if narrow := [task for partition, task in self.tasks.items() if partition in self._too_narrow]:
            self._committer.commit_all(narrow)
            for task in narrow:
                self._drop(task.partition)
        self._apply_commands(now)
        self._reroute()
        return self._committer.commit_due(list(self.tasks.values()), sum(map(len, polled)) >= POLL_RECORDS)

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
        self.router.close()
        discard(self._reader)

    @property
    def _forwarder(self) -> Forwarder | None:
        return self.tasks[0].forwarder if 0 in self.tasks else None

    def _start_of_commands(self) -> dict[TopicPartition, int]:
        tp = self._topics.commands, 0
        since = (time.time_ns() - 2 * LONGEST_LIFE) // 1_000_000
        answer = self._context.poller.ask(
            lambda admin: [admin.offsets([tp], at)[tp] for at in ("end", since)]
        )
        end, recent = within(4 * CALL_SECONDS, answer.result)
        return {tp: end if recent < 0 else recent}

    def _follow_leases(self, leases: Mapping[int, int]) -> None:
        held = {partition: it.lease for partition, it in (self.tasks | self.router.sealed).items()}
        held |= self.takeovers.leases
        for partition, _ in held.items() - leases.items():
            log.info("Gave up partition %d.", partition)
            self._drop(partition)
        for partition, lease in sorted(leases.items() - held.items()):
            if partition < self._context.layout.input.partitions:
                self.takeovers.begin(partition, lease)

    def _drop(self, partition: int) -> None:
        """Forget all about a partition. If the lease still holds, it is restored again."""
        self.takeovers.abandon(partition)
        self._too_narrow.discard(partition)
        self.router.sealed.pop(partition, None)
        if self.tasks.pop(partition, None):
            with self._observer.lock:
                self._observer.detach(partition)

    def _follow_positions(self) -> None:
        """Make the reader read what the tasks and replays want now, and nothing else."""
        replays = [replay for replay in self.takeovers.replays.values() if not replay.is_done]
        readers: dict[TopicPartition, Task | Replay] = {replay.tp: replay for replay in replays}
        positions = {replay.tp: replay.position for replay in replays}
        for task in self.tasks.values():
            positions |= (own := task.positions)
            readers |= dict.fromkeys(own, task)
            for partition in task.forwarder.paused if task.forwarder else ():
                readers.pop((self._topics.input, partition), None)
        self.held_up = {tp: it for tp, it in self.held_up.items() if tp in readers}
        for tp, (retry_at, _) in self.held_up.items():
            if time.monotonic() < retry_at:
                del readers[tp]
        if gone := [tp for tp, reader in self._readers.items() if readers.get(tp) is not reader]:
            self._reader.drop(gone)
        if new := [tp for tp, reader in readers.items() if self._readers.get(tp) is not reader]:
            self._reader.follow({tp: positions[tp] for tp in new})
        self._readers = readers

    def _deliver(self, messages: Messages, now: int) -> None:
        tp = messages.topic, messages.partition
        if messages.topic == self._topics.commands:
            self._commands |= {command.id: command for command in commands_in(messages)}
            self.router.read(messages)
        elif messages.topic == self._topics.state:
            self.takeovers.gather(messages)
        else:
            try:
                reader = self._readers[tp]
                if isinstance(reader, Replay):
                    return reader.read(messages)
                started = time.perf_counter()
                batches = reader.decode(messages)
                records, is_input = reader.pipeline.records, messages.topic == self._topics.input
                if self._context.new_fields.are_missed_by(records, messages, batches[0][1], is_input):
                    self._too_narrow.add(reader.partition)
            except UnavailableError as error:
                self.held_up[tp] = time.monotonic() + _RETRY_SECONDS, str(error)
                return self._stop_reading(tp)
            else:
                self.held_up.pop(tp, None)
            if reader.partition in self._too_narrow:
                return self._stop_reading(tp)
            is_direct = is_input and not reader.forwarder
            if is_direct and (reader.must_stop or not self.router.admits(reader, batches[0][1])):
                return self._stop_reading(tp)
            count = len(reader.pipeline.keys)
            reader.take(messages, batches, now, started)
            if is_direct:
                self.router.claim(reader, reader.pipeline.newest_keys(len(reader.pipeline.keys) - count))
        return None

    def _stop_reading(self, tp: TopicPartition) -> None:
        """Call when messages were not taken, so that the reader's position is not believed."""
        del self._readers[tp]
        self._reader.drop([tp])

    def _skip_markers(self, everywhere: bool) -> None:
        """Move positions past transaction markers, or a quiet partition would never look caught up."""
        merging = self.tasks[0] if self._forwarder and self._forwarder.wants_positions() else None
        for tp, reader in self._readers.items():
            if isinstance(reader, Replay):
                reader.skip_to(self._reader.position(tp))
            elif everywhere or reader is merging or reader.record.phase != "running":
                reader.skip_to(tp, self._reader.position(tp))

    def _check_clock(self, end_offsets: EndOffsets) -> None:
        lag: dict[TopicPartition, int] = {}
        for task in self.tasks.values():
            if task.record.phase == "running" and task.record.route.is_merged == end_offsets.is_merged:
                lag |= {tp: max(0, end_offsets.ends[tp] - at) for tp, at in task.positions.items()}
                with self._observer.lock:
                    task.check_clock(end_offsets)
        vitals, budget = self._observer.vitals, self._context.budget
        vitals.lag, vitals.key_memory, vitals.key_memory_limit = lag, budget.used, budget.limit

    def _apply_commands(self, now: int) -> None:
        self._commands = {name: it for name, it in self._commands.items() if it.expires_at > now}
        for command in self._commands.values():
            for task in [task for task in self.tasks.values() if not task.has_applied(command)]:
                if command.is_for_restore:
                    self._drop(task.partition)
                    self._context.features.forget()
                    continue
                if command.verb == "checkpoint":
                    self._committer.commit_all([task])
                with self._observer.lock:
                    task.apply_command(command, now)

    def _reroute(self) -> None:
        sealed, again = self.router.step(self._commands.values())
        for task in sealed:
            self._drop(task.partition)
            self.router.sealed[task.partition] = Sealed(
                task.lease, task.record.route, self.router.peers.resharded_at
            )
        for partition in again:
            self._drop(partition)

    def _start(self, restored: RestoredState, pipeline: Pipeline, lease: int) -> None:
        task = Task(self._context, restored, pipeline, self.takeovers.workload, lease)
        if restored.group_offsets is not None:
            self._committer.commit_all([task])
            return
        with self._observer.lock:
            self.tasks[task.partition] = task
            self._observer.attach(task.partition, pipeline)
        self._context.poller.is_merged = task.record.route.is_merged
        self.router.welcome(task)
        offset, keys = task.record.offset(task.partition), len(pipeline.keys)
        log.info("Took partition %d at offset %d, with %d stored keys.", task.partition, offset, keys)
