"""What a worker keeps from one session to the next, and how it gets there."""

import time
import uuid
from dataclasses import dataclass

from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.core.views import Observer
from monitor.pipeline.budget import MemoryBudget
from monitor.pipeline.pipeline import Pipeline
from monitor.records.settings import RecordsSettings
from monitor.state.archive import read_archive
from monitor.state.schema import Archive
from monitor.stream.client.connect import connect, first_contact, reaching
from monitor.stream.client.group import Group
from monitor.stream.client.port import CALL_SECONDS, Admin, Client, KafkaTrouble
from monitor.stream.client.watchdog import within
from monitor.stream.runtime.discovery import NewFields
from monitor.stream.runtime.features import FeatureChoice
from monitor.stream.runtime.poller import AdminPoller
from monitor.stream.runtime.rejection_log import RejectionLog
from monitor.stream.runtime.topics import TopicLayout, prepare_topics, require_room

_REBALANCE_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class WorkerContext:
    settings: Settings
    layout: TopicLayout
    client: Client
    group: Group
    poller: AdminPoller
    observer: Observer
    rejection_log: RejectionLog
    features: FeatureChoice
    new_fields: NewFields
    baseline: Archive | None
    budget: MemoryBudget
    transactional_id: str


def open_context(settings: Settings, observer: Observer, budget: MemoryBudget) -> WorkerContext:
    """Reach Kafka, prepare the topics and join the group."""
    baseline = read_archive(settings.state.baseline) if settings.state.baseline else None
    client = connect(settings.kafka)
    admin = first_contact(client, settings.kafka)
    records, name = settings.records, settings.name

    def largest_snapshot(records: RecordsSettings) -> int:
        return Pipeline(name, records, settings.detector).largest_snapshot

    largest = largest_snapshot(records) if records.features else 0
    with reaching(settings.kafka):
        _require_own_name(admin, settings)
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
        NewFields(records, lambda wider: require_room(layout, largest_snapshot(wider))),
        baseline,
        budget,
        # The group fences zombies, so the id only has to be unique.
        transactional_id=f"{name}.{uuid.uuid4().hex}",
    )


def _require_own_name(admin: Admin, settings: Settings) -> None:
    """Refuse before touching a topic or joining the group, so that the other monitor is not disturbed."""
    name, topic, deadline = settings.name, settings.kafka.topic, time.monotonic() + _REBALANCE_SECONDS

    def ask() -> set[str] | None:
        try:
            return admin.group_topics(name)
        except KafkaTrouble:
            return None  # A new cluster has no group coordinator yet.

    while (held := within(2 * CALL_SECONDS, ask)) is None:
        if time.monotonic() > deadline:
            return  # The state topic names its input too, so a restore still refuses.
        time.sleep(0.2)
    if held and topic not in held:
        raise MonitorError(
            f"a monitor named {name} is running on {', '.join(sorted(held))}, and this one would read "
            f"{topic}. They would share a consumer group and a state topic. Give this one another `name`, "
            "or stop the other first."
        )
