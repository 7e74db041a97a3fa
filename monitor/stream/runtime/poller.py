"""Ask the cluster questions from a thread of their own, so that a slow answer holds up no scoring."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from monitor.stream.client.port import CALL_SECONDS, Admin, Client, KafkaTrouble, TopicInfo, TopicPartition
from monitor.stream.client.watchdog import Answer, discard, within
from monitor.stream.runtime.topics import TopicLayout

_EVERY_SECONDS = 1.0
_NO_ANSWER = "Kafka is out of reach"
_Request = tuple[Callable[[Admin], Any], Future[Any]]


@dataclass(frozen=True, slots=True)
class EndOffsets:
    """How long the topics were at one moment."""

    at: int
    input: TopicInfo
    ends: dict[TopicPartition, int]
    size: int
    """The sum of the input's ends."""
    watermark: int | None
    """A partition that has read up to its `ends` has seen all that was written before this time."""
    is_merged: bool = False
    """The route for which that holds."""


class AdminPoller:
    def __init__(self, client: Client, admin: Admin, group: str, layout: TopicLayout) -> None:
        self.last_answer = time.monotonic(), _NO_ANSWER
        """When the end offsets were last read, and what it means if that is long ago."""
        self.is_merged = False
        self._client, self._group, self._layout = client, group, layout
        self._admin: Admin | None = admin
        self._latest: EndOffsets | None = None
        self._failure: Exception | None = None
        self._awaited: tuple[int, dict[TopicPartition, int]] | None = None
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        threading.Thread(target=self._serve, name="admin poller", daemon=True).start()

    @property
    def latest(self) -> EndOffsets | None:
        if self._failure:
            raise self._failure
        return self._latest

    def ask(self, question: Callable[[Admin], Answer]) -> Future[Answer]:
        answer: Future[Answer] = Future()
        self._requests.put((question, answer))
        return answer

    def close(self) -> None:
        self._requests.put(None)

    def _serve(self) -> None:
        due = 0.0
        while True:
            if time.monotonic() >= due:
                try:
                    self._latest = self._call(self._read_end_offsets)
                    self.last_answer = time.monotonic(), _NO_ANSWER
                except KafkaTrouble as trouble:
                    self.last_answer = self.last_answer[0], f"{_NO_ANSWER} ({trouble})"
                except Exception as failure:
                    self._failure = failure
                due = time.monotonic() + _EVERY_SECONDS
            with suppress(Empty):
                if not (request := self._requests.get(timeout=max(0, due - time.monotonic()))):
                    return discard(self._admin)
                question, answer = request
                if answer.set_running_or_notify_cancel():
                    try:
                        answer.set_result(self._call(question))
                    except Exception as error:
                        answer.set_exception(error)

    def _call(self, question: Callable[[Admin], Answer]) -> Answer:
        try:
            admin = self._admin = self._admin or within(2 * CALL_SECONDS, self._client.admin)
            return within(4 * CALL_SECONDS, lambda: question(admin))
        except KafkaTrouble:
            discard(self._admin)
            self._admin = None
            raise

    def _read_end_offsets(self, admin: Admin) -> EndOffsets:
        layout, at = self._layout, time.time_ns()
        if not (info := admin.describe(layout.topics.input)):
            # Not final: a broker that has just started may not know its topics yet.
            raise KafkaTrouble(f"it knows no topic {layout.topics.input}")
        if info.may_have_had(layout.input.id):
            info = info._replace(id=layout.input.id)
        if info != layout.input:
            return EndOffsets(at, info, {}, 0, None)
        is_merged, partitions = self.is_merged, range(layout.input.partitions)
        inputs = [(layout.topics.input, partition) for partition in partitions]
        others = [(layout.topics.repartition, partition) for partition in partitions if is_merged]
        watermark = self._forwarded_until(admin) if is_merged else at
        ends = admin.offsets(inputs + others, "end")
        if watermark or not self._awaited:
            self._awaited = at, {tp: ends[tp] for tp in inputs}
        return EndOffsets(at, info, ends, sum(ends[tp] for tp in inputs), watermark, is_merged)

    def _forwarded_until(self, admin: Admin) -> int | None:
        """Return the time of earlier end offsets, once all before them has been passed on."""
        if not self._awaited:
            return None
        at, ends = self._awaited
        marks = admin.committed_offsets(self._group, ends) or {}
        return at if all(tp in marks and marks[tp].offset >= end for tp, end in ends.items()) else None
