"""Read a monitor's alerts back from their topic, for one receiver of notifications.

Each receiver has a consumer group, whose offset stays behind the oldest alert that it has not acknowledged.
What a crash or a dead receiver leaves undelivered therefore waits in Kafka.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from monitor.core.alert_json import decode_alert
from monitor.core.errors import MonitorError
from monitor.core.types import Alert, Messages
from monitor.stream.client.group import Group
from monitor.stream.client.port import (
    CALL_SECONDS,
    Admin,
    Client,
    CommittedOffset,
    KafkaTrouble,
    Reader,
    TopicPartition,
)
from monitor.stream.client.watchdog import Answer, discard, within

log = logging.getLogger(__name__)

MOST_WAITING = 10_000
"""With so many alerts unacknowledged, reading pauses."""
FIRST_LOOK_BACK = 900
"""Seconds. A new receiver hears what was raised while it was starting, and not the topic's whole history."""
JOIN_PATIENCE = 60


@dataclass(slots=True)
class _Backlog:
    """One partition of the alerts topic."""

    lease: int
    position: int
    committed: int | None = None
    waiting: dict[int, Alert] = field(default_factory=dict)
    """By offset, ascending."""

    @property
    def settled(self) -> int:
        return next(iter(self.waiting), self.position)


class AlertFeed:
    """Implements `dispatcher.Feed`. It connects when it is read, and again after any failure."""

    def __init__(self, client: Client, monitor: str, topic: str, group: str) -> None:
        self._client, self._monitor, self._topic, self._name = client, monitor, topic, group
        self._first_time_ms = int(1000 * (time.time() - FIRST_LOOK_BACK))
        self._group: Group | None = None
        self._joined_at = 0.0
        self._reader: Reader | None = None
        self._topic_id = ""
        self._backlogs: dict[int, _Backlog] = {}

    def read(self, seconds: float) -> list[Alert]:
        try:
            self._follow_leases()
            self._commit()
            self._fetch(seconds)
        except Exception:
            self._drop_reader()
            raise
        return [alert for backlog in self._backlogs.values() for alert in backlog.waiting.values()]

    def acknowledge(self, alerts: Sequence[Alert]) -> None:
        if done := set(map(id, alerts)):
            for backlog in self._backlogs.values():
                backlog.waiting = {
                    at: alert for at, alert in backlog.waiting.items() if id(alert) not in done
                }

    def close(self) -> None:
        self._drop_reader()
        if self._group:
            with suppress(MonitorError):
                self._commit()
            self._group.close()

    def _drop_reader(self) -> None:
        discard(self._reader)
        self._reader = None

    def _leases(self) -> dict[int, int]:
        if not self._group:
            self._group, self._joined_at = Group(self._client, self._name, self._topic), time.monotonic()
            self._backlogs = {}
        try:
            leases = dict(self._group.leases)
        except Exception:
            # The group has given up. A new one gets in once the cause, such as a missing ACL, is mended.
            self._group = None
            raise
        if time.monotonic() - max(self._group.stable_at, self._joined_at) > JOIN_PATIENCE:
            raise KafkaTrouble(f"cannot join the group {self._name}")
        return leases

    def _follow_leases(self) -> None:
        leases = self._leases()
        if leases == {partition: backlog.lease for partition, backlog in self._backlogs.items()}:
            return
        self._drop_reader()
        self._backlogs = {
            p: backlog for p, backlog in self._backlogs.items() if leases.get(p) == backlog.lease
        }
        if gained := {p: lease for p, lease in leases.items() if p not in self._backlogs}:
            self._backlogs |= self._ask(lambda admin: self._resume(admin, gained))

    def _resume(self, admin: Admin, leases: dict[int, int]) -> dict[int, _Backlog]:
        tps = [(self._topic, partition) for partition in leases]
        info, committed_offsets = admin.describe(self._topic), admin.committed_offsets(self._name, tps)
        if info is None or committed_offsets is None:
            raise KafkaTrouble(f"cannot find the place of the group {self._name} in {self._topic}")
        self._topic_id = info.id
        ends, recent = admin.offsets(tps, "committed_end"), admin.offsets(tps, self._first_time_ms)
        backlogs = {}
        for tp in tps:
            if committed := committed_offsets.get(tp):
                # An offset into a topic that has since been made anew means nothing.
                start = committed.offset if info.may_have_had(committed.metadata) else 0
            else:
                start = recent[tp] if 0 <= recent[tp] < ends[tp] else ends[tp]
            backlogs[tp[1]] = _Backlog(leases[tp[1]], start)
        return backlogs

    def _ask(self, question: Callable[[Admin], Answer]) -> Answer:
        admin = within(2 * CALL_SECONDS, self._client.admin)
        try:
            return within(3 * CALL_SECONDS, lambda: question(admin))
        finally:
            discard(admin)

    def _commit(self) -> None:
        leases = self._group.leases if self._group else {}
        held = {p: backlog for p, backlog in self._backlogs.items() if leases.get(p) == backlog.lease}
        moved = {p: backlog.settled for p, backlog in held.items() if backlog.settled != backlog.committed}
        if moved and self._group:
            self._group.commit(
                {(self._topic, p): CommittedOffset(offset, self._topic_id) for p, offset in moved.items()}
            )
            for partition, offset in moved.items():
                self._backlogs[partition].committed = offset

    def _fetch(self, seconds: float) -> None:
        if not self._backlogs or sum(len(each.waiting) for each in self._backlogs.values()) >= MOST_WAITING:
            time.sleep(seconds)
            return
        if not self._reader:
            starts = self._ask(self._starts)
            self._reader = self._client.reader()
            self._reader.follow(starts)
        for messages in self._reader.poll(seconds):
            self._keep(messages)

    def _starts(self, admin: Admin) -> dict[TopicPartition, int]:
        """Return where to go on reading, within what the topic still holds."""
        tps = [(self._topic, partition) for partition in self._backlogs]
        firsts, ends = admin.offsets(tps, "first"), admin.offsets(tps, "end")
        starts = {}
        for tp in tps:
            position = self._backlogs[tp[1]].position
            starts[tp] = position if firsts[tp] <= position <= ends[tp] else firsts[tp]
            if starts[tp] != position:
                log.warning(
                    "%s partition %d has lost offset %d, so %s may miss alerts. Going on from %d",
                    *(*tp, position, self._name, starts[tp]),
                )
        return starts

    def _keep(self, messages: Messages) -> None:
        backlog = self._backlogs[messages.partition]
        problems = []
        for offset, value in zip(messages.offsets, messages.values, strict=True):
            backlog.position = offset + 1
            try:
                alert = decode_alert(value or b"")
            except MonitorError as error:
                problems.append(f"offset {offset} is {error}")
                continue
            # Several monitors may share one alerts topic.
            if alert.monitor == self._monitor:
                backlog.waiting[offset] = alert
        if problems:
            log.warning(
                "Skipped %d messages in %s partition %d: %s",
                *(len(problems), self._topic, messages.partition, problems[0]),
            )
