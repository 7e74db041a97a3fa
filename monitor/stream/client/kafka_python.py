"""The port on kafka-python, the default client."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    errors,
)
from kafka import TopicPartition as ClientPartition
from kafka.admin import ConfigResource, OffsetSpec, OffsetTimestamp
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.structs import MemberState

from monitor.core.types import Messages
from monitor.stream.client import port
from monitor.stream.client.credentials import oauth_token, security_protocol, tls_context
from monitor.stream.client.port import (
    CommittedOffset,
    Edge,
    OnPartitions,
    Outgoing,
    TopicPartition,
)
from monitor.stream.client.refusals import advice_on, translated
from monitor.stream.settings import KafkaSettings, SaslSettings

Options = dict[str, Any]

_CALL_MS = int(port.CALL_SECONDS * 1000)
_COLUMNS = [attrgetter(name) for name in ("offset", "timestamp", "key", "value")]


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        text = " ".join(str(error).replace("KafkaConnectionError: ", "").split()) or type(error).__name__
        raise translated(text, text) from None


class _BestCause(logging.Handler):
    """A failed bootstrap raises a timeout. A wrong password or certificate shows only in the client's log."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        causes = [each for each in (*(record.args or ()), self.cause) if isinstance(each, Exception)]
        self.cause = max(causes, key=_how_telling, default=None)


def _how_telling(cause: Exception) -> tuple[bool, bool]:
    """An attempt may be cut short by the deadline or by the broker, and then says less than the others."""
    is_timeout = isinstance(cause, errors.KafkaTimeoutError | errors.RequestTimedOutError)
    return advice_on(str(cause)) is not None or "SSL" in str(cause), not is_timeout


@contextmanager
def _with_the_true_cause(signs_in: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("kafka.net.manager"), _BestCause()
    logger.addHandler(handler)
    try:
        yield
    except errors.KafkaTimeoutError as timeout:
        cause = str(handler.cause or timeout)
        if signs_in and "socket disconnected" in cause:
            # A broker hangs up right after it refuses a password, and a busy client drops the refusal unread.
            cause += ", as it is when authentication fails"
        raise errors.KafkaConnectionError(cause) from None
    finally:
        logger.removeHandler(handler)


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: SaslSettings) -> None:
        self._sasl = sasl

    def token(self) -> str:
        return oauth_token(self._sasl)

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions


class KafkaPythonClient:
    def __init__(self, settings: KafkaSettings) -> None:
        self._session_ms = int(settings.session_timeout * 1000)
        self._options: Options = {
            "bootstrap_servers": settings.bootstrap_servers.split(","),
            "client_id": "outlier-monitor",
            "bootstrap_timeout_ms": _CALL_MS,
            "reconnect_backoff_max_ms": 1000,
            "security_protocol": security_protocol(settings),
            "ssl_context": settings.tls and tls_context(settings.tls),
        }
        if sasl := settings.sasl:
            self._options |= {
                "sasl_mechanism": sasl.mechanism,
                "sasl_plain_username": sasl.username,
                "sasl_plain_password": sasl.password and sasl.password.get_secret_value(),
                "sasl_oauth_token_provider": _Tokens(sasl),
            }
        self._data_options = self._options | {"allow_auto_create_topics": False, "metrics_enabled": False}
        self._consumer_options = self._data_options | {"enable_auto_commit": False}

    @_translated()
    def admin(self) -> port.Admin:
        with _with_the_true_cause(signs_in="sasl_mechanism" in self._options):
            return _Admin(self._options, self._consumer_options)

    @_translated()
    def reader(self) -> port.Reader:
        return _Reader(self._consumer_options)

    @_translated()
    def member(self, group: str, topic: str, on_gain: OnPartitions, on_loss: OnPartitions) -> port.Member:
        consumer = KafkaConsumer(
            **self._consumer_options,
            group_id=group,
            session_timeout_ms=self._session_ms,
            heartbeat_interval_ms=min(1000, self._session_ms // 4),
            # Also how long a rebalance waits for a member that is stuck.
            max_poll_interval_ms=max(self._session_ms, 3 * _CALL_MS),
            partition_assignment_strategy=[CooperativeStickyAssignor],
        )
        return _Member(consumer, topic, on_gain, on_loss)

    @_translated()
    def writer(self, transactional_id: str | None = None, timeout: float = port.CALL_SECONDS) -> port.Writer:
        producer = KafkaProducer(
            **self._data_options,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(timeout * 1000),
            max_block_ms=_CALL_MS,
            max_request_size=port.LARGEST_REQUEST,
            batch_size=256 << 10,
            # `write` flushes, so lingering delays nothing. It keeps the sender from taking the GIL early.
            linger_ms=1000,
            retry_backoff_ms=20,
        )
        # One setting limits both. The sender has its copy, for requests; this one is for a single message.
        producer.config["max_request_size"] = port.LARGEST_MESSAGE
        if transactional_id:
            producer.init_transactions()
        return _Writer(producer)


class _Admin:
    def __init__(self, options: Options, consumer_options: Options) -> None:
        self._admin = KafkaAdminClient(**options, request_timeout_ms=_CALL_MS)
        self._consumer_options = consumer_options
        self._consumers: dict[str, Any] = {}

    @_translated()
    def describe(self, topic: str) -> port.TopicInfo | None:
        (found,) = self._admin.describe_topics([topic])
        if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            return None
        if found["error_code"]:
            raise errors.for_code(found["error_code"])(topic)
        digits = (found.get("topic_id") or "").replace("-", "")
        return port.TopicInfo(port.topic_id(digits), len(found["partitions"]))

    @_translated()
    def configs(self, topic: str) -> dict[str, str]:
        found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    @_translated()
    def brokers(self) -> int:
        # The public `describe_cluster` fails on the reply of a broker before 3.7.
        return len(self._admin._manager.run(self._admin._get_cluster_metadata, [])["brokers"])

    @_translated()
    def create(self, topic: str, partitions: int, replicas: int, configs: Mapping[str, str]) -> None:
        wanted = {"num_partitions": partitions, "replication_factor": replicas, "configs": dict(configs)}
        with suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: wanted})

    @_translated()
    def grow(self, topic: str, partitions: int) -> None:
        self._admin.create_partitions({topic: partitions})

    @_translated()
    def offsets(self, tps: Collection[TopicPartition], at: Edge | int) -> dict[TopicPartition, int]:
        edge = OffsetSpec.EARLIEST if at == "first" else OffsetSpec.LATEST
        spec = OffsetTimestamp(at) if isinstance(at, int) else edge
        isolation = "read_committed" if at == "committed_end" else "read_uncommitted"
        wanted = {ClientPartition(*tp): spec for tp in tps}
        found = self._admin.list_partition_offsets(wanted, isolation, _CALL_MS)
        return {tp: found[tp].offset for tp in tps}

    @_translated()
    def committed_offsets(
        self, group: str, tps: Collection[TopicPartition]
    ) -> dict[TopicPartition, CommittedOffset] | None:
        # Only a read_committed consumer can ask for offsets that no open transaction will change.
        if group not in self._consumers:
            options = self._consumer_options | {"group_id": group, "isolation_level": "read_committed"}
            self._consumers[group] = KafkaConsumer(**options)
        committed = self._consumers[group].committed
        try:
            found = {tp: committed(ClientPartition(*tp), True, timeout_ms=1000) for tp in tps}
        except errors.KafkaTimeoutError:
            return None
        return {tp: CommittedOffset(each.offset, each.metadata or "") for tp, each in found.items() if each}

    @_translated()
    def group_topics(self, group: str) -> set[str] | None:
        found = self._admin.describe_groups([group])[group]
        if found["members"] and found["group_state"] != "Stable":
            return None
        assignments = (member["member_assignment"] for member in found["members"])
        return {each["topic"] for it in assignments if it for each in it["assigned_partitions"]}

    def close(self) -> None:
        for client in (self._admin, *self._consumers.values()):
            client.close()


class _Reader:
    def __init__(self, options: Options) -> None:
        self._consumer = KafkaConsumer(
            **options,
            isolation_level="read_committed",
            auto_offset_reset="none",
            fetch_max_wait_ms=port.FETCH_WAIT_MS,
            fetch_min_bytes=256 << 10,
            fetch_max_bytes=4 * port.FETCH_BYTES,
            max_partition_fetch_bytes=port.FETCH_BYTES,
            max_poll_records=port.POLL_RECORDS,
            request_timeout_ms=_CALL_MS,
        )

    @_translated()
    def follow(self, starts: Mapping[TopicPartition, int]) -> None:
        self._consumer.assign([*self._consumer.assignment(), *(ClientPartition(*tp) for tp in starts)])
        for tp, offset in starts.items():
            self._consumer.seek(ClientPartition(*tp), offset)

    @_translated()
    def drop(self, tps: Collection[TopicPartition]) -> None:
        self._consumer.assign([each for each in self._consumer.assignment() if each not in tps])

    @_translated()
    def poll(self, seconds: float) -> list[Messages]:
        return [_messages(tp, records) for tp, records in self._consumer.poll(seconds * 1000).items()]

    @_translated()
    def position(self, tp: TopicPartition) -> int:
        return int(self._consumer.position(ClientPartition(*tp), _CALL_MS))

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)


def _messages(tp: TopicPartition, records: list[Any]) -> Messages:
    offsets, timestamps, keys, values = (list(map(column, records)) for column in _COLUMNS)
    return Messages(*tp, offsets, timestamps, keys, values, lambda index: records[index].headers)


class _Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any, topic: str, on_gain: OnPartitions, on_loss: OnPartitions) -> None:
        self._consumer, self._on_gain, self._on_loss = consumer, on_gain, on_loss
        consumer.subscribe([topic], listener=self)
        # A leader that has not heard of the topic yet would assign nothing.
        consumer.partitions_for_topic(topic)

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._on_gain([partition for _, partition in assigned])

    def on_partitions_revoked(self, revoked: Collection[ClientPartition]) -> None:
        self._on_loss([partition for _, partition in revoked])

    on_partitions_lost = on_partitions_revoked

    @_translated()
    def poll(self) -> object | None:
        self._consumer.poll(200)
        group_metadata = self._consumer.group_metadata()
        if group_metadata.state == MemberState.REBALANCING:
            # A leader that joins because topics changed loses that reason once it has made the assignment.
            # If no poll is under way when the join ends, kafka-python would then never complete it.
            self._consumer._coordinator.request_rejoin()
        # An expelled member reads generation -1, which the broker would accept from anyone.
        return (
            group_metadata
            if group_metadata.state == MemberState.STABLE and group_metadata.generation_id >= 0
            else None
        )

    @_translated()
    def commit(self, committed_offsets: Mapping[TopicPartition, CommittedOffset]) -> None:
        offsets = {
            ClientPartition(*tp): OffsetAndMetadata(*each, -1) for tp, each in committed_offsets.items()
        }
        self._consumer.commit(offsets, _CALL_MS)

    def close(self) -> None:
        self._consumer.close(timeout_ms=2000)


class _Writer:
    def __init__(self, producer: Any) -> None:
        self._producer = producer

    @_translated()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @_translated()
    def write(self, messages: Iterable[Outgoing]) -> None:
        send = self._producer.send
        futures = [send(topic, value, key, None, partition) for topic, partition, key, value in messages]
        self._producer.flush()
        for future in futures:
            if not future.succeeded():
                future.get(port.CALL_SECONDS)

    @_translated()
    def commit(self, offsets: Mapping[TopicPartition, int], group_metadata: object) -> None:
        marks = {ClientPartition(*tp): OffsetAndMetadata(offset, "", -1) for tp, offset in offsets.items()}
        self._producer.send_offsets_to_transaction(marks, group_metadata)
        self._producer.commit_transaction()

    def close(self) -> None:
        # Its flush raises on unsent records, before anything is closed. Those expire in time.
        try:
            self._producer.close(1)
        except errors.KafkaTimeoutError:
            self._producer.close()
