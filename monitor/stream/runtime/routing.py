"""Keep each key in one partition: notice when the route no longer does, and see it changed.

On the direct route a key is scored where it arrives, which is right only while it arrives nowhere else. So a
new key is checked against the other partitions first. `peers.py` has the steps of a change.
"""

import logging
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from monitor.core.command import Command
from monitor.core.types import Batch, Messages
from monitor.state.schema import Route
from monitor.stream.client.port import CALL_SECONDS, Admin
from monitor.stream.client.watchdog import discard, in_background, within
from monitor.stream.runtime.commit import Committer
from monitor.stream.runtime.context import WorkerContext
from monitor.stream.runtime.peers import Peers, Status, claims_of
from monitor.stream.runtime.reshard import Reshard
from monitor.stream.runtime.task import Task

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_PATIENCE_SECONDS = 30.0


class InputGrew(Exception):
    """The worker has to prepare its topics and join its group again."""


@dataclass(frozen=True, slots=True)
class Sealed:
    """A partition that waits for a new route. One with no record has no route yet."""

    lease: int
    route: Route | None
    resharded_at: int
    """What `Peers` knew before the partition's state was read."""


class Router:
    def __init__(self, context: WorkerContext, tasks: Mapping[int, Task], committer: Committer) -> None:
        self.peers = Peers(context.client, context.layout.topics.commands, context.layout.input.partitions)
        self.sealed: dict[int, Sealed] = {}
        self.reshard: tuple[Reshard, Future[bool]] | None = None
        self._context, self._tasks, self._committer = context, tasks, committer
        self._topics, self._count = context.layout.topics, context.layout.input.partitions
        self._drain_to: dict[tuple[int, int], int] = {}
        """By partition and lease: where the repartition topic ended once nothing more could come."""
        self._admin: Admin | None = None
        self._tried: Sealed | None = None
        self._retry_at = self._calm_at = time.monotonic()

    def admits(self, task: Task, batch: Batch) -> bool:
        """Return whether a batch of the input may be scored where it is."""
        if task.pipeline.keys >= set(batch.keys) or not (new := batch.keys_to_score() - task.pipeline.keys):
            return True
        route = task.record.route
        if route.partitions > 1:
            for other in self._tasks.values():
                if key := next(map(repr, new & other.pipeline.keys), None):
                    return self._spread(task, key, other.partition)
            for key in new & self.peers.claims.keys():
                if (claim := self.peers.claims[key])[0] == route.id and claim[1] != task.partition:
                    return self._spread(task, repr(key), claim[1])
        self.require_no_growth()
        return True

    def require_no_growth(self) -> None:
        """Call after reading records that an added partition could bear on. The poller would be too late."""
        admin = self._admin = self._admin or within(2 * CALL_SECONDS, self._context.client.admin)
        info = within(2 * CALL_SECONDS, lambda: admin.describe(self._topics.input))
        if info and info.partitions > self._count:
            raise InputGrew

    def close(self) -> None:
        self.peers.close()
        discard(self._admin)

    def claim(self, task: Task, keys: list[str]) -> None:
        """Tell partitions that this worker cannot look into about new keys."""
        if keys and len(self._tasks) < self._count:
            task.outbox.add(
                list(claims_of(self._topics.commands, task.partition, task.record.route.id, keys))
            )

    def read(self, messages: Messages) -> None:
        for claim in self.peers.read(messages):
            for task in self._tasks.values():
                self._check_claims(task, dict.fromkeys(claim.keys, (claim.route, claim.partition)))

    def welcome(self, task: Task) -> None:
        self._check_claims(task, self.peers.claims)

    def _check_claims(self, task: Task, claims: Mapping[str, tuple[int, int]]) -> None:
        for key in claims.keys() & task.pipeline.keys:
            route, partition = claims[key]
            if route == task.record.route.id and partition != task.partition and not task.record.is_spread:
                self._spread(task, repr(key), partition)

    def _spread(self, task: Task, key: str, other: int) -> bool:
        log.warning(
            "Key %s is in partitions %d and %d of %s. From here on the input is merged.",
            *(key, other, task.partition, self._topics.input),
        )
        task.record.is_spread = task.must_stop = True
        return False

    def step(self, commands: Collection[Command]) -> tuple[list[Task], list[int]]:
        """Call while the group is stable. Return the tasks that are sealed, and the partitions to restore."""
        self._tell()
        done = [task for task in self._tasks.values() if self._advance(task)]
        again = [p for p, it in self.sealed.items() if it.resharded_at != self.peers.resharded_at]
        if not again and 0 in self.sealed and not self.reshard:
            self._start_reshard(self.sealed[0], commands)
        elif self.reshard and self.reshard[1].done():
            (_, outcome), self.reshard = self.reshard, None
            if not outcome.result():
                self._tried, self._retry_at = None, time.monotonic() + _RETRY_SECONDS
        if not self.held_up_by():
            self._calm_at = time.monotonic()
        return done, again

    @property
    def is_changing(self) -> bool:
        return bool(self.reshard or self.held_up_by())

    def held_up_by(self) -> list[int]:
        """Return the partitions that those of this worker are waiting for."""
        routes = [it.route for it in self.sealed.values() if it.route]
        routes += [task.record.route for task in self._tasks.values() if task.record.phase != "running"]
        return (self.peers.lacking(routes[0].id, routes[0].partitions, "sealed") or [0]) if routes else []

    @property
    def problem(self) -> str | None:
        if time.monotonic() - self._calm_at > _PATIENCE_SECONDS and (others := self.held_up_by()):
            return (
                f"keys are to change partitions, and the workers that hold partitions {others} are not ready"
            )
        return None

    def _tell(self) -> None:
        own = [
            Status(partition, it.route.id, "sealed") if it.route else Status(partition, None, "empty")
            for partition, it in self.sealed.items()
            if it.resharded_at == self.peers.resharded_at
        ]
        for task in self._tasks.values():
            if task.committed and task.committed.phase != "running":
                own.append(Status(task.partition, task.record.route.id, task.committed.phase))
        self.peers.tell(own, is_alone=len(self._context.group.leases) >= self._count)

    def _advance(self, task: Task) -> bool:
        """Take a task one step towards being sealed, if it is on its way. Return whether it is there."""
        route, name = task.record.route, (task.partition, task.lease)
        if task.record.phase == "running":
            if task.must_stop or self.peers.phases(route.id):
                self._committer.commit_all([task])
                task.enter("stopped")
                self._committer.commit_all([task])
            return False
        if self.peers.lacking(route.id, route.partitions, "stopped", "sealed"):
            return False
        if name not in self._drain_to:
            answer = self._context.poller.ask(lambda admin: self._repartition_end(admin, task))
            self._drain_to[name] = within(4 * CALL_SECONDS, answer.result)
        if task.record.repartition_offset < self._drain_to[name]:
            return False
        del self._drain_to[name]
        self._committer.commit_all([task])
        task.enter("sealed")
        self._committer.commit_all([task])
        return True

    def _repartition_end(self, admin: Admin, task: Task) -> int:
        tp = self._topics.repartition, task.partition
        return admin.offsets([tp], "end")[tp] if task.record.reads_repartition else 0

    def _start_reshard(self, first: Sealed, commands: Collection[Command]) -> None:
        route, records = first.route, None
        if first is self._tried:
            return  # The notice of its success is on its way.
        if time.monotonic() < self._retry_at or (
            route and self.peers.lacking(route.id, route.partitions, "sealed")
        ):
            return
        if not route and not (records := self._context.features.chosen(is_under_way=False)):
            return
        reshard = Reshard(self._context, first.lease, records, list(commands))
        self.reshard, self._tried = (reshard, in_background(reshard.run)), first
