"""The loop of one worker: shift after shift, until it is told to stop or Kafka stays out of reach."""

import logging
import threading
import time
import uuid
from contextlib import closing

from monitor.errors import MonitorError
from monitor.pipeline import Pipeline
from monitor.settings import Settings
from monitor.state.archive import read_archive
from monitor.state.keys import largest_snapshot
from monitor.stream.complaints import Complaints
from monitor.stream.connect import connect, first_contact, reaching
from monitor.stream.features import FeatureChoice
from monitor.stream.group import Group
from monitor.stream.port import CALL_SECONDS, KafkaTrouble
from monitor.stream.resume import other_topic, partitions_changed
from monitor.stream.shift import Post, Shift
from monitor.stream.survey import Sounding, Surveyor
from monitor.stream.topics import prepare_topics
from monitor.stream.watchdog import within
from monitor.views import Observer

log = logging.getLogger(__name__)


def open_post(settings: Settings, observer: Observer) -> Post:
    """Reach Kafka, prepare the topics and join the group. The caller goes on to `Worker.run`."""
    baseline = read_archive(settings.state.baseline) if settings.state.baseline else None
    client = connect(settings.kafka)
    admin = first_contact(client, settings.kafka)
    records, name = settings.records, settings.name
    largest = largest_snapshot(Pipeline(name, records, settings.detector)) if records.features else 0
    with reaching(settings.kafka):
        layout = within(6 * CALL_SECONDS, lambda: prepare_topics(admin, settings, largest))
    surveyor = Surveyor(client, admin, name, layout)
    return Post(
        settings,
        layout,
        client,
        Group(client, name, layout.topics.input),
        surveyor,
        observer,
        Complaints(layout.topics),
        FeatureChoice(settings, baseline.shape if baseline else None, client, surveyor),
        baseline,
        # The group fences zombies, so the id only has to be unique.
        transactional_id=f"{name}.{uuid.uuid4().hex}",
    )


class Worker:
    def __init__(self, post: Post) -> None:
        self._post, self._vitals = post, post.observer.vitals
        self._shift: Shift | None = None
        self._started_at = time.monotonic()
        self._failing: tuple[float, str] | None = None
        """Since when no shift has managed a commit, and the latest reason."""
        self._told: str | None = None

    def run(self, stop: threading.Event) -> None:
        with closing(self._post.surveyor), closing(self._post.group):
            try:
                while not stop.is_set():
                    self._turn(stop)
                    self._report()
                if self._shift:
                    self._shift.finish()
            except KafkaTrouble as trouble:
                log.warning("The last commit failed (%s). The next owner does that work again.", trouble)
            finally:
                self._vitals.consuming = False
                if self._shift:
                    self._shift.close()

    def _turn(self, stop: threading.Event) -> None:
        sounding = self._checked(self._post.surveyor.latest)
        try:
            shift = self._shift = self._shift or Shift(self._post)
            if shift.turn(sounding) or not (shift.tasks or shift.restores):
                self._failing = None
        except KafkaTrouble as trouble:
            if not self._failing or self._failing[1] != str(trouble):
                log.warning("Going back to the last commit: %s.", str(trouble).rstrip("."))
            self._vitals.consuming = False
            if self._shift:
                self._shift.close()
            if self._failing:
                stop.wait(1)
            self._shift, self._failing = (
                None,
                (self._failing[0] if self._failing else time.monotonic(), str(trouble)),
            )

    def _checked(self, sounding: Sounding | None) -> Sounding | None:
        layout = self._post.layout
        if sounding is None or sounding.input == layout.input:
            return sounding
        if sounding.input.id != layout.input.id:
            raise other_topic(layout.topics.input, "was deleted and made again")
        raise partitions_changed(layout.topics.input, layout.input.partitions, sounding.input.partitions)

    def _report(self) -> None:
        """Post how the loop is doing, judged by whichever part has been stuck for longest."""
        post, shift, now = self._post, self._shift, time.monotonic()
        restores = list(shift.restores.values()) if shift else []
        parts = [
            post.surveyor.last_answer,
            (max(post.group.stable_at, self._started_at), "the group is rebalancing"),
            *((restore.moved_at, f"restoring partition {restore.place[1]}") for restore in restores),
            *([self._failing] if self._failing else []),
        ]
        well_at, trouble = min(parts)
        if now - parts[0][0] > CALL_SECONDS:
            trouble = parts[0][1]  # the cause of all the rest
        if now - well_at > post.settings.kafka.give_up_after:
            raise MonitorError(f"gave up after {now - well_at:.0f} s: {trouble}")

        problem = trouble if now - well_at > CALL_SECONDS else None
        if shift and shift.held_up:
            problem = next(iter(shift.held_up.values()))[1]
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
        if not problem and (restores or not shift or post.group.stable_at < self._started_at):
            problem = "restoring" if restores else "joining the group"
        self._vitals.problem, self._vitals.consuming = problem, not problem
