"""A worker's connections and memory between two failures. After any trouble, all of it is thrown away.

Nothing here is retried or repaired: what was not committed is done again by the next shift, from the state
topic. A new producer is part of that, since kafka-python would send an aborted transaction's offsets with
the next one.
"""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

from monitor.errors import UnavailableError
from monitor.pipeline import Pipeline
from monitor.settings import Settings
from monitor.state.archive import models_in, require_shape
from monitor.state.keys import largest_snapshot, shape_of
from monitor.state.snapshot import Archive
from monitor.stream.commands import LONGEST_LIFE, Command, commands_in
from monitor.stream.commit import Committer
from monitor.stream.complaints import Complaints
from monitor.stream.features import FeatureChoice
from monitor.stream.group import Group
from monitor.stream.heap import release_freed_memory
from monitor.stream.port import CALL_SECONDS, POLL_RECORDS, Client, Place
from monitor.stream.restore import Bounds, Restore, gather
from monitor.stream.resume import Inheritance, OffsetMoved, Succession
from monitor.stream.survey import Sounding, Surveyor
from monitor.stream.task import Surroundings, Task
from monitor.stream.topics import Layout, require_room
from monitor.stream.watchdog import discard, within
from monitor.types import Messages
from monitor.views import Observer

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Post:
    """What outlives a shift."""

    settings: Settings
    layout: Layout
    client: Client
    group: Group
    surveyor: Surveyor
    observer: Observer
    complaints: Complaints
    features: FeatureChoice
    baseline: Archive | None
    transactional_id: str


class Shift:
    def __init__(self, post: Post) -> None:
        self.tasks: dict[int, Task] = {}
        self.restores: dict[int, Restore] = {}
        self.held_up: dict[Place, tuple[float, str]] = {}
        """Input that waits for an outside service: when to try again, and why."""
        self._post, self._observer = post, post.observer
        self._around = Surroundings(post.settings, post.layout, post.observer, post.complaints, self.tasks)
        self._succession = Succession(post.settings, post.layout)
        self._baseline = models_in(post.baseline) if post.baseline else {}
        self._heirs: dict[int, tuple[int, Inheritance]] = {}
        """Restored partitions, with their leases, that wait for their features."""
        self._commands: dict[str, Command] = {}
        self._suspicions: set[str] = set()
        self._sounding: Sounding | None = None
        start = self._start_of_commands()
        # Before any restore, because this aborts what the last shift left open.
        self._committer = Committer(post.client, post.transactional_id, post.group, post.observer)
        try:
            self._reader = within(2 * CALL_SECONDS, post.client.reader)
        except Exception:
            self._committer.close()
            raise
        self._reader.follow(start)

    def turn(self, sounding: Sounding | None) -> bool:
        """Poll once and do what is due. Return whether anything was committed."""
        self._follow_leases(self._post.group.leases)
        tasks, is_stable = list(self.tasks.values()), self._post.group.is_stable
        polled = []
        if any(task.scored.is_full or task.forwarded.is_full for task in tasks) and not is_stable:
            time.sleep(_POLL_SECONDS)
        else:
            polled = self._reader.poll(_POLL_SECONDS / 5 if self.restores else _POLL_SECONDS)
        now = time.time_ns()
        for messages in polled:
            self._deliver(messages, now)
        self._go_on_where_held_up()
        if sounding and sounding is not self._sounding:
            self._sounding = sounding
            self._keep_watch(sounding)
        self._obey(now)
        self._go_on_restoring(now)
        self._follow_leases(self._post.group.leases)
        is_behind = sum(map(len, polled)) >= POLL_RECORDS
        return self._post.group.is_stable and self._committer.commit_due(list(self.tasks.values()), is_behind)

    def finish(self) -> None:
        self._follow_leases(self._post.group.leases)
        self._committer.commit_all(list(self.tasks.values()))

    def close(self) -> None:
        with self._observer.lock:
            for partition in self.tasks:
                self._observer.detach(partition)
            self._observer.vitals.lag = {}
        self.tasks.clear()
        self._committer.close()
        discard(self._reader)

    def _start_of_commands(self) -> dict[Place, int]:
        place = self._post.layout.topics.commands, 0
        since = (time.time_ns() - 2 * LONGEST_LIFE) // 1_000_000
        answer = self._post.surveyor.ask(
            lambda admin: [admin.offsets([place], at)[place] for at in ("end", since)]
        )
        end, recent = within(4 * CALL_SECONDS, answer.result)
        return {place: end if recent < 0 else recent}

    def _follow_leases(self, leases: Mapping[int, int]) -> None:
        held = {partition: it.lease for partition, it in (self.tasks | self.restores).items()}
        held |= {partition: lease for partition, (lease, _) in self._heirs.items()}
        for partition, _ in held.items() - leases.items():
            log.info("Gave up partition %d.", partition)
            self._drop(partition)
        for partition, lease in sorted(leases.items() - held.items()):
            if partition < self._post.layout.input.partitions:
                post = self._post
                self.restores[partition] = Restore(
                    partition, lease, post.settings.name, post.layout, post.surveyor
                )

    def _drop(self, partition: int) -> None:
        self._heirs.pop(partition, None)
        if restore := self.restores.pop(partition, None):
            restore.abandon(self._reader)
        if task := self.tasks.pop(partition, None):
            self._reader.drop(task.sources)
            self.held_up.pop(task.sources[0], None)
            with self._observer.lock:
                self._observer.detach(partition)
                for place in task.sources:
                    self._observer.vitals.lag.pop(place, None)

    def _deliver(self, messages: Messages, now: int) -> None:
        topics, place = self._post.layout.topics, (messages.topic, messages.partition)
        if messages.topic == topics.commands:
            self._commands |= {command.id: command for command in commands_in(messages)}
        elif messages.topic == topics.state:
            gather(self.restores[messages.partition].stored, messages)
        else:
            try:
                with self._observer.lock:
                    self.tasks[messages.partition].read(messages, now)
                self.held_up.pop(place, None)
            except UnavailableError as error:
                self._reader.drop([place])
                self.held_up[place] = time.monotonic() + _RETRY_SECONDS, str(error)

    def _go_on_where_held_up(self) -> None:
        for place, (retry_at, reason) in self.held_up.items():
            if time.monotonic() >= retry_at:
                self._reader.follow({place: self.tasks[place[1]].positions[place]})
                self.held_up[place] = float("inf"), reason

    def _keep_watch(self, sounding: Sounding) -> None:
        for task in self.tasks.values():
            for place in task.positions.keys() - self.held_up.keys():
                # Past transaction markers, or a quiet partition would never look caught up.
                task.positions[place] = self._reader.position(place)
            with self._observer.lock:
                task.keep_watch(sounding)
                lags = {place: max(0, sounding.ends[place] - at) for place, at in task.positions.items()}
                self._observer.vitals.lag |= lags

    def _obey(self, now: int) -> None:
        self._commands = {name: it for name, it in self._commands.items() if it.expires_at > now}
        for command in self._commands.values():
            for task in [task for task in self.tasks.values() if not task.has_obeyed(command)]:
                if command.is_reset:
                    # A reset is applied in one place: where a partition is restored.
                    self._drop(task.partition)
                    self._post.features.forget()
                else:
                    with self._observer.lock:
                        task.obey(command, now)

    def _go_on_restoring(self, now: int) -> None:
        for partition, restore in list(self.restores.items()):
            if bounds := restore.step(self._reader):
                del self.restores[partition]
                self._settle(partition, restore, bounds, now)
        for partition, (lease, heir) in sorted(self._heirs.items(), key=lambda item: not item[1][1].shape):
            if self._start(heir, lease):
                del self._heirs[partition]

    def _settle(self, partition: int, restore: Restore, bounds: Bounds, now: int) -> None:
        try:
            heir = self._succession.settle(partition, restore.stored, bounds, self._commands.values(), now)
        except OffsetMoved as moved:
            # A worker that lost the partition unawares sees the new owner's commits. Those do not repeat.
            if str(moved) in self._suspicions:
                raise
            self._suspicions.add(str(moved))
        else:
            self._heirs[partition] = restore.lease, heir

    def _start(self, heir: Inheritance, lease: int) -> bool:
        post, settings = self._post, self._post.settings
        if not (records := post.features.records_for(heir.shape, is_under_way=heir.record is not None)):
            return False
        pipeline = Pipeline(settings.name, records, settings.detector, settings.keys)
        require_room(post.layout, largest_snapshot(pipeline))
        if post.baseline and settings.state.baseline:
            require_shape(post.baseline, shape_of(records, settings.detector.method), settings.state.baseline)
            pipeline.baseline = self._baseline
        self._succession.fill(heir, pipeline)
        release_freed_memory()
        with self._observer.lock:
            task = self.tasks[heir.partition] = Task(self._around, heir, lease, pipeline)
            self._observer.attach(heir.partition, pipeline)
        self._reader.follow(task.positions)
        keys = len(pipeline.roster.slots)
        log.info("Took partition %d at offset %d, with %d stored keys.", heir.partition, heir.offset, keys)
        return True
