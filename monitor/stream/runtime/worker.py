"""The loop of one worker: session after session, until it is told to stop or Kafka stays out of reach."""

import logging
import threading
import time
from contextlib import closing, suppress

from monitor.core.errors import MonitorError
from monitor.stream.client.port import CALL_SECONDS, KafkaTrouble
from monitor.stream.runtime.context import WorkerContext, open_context
from monitor.stream.runtime.poller import EndOffsets
from monitor.stream.runtime.recovery import other_topic
from monitor.stream.runtime.routing import InputGrew
from monitor.stream.runtime.session import Session

log = logging.getLogger(__name__)

_STUCK_SECONDS = 60
_STUCK = (
    ", which waits for an open transaction. `kafka-transactions.sh find-hanging` lists those that never end"
)


class Worker:
    def __init__(self, context: WorkerContext) -> None:
        self._context, self._vitals = context, context.observer.vitals
        self._session: Session | None = None
        self._started_at = time.monotonic()
        self._failing: tuple[float, str] | None = None
        """Since when no session has managed a commit, and the latest reason."""
        self._told: str | None = None

    def run(self, stop: threading.Event) -> None:
        while self._run_until_growth(stop):
            log.info("%s has more partitions now.", self._context.layout.topics.input)
            self._context = open_context(self._context.settings, self._context.observer, self._context.budget)
            self._session, self._started_at = None, time.monotonic()

    def _run_until_growth(self, stop: threading.Event) -> bool:
        with closing(self._context.poller), closing(self._context.group):
            try:
                with suppress(InputGrew):
                    while not stop.is_set():
                        self._turn(stop)
                        self._report()
                if self._session:
                    self._session.finish()
            except KafkaTrouble as trouble:
                log.warning("The last commit failed (%s). The next owner does that work again.", trouble)
            finally:
                self._vitals.consuming = False
                if self._session:
                    self._session.close()
        return not stop.is_set()

    def _turn(self, stop: threading.Event) -> None:
        end_offsets = self._checked(self._context.poller.latest)
        try:
            session = self._session = self._session or Session(self._context)
            if session.turn(end_offsets) or not (
                session.tasks or session.takeovers or session.router.reshard
            ):
                self._failing = None
        except KafkaTrouble as trouble:
            if not self._failing or self._failing[1] != str(trouble):
                log.warning("Going back to the last commit: %s.", str(trouble).rstrip("."))
            self._vitals.consuming = False
            if self._session:
                self._session.close()
            if self._failing:
                stop.wait(1)
            self._session, self._failing = (
                None,
                (self._failing[0] if self._failing else time.monotonic(), str(trouble)),
            )

    def _checked(self, end_offsets: EndOffsets | None) -> EndOffsets | None:
        layout = self._context.layout
        if end_offsets is None or end_offsets.input == layout.input:
            return end_offsets
        if end_offsets.input.id != layout.input.id:
            raise other_topic(layout.topics.input, "was deleted and made again")
        if end_offsets.input.partitions > layout.input.partitions:
            raise InputGrew
        return None  # A broker that has yet to hear of the new partitions.

    def _report(self) -> None:
        """Post how the loop is doing, judged by whichever part has been stuck for longest."""
        context, session, now = self._context, self._session, time.monotonic()
        steps: list[tuple[float, str]] = []
        if session:
            takeovers, reshard = session.takeovers, session.router.reshard
            steps = [
                (
                    step.moved_at,
                    f"restoring partition {partition}{_STUCK * (now - step.moved_at > _STUCK_SECONDS)}",
                )
                for partition, step in (takeovers.restores | takeovers.replays).items()
                if step.tp not in session.held_up
            ]
            steps += [(reshard[0].moved_at, "giving the keys their partitions")] if reshard else []
        parts = [
            context.poller.last_answer,
            (max(context.group.stable_at, self._started_at), "the group is rebalancing"),
            *steps,
            *([self._failing] if self._failing else []),
        ]
        well_at, trouble = min(parts)
        if now - parts[0][0] > CALL_SECONDS:
            trouble = parts[0][1]  # the cause of all the rest
        if now - well_at > context.settings.kafka.give_up_after:
            raise MonitorError(f"gave up after {now - well_at:.0f} s: {trouble}")

        problem = trouble if now - well_at > CALL_SECONDS else None
        if session and session.held_up:
            problem = next(iter(session.held_up.values()))[1]
        elif session:
            problem = problem or session.router.problem
        self._vitals.progress_at = well_at
        if problem != self._told:
            log.log(
                *(
                    (logging.ERROR, "Not consuming: %s.", problem)
                    if problem
                    else (logging.INFO, "Consuming again.")
                )
            )
            self._told = problem
        if not problem and (steps or not session or context.group.stable_at < self._started_at):
            problem = "restoring" if steps else "joining the group"
        self._vitals.problem, self._vitals.consuming = problem, not problem
