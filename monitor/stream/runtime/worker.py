"""The loop of one worker: session after session, until it is told to stop or Kafka stays out of reach."""

import logging
import threading
import time
import uuid
from contextlib import closing

from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.core.views import Observer
from monitor.pipeline.pipeline import Pipeline
from monitor.state.archive import read_archive
from monitor.stream.client.connect import connect, first_contact, reaching
from monitor.stream.client.group import Group
from monitor.stream.client.port import CALL_SECONDS, KafkaTrouble
from monitor.stream.client.watchdog import within
from monitor.stream.runtime.features import FeatureChoice
from monitor.stream.runtime.poller import AdminPoller, EndOffsets
from monitor.stream.runtime.recovery import other_topic, partitions_changed
from monitor.stream.runtime.rejection_log import RejectionLog
from monitor.stream.runtime.session import Session, WorkerContext
from monitor.stream.runtime.topics import prepare_topics

log = logging.getLogger(__name__)


def open_context(settings: Settings, observer: Observer) -> WorkerContext:
    """Reach Kafka, prepare the topics and join the group. The caller goes on to `Worker.run`."""
    baseline = read_archive(settings.state.baseline) if settings.state.baseline else None
    client = connect(settings.kafka)
    admin = first_contact(client, settings.kafka)
    records, name = settings.records, settings.name
    largest = Pipeline(name, records, settings.detector).largest_snapshot if records.features else 0
    with reaching(settings.kafka):
        layout = within(6 * CALL_SECONDS, lambda: prepare_topics(admin, settings, largest))
    poller = AdminPoller(client, admin, name, layout)
    return WorkerContext(
        settings,
        layout,
        client,
        Group(client, name, layout.topics.input),
        poller,
        observer,
        RejectionLog(layout.topics),
        FeatureChoice(settings, baseline.shape if baseline else None, client, poller),
        baseline,
        # The group fences zombies, so the id only has to be unique.
        transactional_id=f"{name}.{uuid.uuid4().hex}",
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
        with closing(self._context.poller), closing(self._context.group):
            try:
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

    def _turn(self, stop: threading.Event) -> None:
        end_offsets = self._checked(self._context.poller.latest)
        try:
            session = self._session = self._session or Session(self._context)
            if session.turn(end_offsets) or not (session.tasks or session.restores):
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
        raise partitions_changed(layout.topics.input, layout.input.partitions, end_offsets.input.partitions)

    def _report(self) -> None:
        """Post how the loop is doing, judged by whichever part has been stuck for longest."""
        context, session, now = self._context, self._session, time.monotonic()
        restores = list(session.restores.values()) if session else []
        parts = [
            context.poller.last_answer,
            (max(context.group.stable_at, self._started_at), "the group is rebalancing"),
            *((restore.moved_at, f"restoring partition {restore.tp[1]}") for restore in restores),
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
        else:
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
        if not problem and (restores or not session or context.group.stable_at < self._started_at):
            problem = "restoring" if restores else "joining the group"
        self._vitals.problem, self._vitals.consuming = problem, not problem
