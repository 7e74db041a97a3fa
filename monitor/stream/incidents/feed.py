"""Follow the incident log for one receiver of notifications.

Each receiver has a consumer group, which picks the one worker that notifies it, and keeps the offset of the
oldest entry that it has not taken. So what a crash or a dead receiver leaves undelivered waits in Kafka.
"""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from monitor.config.settings import Settings
from monitor.core.entries import RECENT, Entry, Handover, Listing
from monitor.stream.client.group import Group
from monitor.stream.client.port import CALL_SECONDS, Admin, Client, CommittedOffset, KafkaTrouble
from monitor.stream.client.watchdog import Answer, discard, within
from monitor.stream.incidents.log import IncidentLog
from monitor.stream.incidents.upgrade import undelivered

log = logging.getLogger(__name__)

JOIN_PATIENCE = 60
_READ_PATIENCE = 600.0
_POLL_SECONDS = 0.2


class IncidentFeed:
    """Implements `dispatcher.Feed`. It connects when it is used, and again after any failure."""

    def __init__(self, settings: Settings, client: Client, receiver: str) -> None:
        self.position = 0
        self._settings, self._client = settings, client
        self._name, self._tp = f"{settings.name}.notify.{receiver}", (settings.topics.incidents, 0)
        self._first_time_ms = (time.time_ns() - RECENT) // 1_000_000
        self._group: Group | None = None
        self._joined_at = 0.0
        self._lease: int | None = None
        self._news: Iterator[tuple[list[Listing], int]] | None = None
        self._topic_id, self._end = "", 0
        self._committed: CommittedOffset | None = None
        self._taken: CommittedOffset | None = None
        """How far this worker has got, which the group may not know yet."""
        self._owed_warnings: set[str] = set()

    @property
    def is_behind(self) -> bool:
        return self.position < self._end

    def is_ours(self) -> bool:
        """Tell whether the receiver is still this worker's. During a rebalance it is, for all we know."""
        lease = self._leases().get(0)
        return self._lease is not None and (lease == self._lease or not self._is_stable())

    def take_over(self) -> Handover | None:
        """Return where to start, if the group has given the receiver to this worker."""
        self._lease, self._news = None, None
        if (lease := self._leases().get(0)) is None:
            self._taken = None if self._is_stable() else self._taken
            return None
        handover = self._ask(self._resume)
        self._lease = lease
        return handover

    def read(self) -> list[tuple[int, Entry]]:
        """Wait briefly for entries. Return each with its offset."""
        news, self._news = self._news or self._ask(self._follow), None
        listings, self.position = next(news)
        self._news = news
        return [(listing.offset, self._with_escalation(listing.entry)) for listing in listings]

    def commit(self, offset: int, note: str) -> None:
        self._taken = CommittedOffset(offset, f"{self._topic_id} {note}")
        if self._taken != self._committed and self._group and self._group.leases.get(0) == self._lease:
            self._group.commit({self._tp: self._taken})
            self._committed = self._taken

    def close(self) -> None:
        self._news = None
        if self._group:
            self._group.close()

    def _is_stable(self) -> bool:
        return bool(self._group and self._group.is_stable)

    def _leases(self) -> dict[int, int]:
        if not self._group:
            self._group, self._joined_at = Group(self._client, self._name, self._tp[0]), time.monotonic()
            self._lease = None
        try:
            leases = dict(self._group.leases)
        except Exception:
            # The group has given up. A new one gets in once the cause, such as a missing ACL, is mended.
            self._group = None
            raise
        if time.monotonic() - max(self._group.stable_at, self._joined_at) > JOIN_PATIENCE:
            raise KafkaTrouble(f"cannot join the group {self._name}")
        return leases

    def _resume(self, admin: Admin) -> Handover:
        settings, incidents, now = (
            self._settings,
            IncidentLog(self._settings, self._client, admin),
            time.time_ns(),
        )
        info = incidents.describe()
        if (found := admin.committed_offsets(self._name, [self._tp])) is None:
            raise KafkaTrouble(f"cannot find the place of the group {self._name} in {self._tp[0]}")
        known, self._end = incidents.incidents(lambda it: it.is_open or it.logged_at > now - RECENT)
        self._topic_id, self._committed = info.id, found.get(self._tp)
        owed: list[Entry] = []
        note = ""
        if self._committed:
            offset, metadata = max(self._taken or self._committed, self._committed, key=lambda it: it.offset)
            topic_id, _, note = metadata.partition(" ")
            self.position = offset if info.may_have_had(topic_id) else 0
        elif (
            left := undelivered(self._client, admin, settings.name, settings.topics.alerts, self._name, now)
        ) is None:
            # A new receiver hears of what is open and what is recent, and not the log's whole history.
            recent = admin.offsets([self._tp], self._first_time_ms)[self._tp]
            self.position = recent if 0 <= recent < self._end else self._end
            earlier = [it.entry for it in known.values() if it.is_open and it.offset < self.position]
            owed = [replace(it, notify=True, notified_before=None) for it in earlier if not it.held]
        else:
            self.position, owed = 0, left
            self._owed_warnings = {it.alert.id for it in owed if it.alert.severity == "warning"}
        self.position = self.position or admin.offsets([self._tp], "first")[self._tp]
        return Handover([listing.entry for listing in known.values()], owed, note)

    def _with_escalation(self, entry: Entry) -> Entry:
        """The alerts topic has no escalations, so an undelivered warning may have become critical."""
        is_untold = entry.change == "carried_over" and entry.alert.id in self._owed_warnings
        if is_untold and entry.alert.escalated and not entry.held:
            return replace(entry, notify=True, notified_before="warning")
        return entry

    def _follow(self, admin: Admin) -> Iterator[tuple[list[Listing], int]]:
        first, end = (admin.offsets([self._tp], edge)[self._tp] for edge in ("first", "end"))
        if not first <= self.position <= end:
            log.warning(
                "%s has lost offset %d, so %s may miss incidents. Going on from %d",
                *(self._tp[0], self.position, self._name, first),
            )
            self.position, self._end, self._taken = first, min(self._end, end), None
        return IncidentLog(self._settings, self._client, admin).follow(self.position, _POLL_SECONDS)

    def _ask(self, question: Callable[[Admin], Answer]) -> Answer:
        admin = within(2 * CALL_SECONDS, self._client.admin)
        try:
            return within(_READ_PATIENCE, lambda: question(admin))
        finally:
            discard(admin)
