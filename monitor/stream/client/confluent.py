"""The port on confluent-kafka, which reads several times faster."""

import io
import logging
import time
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    admin,
)
from confluent_kafka import TopicPartition as ClientPartition

from monitor.core.types import Messages
from monitor.stream.client import port
from monitor.stream.client.credentials import oauth_token, security_protocol
from monitor.stream.client.port import (
    CommittedOffset,
    Edge,
    KafkaTrouble,
    OnPartitions,
    Outgoing,
    TopicPartition,
)
from monitor.stream.client.refusals import translated
from monitor.stream.settings import KafkaSettings

Options = dict[str, Any]

_CALL = port.CALL_SECONDS
_TOKEN_SECONDS = 60


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        error = exception.args[0]
        raise translated(error.name(), error.str()) from None


class ConfluentClient:
    def __init__(self, settings: KafkaSettings) -> None:
        self._session_ms = int(settings.session_timeout * 1000)
        options: Options = {
            "bootstrap.servers": settings.bootstrap_servers,
            "client.id": "outlier-monitor",
            "reconnect.backoff.max.ms": 1000,
            "security.protocol": security_protocol(settings),
            "allow.auto.create.topics": False,
            "logger": logging.getLogger("kafka"),
        }
        if tls := settings.tls:
            options |= {
                "ssl.ca.location": tls.ca_file and str(tls.ca_file),
                "ssl.certificate.location": tls.cert_file and str(tls.cert_file),
                "ssl.key.location": tls.key_file and str(tls.key_file),
                "ssl.key.password": tls.key_password and tls.key_password.get_secret_value(),
            }
        if sasl := settings.sasl:
            options["sasl.mechanism"] = sasl.mechanism
            if sasl.mechanism == "OAUTHBEARER":
                options["oauth_cb"] = lambda _: (
                    oauth_token(sasl),
                    time.time() + _TOKEN_SECONDS,
                    "",
                    sasl.extensions,
                )
            elif sasl.password:
                options |= {"sasl.username": sasl.username, "sasl.password": sasl.password.get_secret_value()}
        self._options = {name: value for name, value in options.items() if value is not None}
        self._consumer_options = self._options | {
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
        }

    @_translated()
    def admin(self) -> port.Admin:
        return _Admin(self._options, self._consumer_options)

    @_translated()
    def reader(self) -> port.Reader:
        return _Reader(self._consumer_options)

    @_translated()
    def member(self, group: str, topic: str, on_gain: OnPartitions, on_loss: OnPartitions) -> port.Member:
        options = {
            "group.id": group,
            "session.timeout.ms": self._session_ms,
            "heartbeat.interval.ms": min(1000, self._session_ms // 4),
            "max.poll.interval.ms": max(self._session_ms, int(3000 * _CALL)),
            "partition.assignment.strategy": "cooperative-sticky",
            "isolation.level": "read_uncommitted",
        }
        return _Member(Consumer(self._consumer_options | options), topic, on_gain, on_loss)

    @_translated()
    def writer(self, transactional_id: str | None = None, timeout: float = _CALL) -> port.Writer:
        return _Writer(self._options, transactional_id, timeout)


class _Admin:
    def __init__(self, options: Options, consumer_options: Options) -> None:
        self._consumer_options = consumer_options
        self._consumers: dict[str, Any] = {}
        # No callback may refer to self: a client in a cycle can be collected on its own thread, and aborts.
        errors: dict[int, KafkaError] = {}
        self._errors = errors
        options = {**options, "error_cb": lambda error: errors.update({error.code(): error})}
        self._admin: Any = admin.AdminClient(options)

    def _answer(self, futures: Mapping[Any, Any], unless: int | None = None) -> Any:
        self._admin.poll(0)  # serves the token and log callbacks
        try:
            return next(iter(futures.values())).result()
        except KafkaException as exception:
            if exception.args[0].code() != unless:
                raise

    @_translated()
    def describe(self, topic: str) -> port.TopicInfo | None:
        asked = self._admin.describe_topics(TopicCollection([topic]), request_timeout=_CALL)
        if not (found := self._answer(asked, unless=KafkaError.UNKNOWN_TOPIC_OR_PART)):
            return None
        halves = found.topic_id.get_most_significant_bits(), found.topic_id.get_least_significant_bits()
        digits = "".join(f"{half % 2**64:016x}" for half in halves)
        return port.TopicInfo(port.topic_id(digits), len(found.partitions))

    @_translated()
    def configs(self, topic: str) -> dict[str, str]:
        asked = self._admin.describe_configs([admin.ConfigResource("topic", topic)], request_timeout=_CALL)
        return {name: entry.value for name, entry in self._answer(asked).items()}

    @_translated()
    def brokers(self) -> int:
        try:
            return len(self._admin.list_topics(timeout=_CALL).brokers)
        except KafkaException:
            # The call only says that it timed out. The reason came by callback.
            self._admin.poll(0)
            for code in (KafkaError._AUTHENTICATION, KafkaError._SSL):
                if code in self._errors:
                    raise KafkaException(self._errors[code]) from None
            raise

    @_translated()
    def create(self, topic: str, partitions: int, replicas: int, configs: Mapping[str, str]) -> None:
        wanted = admin.NewTopic(topic, partitions, replicas, config=dict(configs))
        self._answer(
            self._admin.create_topics([wanted], request_timeout=_CALL), KafkaError.TOPIC_ALREADY_EXISTS
        )

    @_translated()
    def grow(self, topic: str, partitions: int) -> None:
        self._answer(self._admin.create_partitions([admin.NewPartitions(topic, partitions)]))

    @_translated()
    def offsets(self, tps: Collection[TopicPartition], at: Edge | int) -> dict[TopicPartition, int]:
        specs: Any = admin.OffsetSpec
        spec = (
            specs.for_timestamp(at)
            if isinstance(at, int)
            else specs.earliest()
            if at == "first"
            else specs.latest()
        )
        isolation = (
            IsolationLevel.READ_COMMITTED if at == "committed_end" else IsolationLevel.READ_UNCOMMITTED
        )
        wanted = {ClientPartition(*tp): spec for tp in tps}
        asked = self._admin.list_offsets(wanted, isolation_level=isolation, request_timeout=_CALL)
        return {(each.topic, each.partition): future.result().offset for each, future in asked.items()}

    @_translated()
    def committed_offsets(
        self, group: str, tps: Collection[TopicPartition]
    ) -> dict[TopicPartition, CommittedOffset] | None:
        # Not by the admin client, which aborts the process if the coordinator goes away during the call.
        if group not in self._consumers:
            options = self._consumer_options | {"group.id": group, "isolation.level": "read_committed"}
            self._consumers[group] = Consumer(options)
        self._consumers[group].poll(0)
        try:
            found = self._consumers[group].committed([ClientPartition(*tp) for tp in tps], 1)
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise
            return None
        if any(each.error for each in found):
            return None
        marks = (each for each in found if each.offset >= 0)
        return {
            (each.topic, each.partition): CommittedOffset(each.offset, each.metadata or "") for each in marks
        }

    @_translated()
    def group_topics(self, group: str) -> set[str] | None:
        # Not describe_consumer_groups, which aborts the process in the same way.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            groups = self._admin.list_groups(group, timeout=_CALL)
        if any(it.error or (it.members and it.state != "Stable") for it in groups):
            return None
        return {topic for it in groups for member in it.members for topic in _subscribed(member.metadata)}

    def close(self) -> None:
        for consumer in self._consumers.values():
            consumer.close()
        self._admin = None  # it stops when it is freed


def _subscribed(subscription: bytes) -> Iterator[str]:
    """A subscription starts with its version, and then lists its topics."""
    data = io.BytesIO(subscription[2:])
    for _ in range(int.from_bytes(data.read(4))):
        yield data.read(int.from_bytes(data.read(2))).decode(errors="replace")


class _Reader:
    def __init__(self, options: Options) -> None:
        self._positions: dict[TopicPartition, int] = {}
        self._consumer: Any = Consumer(
            options
            | {
                # The library insists on a group. With offsets given and none committed, it goes unused.
                "group.id": "outlier-monitor.reader",
                "isolation.level": "read_committed",
                "auto.offset.reset": "error",
                "enable.partition.eof": True,
                "check.crcs": True,
                "fetch.wait.max.ms": port.FETCH_WAIT_MS,
                "fetch.min.bytes": 256 << 10,
                "fetch.max.bytes": 4 * port.FETCH_BYTES,
                "max.partition.fetch.bytes": port.FETCH_BYTES,
                "fetch.queue.backoff.ms": 10,
            }
        )

    @_translated()
    def follow(self, starts: Mapping[TopicPartition, int]) -> None:
        self._consumer.incremental_assign([ClientPartition(*tp, offset) for tp, offset in starts.items()])
        self._positions |= starts

    @_translated()
    def drop(self, tps: Collection[TopicPartition]) -> None:
        held = [tp for tp in tps if self._positions.pop(tp, None) is not None]
        self._consumer.incremental_unassign([ClientPartition(*tp) for tp in held])

    @_translated()
    def poll(self, seconds: float) -> list[Messages]:
        records = self._consumer.consume(port.POLL_RECORDS, seconds)
        events = list(filter(Message.error, records))
        if events:
            records = [record for record in records if not record.error()]
        found = [_messages(tp, own) for tp, own in _by_partition(records).items()]
        for messages in found:
            self._positions[messages.topic, messages.partition] = messages.offsets[-1] + 1
        for event in events:
            error: Any = event.error()
            if error.code() != KafkaError._PARTITION_EOF:
                if error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                    raise KafkaException(error)
            elif (tp := (event.topic(), event.partition())) in self._positions:
                self._positions[tp] = max(self._positions[tp], event.offset())
        return found

    def position(self, tp: TopicPartition) -> int:
        return self._positions[tp]

    def close(self) -> None:
        self._consumer.close()


def _by_partition(records: list[Any]) -> dict[TopicPartition, list[Any]]:
    """Records come in long runs of one partition, so cut between the runs, not at each record."""
    partitions = np.fromiter(map(Message.partition, records), np.int32, len(records))
    cuts = [0, *(np.flatnonzero(np.diff(partitions)) + 1).tolist(), len(records)]
    found: dict[TopicPartition, list[Any]] = {}
    for start, stop in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        for topic, run in groupby(records[start:stop], Message.topic):
            found.setdefault((str(topic), int(partitions[start])), []).extend(run)
    return found


def _messages(tp: TopicPartition, records: list[Any]) -> Messages:
    columns: Any = (Message.offset, Message.key, Message.value)
    offsets, keys, values = (list(map(column, records)) for column in columns)
    timestamps = list(map(itemgetter(1), map(Message.timestamp, records)))
    return Messages(*tp, offsets, timestamps, keys, values, lambda index: records[index].headers() or ())


class _Member:
    def __init__(self, consumer: Any, topic: str, on_gain: OnPartitions, on_loss: OnPartitions) -> None:
        self._consumer, self._has_joined = consumer, False

        def assigned(_: Any, tps: list[Any]) -> None:
            consumer.incremental_assign(tps)
            consumer.pause(tps)
            on_gain([tp.partition for tp in tps])
            self._has_joined = True

        def revoked(_: Any, tps: list[Any]) -> None:
            on_loss([tp.partition for tp in tps])
            self._has_joined = False

        consumer.subscribe([topic], on_assign=assigned, on_revoke=revoked, on_lost=revoked)

    @_translated()
    def poll(self) -> object | None:
        event = self._consumer.poll(0.1)
        if event is not None and event.error():
            raise KafkaException(event.error())
        group_metadata: object = self._consumer.consumer_group_metadata()
        # An expelled member has no id, and the broker would accept its offsets from anyone.
        return group_metadata if self._has_joined and self._consumer.memberid() else None

    @_translated()
    def commit(self, offsets: Mapping[TopicPartition, CommittedOffset]) -> None:
        marks = [ClientPartition(*tp, *committed) for tp, committed in offsets.items()]
        for each in self._consumer.commit(offsets=marks, asynchronous=False):
            if each.error:
                raise KafkaException(each.error)

    def close(self) -> None:
        self._consumer.close()


class _Writer:
    def __init__(self, options: Options, transactional_id: str | None, timeout: float) -> None:
        self._timeout = timeout
        failures: list[KafkaError] = []
        self._failures = failures
        options = options | {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # as the other client's, so that a key keeps its partition
            "message.max.bytes": port.LARGEST_MESSAGE,
            "batch.size": 256 << 10,
            "queue.buffering.max.messages": 0,
            "retry.backoff.ms": 20,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        if transactional_id:
            options |= {"transactional.id": transactional_id, "transaction.timeout.ms": int(timeout * 1000)}
        self._producer: Any = Producer(options)
        if transactional_id:
            self._producer.init_transactions(timeout)

    @_translated()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @_translated()
    def write(self, messages: Iterable[Outgoing]) -> None:
        produce = self._producer.produce
        for topic, partition, key, value in messages:
            produce(topic, value, key, -1 if partition is None else partition)
        if self._producer.flush(self._timeout):
            raise KafkaTrouble(f"Kafka did not take our records within {self._timeout:.0f} s")
        if self._failures:
            raise KafkaException(self._failures[0])

    @_translated()
    def commit(self, offsets: Mapping[TopicPartition, int], group_metadata: object) -> None:
        marks = [ClientPartition(*tp, offset) for tp, offset in offsets.items()]
        self._producer.send_offsets_to_transaction(marks, group_metadata, self._timeout)
        self._producer.commit_transaction(self._timeout)

    def close(self) -> None:
        self._producer.purge(blocking=False)
