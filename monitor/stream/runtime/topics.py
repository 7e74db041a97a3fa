"""Create the monitor's topics, or verify that those which exist are fit for their job."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.stream.client.history import require_topic
from monitor.stream.client.port import (
    CALL_SECONDS,
    LARGEST_MESSAGE,
    Admin,
    KafkaRefusal,
    KafkaTrouble,
    TopicInfo,
)
from monitor.stream.settings import Topics

log = logging.getLogger(__name__)

_ROOMY_MESSAGE = 8_000_000
"""Hosted Kafka services allow at least this."""
_LEAST_MESSAGE = 1_000_000
_LONGEST_REPLAY = 900.0
_LEAST_SEGMENT = 50 << 20
"""Hosted Kafka services demand this."""


@dataclass(frozen=True, slots=True)
class TopicLayout:
    """The topics as they stood at the start."""

    topics: Topics
    input: TopicInfo
    state_limit: int
    """The largest message that the state topic takes."""
    input_retention: float
    """Seconds for which the input can be read again. 0 if it cannot be, or we may not ask."""
    repartition_retention: float

    def longest_replay(self, is_merged: bool) -> float:
        """Return how many seconds a snapshot may fall behind."""
        return min(_LONGEST_REPLAY, (self.repartition_retention if is_merged else self.input_retention) / 4)


def prepare_topics(admin: Admin, settings: Settings, largest_snapshot: int = 0) -> TopicLayout:
    topics = settings.topics
    source = require_topic(admin, topics.input)
    repartitions = source.partitions > 1 and not settings.kafka.partitioned_by_key
    roomy = min(max(_ROOMY_MESSAGE, largest_snapshot), LARGEST_MESSAGE)
    state = {
        "cleanup.policy": "compact",
        "max.message.bytes": roomy,
        # Only closed segments are compacted, and a restore reads all that is not.
        "segment.bytes": max(4 * roomy, _LEAST_SEGMENT),
        "segment.ms": 3_600_000,
        "min.cleanable.dirty.ratio": 0.3,
    }
    plain: dict[str, object] = {"cleanup.policy": "delete"}
    yearlong = plain | {"retention.ms": 366 * 86_400_000}
    wanted = [
        (topics.state, source.partitions, state),
        (topics.commands, 1, plain | {"max.message.bytes": roomy, "retention.ms": 86_400_000}),
        (topics.alerts, 1, plain),
        (topics.incidents, 1, yearlong),
        (topics.incident_index, 1, yearlong),
        (topics.dead_letters, 1, plain),
        (topics.scores, source.partitions, plain),
        (topics.repartition if repartitions else None, source.partitions, plain),
    ]
    found = {topic: _ensure(admin, topic, count, configs) for topic, count, configs in wanted if topic}

    for topic in (topics.state, topics.repartition):
        if topic in found:
            _grow(admin, topic, source.partitions)
    configs = {topic: admin.configs(topic) for topic in found}
    if (policy := configs[topics.state]["cleanup.policy"]) != "compact":
        raise MonitorError(
            f"{topics.state} has cleanup.policy={policy}, which would delete models. Set it to compact."
        )
    for topic in (topics.repartition, topics.commands, topics.dead_letters, topics.incidents):
        if topic in configs and "compact" in configs[topic]["cleanup.policy"]:
            raise MonitorError(f"{topic} is compacted, which would lose records. Set cleanup.policy=delete.")
    for topic, config in configs.items():
        if int(config["max.message.bytes"]) < _LEAST_MESSAGE:
            raise MonitorError(f"{topic} needs max.message.bytes of at least {_LEAST_MESSAGE}. Raise it.")
    return TopicLayout(
        topics,
        source,
        int(configs[topics.state]["max.message.bytes"]),
        _input_retention(admin, topics.input),
        _retention(configs.get(topics.repartition, {})),
    )


def prepare_repartition(admin: Admin, layout: TopicLayout) -> None:
    """A monitor that was promised one partition for each key has no repartition topic until it needs one."""
    _ensure(admin, layout.topics.repartition, layout.input.partitions, {"cleanup.policy": "delete"})
    _grow(admin, layout.topics.repartition, layout.input.partitions)


def _input_retention(admin: Admin, topic: str) -> float:
    try:
        return _retention(admin.configs(topic))
    except KafkaRefusal:
        log.warning(
            "Grant DescribeConfigs on %s. Until the monitor can see that the topic is not compacted, every "
            "commit writes every changed model, which is far more data.",
            topic,
        )
        return 0


def _retention(configs: Mapping[str, str]) -> float:
    if "compact" in configs.get("cleanup.policy", "").lower():
        return 0
    milliseconds = int(configs.get("retention.ms") or -1)
    return math.inf if milliseconds < 0 else milliseconds / 1000


def _grow(admin: Admin, topic: str, partitions: int) -> None:
    deadline = time.monotonic() + CALL_SECONDS
    while not (info := admin.describe(topic)) or info.partitions < partitions:
        if time.monotonic() > deadline:
            raise KafkaTrouble(f"{topic} did not grow to {partitions} partitions")
        # Another worker may have been first.
        with suppress(KafkaTrouble):
            admin.grow(topic, partitions)
            log.info("Grew %s to %d partitions, as many as the input has.", topic, partitions)
        time.sleep(0.1)


def require_sendable(largest_snapshot: int) -> None:
    if largest_snapshot > LARGEST_MESSAGE:
        raise MonitorError(
            f"a key's snapshot can reach {largest_snapshot} bytes, and the limit is {LARGEST_MESSAGE}. "
            "Use fewer features or modes."
        )


def require_room(layout: TopicLayout, largest_snapshot: int) -> None:
    """Refuse at the start what would otherwise fail on the day that a key has all its modes."""
    require_sendable(largest_snapshot)
    if largest_snapshot > layout.state_limit:
        raise MonitorError(
            f"a key's snapshot can reach {largest_snapshot} bytes, and {layout.topics.state} takes "
            f"{layout.state_limit}. Raise its max.message.bytes, or use fewer features or modes."
        )


def _ensure(admin: Admin, topic: str, partitions: int, configs: dict[str, object]) -> TopicInfo:
    if info := admin.describe(topic):
        return info
    _create(admin, topic, partitions, {name: str(it) for name, it in configs.items()})
    log.info("Created topic %s.", topic)
    deadline = time.monotonic() + CALL_SECONDS
    while not (info := admin.describe(topic)):
        if time.monotonic() > deadline:
            raise KafkaTrouble(f"{topic} was created, but does not show")
        time.sleep(0.05)
    return info


def _create(admin: Admin, topic: str, partitions: int, configs: dict[str, str]) -> None:
    """Hosted services each forbid some settings. Give up the last, which matters least, until one is left."""
    replicas, left_out = min(3, admin.brokers()), []
    while True:
        try:
            admin.create(topic, partitions, replicas, configs)
            break
        except KafkaRefusal as refusal:
            if len(configs) == 1:
                raise KafkaRefusal(f"cannot create the topic {topic}. {refusal}") from None
            left_out.append(configs.popitem()[0])
    if left_out:
        log.info("%s takes the broker's own %s: ours were refused.", topic, ", ".join(left_out))
