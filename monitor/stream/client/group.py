"""A place in a consumer group, kept up by a thread of its own.

kafka-python throws away a join that finishes between two polls, so the thread does nothing but poll, and a
`Reader` does the fetching. No work is done in a rebalance callback: the owner of a `Group` compares `leases`
with what it holds.
"""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from itertools import count
from queue import SimpleQueue

from monitor.stream.client.port import (
    CALL_SECONDS,
    Client,
    CommittedOffset,
    KafkaTrouble,
    Member,
    OnPartitions,
    TopicPartition,
)
from monitor.stream.client.watchdog import discard

log = logging.getLogger(__name__)


class Group:
    def __init__(self, client: Client, name: str, topic: str) -> None:
        self.stable_at = float("-inf")
        """The `time.monotonic()` at which the group was last seen with no rebalance under way."""
        self._client, self._name, self._topic = client, name, topic
        self._leases: dict[int, int] = {}
        self._numbers = count()
        self._group_metadata: object | None = None
        self._failure: Exception | None = None
        self._changed = threading.Condition()
        self._commits: SimpleQueue[tuple[Mapping[TopicPartition, CommittedOffset], Future[None]]] = (
            SimpleQueue()
        )
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._attend, name=f"group {name}", daemon=True)
        self._thread.start()

    @property
    def leases(self) -> Mapping[int, int]:
        """The partitions held. One lost and won again has a new number: others may have read it."""
        if self._failure:
            raise self._failure
        return self._leases

    @property
    def is_stable(self) -> bool:
        return self._group_metadata is not None

    def metadata_for(self, leases: Mapping[int, int], seconds: float) -> object:
        """Wait out a rebalance. Return what a transaction shows the broker, if the leases still hold."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._group_metadata or leases.items() - self._leases.items(), seconds
            )
            if not self._group_metadata or leases.items() - self._leases.items():
                raise KafkaTrouble("the group was rebalanced")
            return self._group_metadata

    def commit(self, committed_offsets: Mapping[TopicPartition, CommittedOffset]) -> None:
        """Commit offsets outside any transaction. Any thread may call it."""
        done: Future[None] = Future()
        self._commits.put((committed_offsets, done))
        try:
            done.result(2 * CALL_SECONDS)
        except TimeoutError:
            done.cancel()
            raise KafkaTrouble("Kafka did not take the offsets in time") from None

    def close(self) -> None:
        """Leave, so that the others need not wait for the session to time out."""
        self._closing.set()
        self._thread.join(3)

    def _attend(self) -> None:
        while not self._closing.is_set():
            member = None
            try:
                member = self._client.member(self._name, self._topic, *self._callbacks())
                self._poll_until_closed(member)
                member.close()
            except KafkaTrouble as trouble:
                log.debug("Joining group %s again: %s", self._name, trouble)
                self._callbacks()
                discard(member)
                self._closing.wait(1)
            except Exception as failure:
                self._failure = failure
                discard(member)
                return

    def _poll_until_closed(self, member: Member) -> None:
        while not self._closing.is_set():
            group_metadata = member.poll()
            with self._changed:
                self._group_metadata = group_metadata
                self._changed.notify_all()
            if group_metadata:
                self.stable_at = time.monotonic()
            while group_metadata and not self._commits.empty():
                committed_offsets, done = self._commits.get()
                if done.set_running_or_notify_cancel():
                    try:
                        member.commit(committed_offsets)
                        done.set_result(None)
                    except KafkaTrouble as trouble:
                        done.set_exception(trouble)

    def _callbacks(self) -> tuple[OnPartitions, OnPartitions]:
        """Give up all leases, and stop listening to any earlier member, which may still be closing."""
        with self._changed:
            self._leases, self._group_metadata = {}, None
            self._epoch = epoch = next(self._numbers)

        def change(gained: Collection[int], lost: Collection[int]) -> None:
            with self._changed:
                if epoch == self._epoch:
                    kept = {
                        partition: lease for partition, lease in self._leases.items() if partition not in lost
                    }
                    self._leases = {partition: next(self._numbers) for partition in gained} | kept
                    self._group_metadata = None
                    self._changed.notify_all()

        return lambda gained: change(gained, ()), lambda lost: change((), lost)
