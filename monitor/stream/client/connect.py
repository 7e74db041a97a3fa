"""Choose the client that the config names."""

from collections.abc import Iterator
from contextlib import contextmanager

from monitor.core.errors import MonitorError
from monitor.stream.client.credentials import oauth_token, tls_context
from monitor.stream.client.port import CALL_SECONDS, Admin, Client, KafkaTrouble
from monitor.stream.client.watchdog import within
from monitor.stream.settings import KafkaSettings


def connect(settings: KafkaSettings) -> Client:
    """Check what can be checked here, since a client would only report a failed connection."""
    client = client_for(settings)
    if settings.sasl and settings.sasl.token_url:
        oauth_token(settings.sasl)
    return client


def client_for(settings: KafkaSettings) -> Client:
    """Load the client and the files that the settings name. Nothing goes over the network."""
    if settings.tls:
        tls_context(settings.tls)
    if settings.sasl and settings.sasl.token_file:
        oauth_token(settings.sasl)
    if settings.client == "kafka-python":
        from monitor.stream.client.kafka_python import KafkaPythonClient

        return KafkaPythonClient(settings)
    try:
        from monitor.stream.client.confluent import ConfluentClient
    except ModuleNotFoundError:
        raise MonitorError("kafka.client: confluent needs `pip install outlier-monitor[confluent]`") from None
    return ConfluentClient(settings)


def first_contact(client: Client, settings: KafkaSettings) -> Admin:
    """Return an admin that has reached the cluster."""
    with reaching(settings):
        admin = within(2 * CALL_SECONDS, client.admin)
        within(2 * CALL_SECONDS, admin.brokers)
    return admin


@contextmanager
def reaching(settings: KafkaSettings) -> Iterator[None]:
    """At the start, trouble most likely lies in the config. Say so, in one line."""
    try:
        yield
    except KafkaTrouble as trouble:
        raise KafkaTrouble(
            f"cannot reach Kafka at {settings.bootstrap_servers} ({trouble}). "
            "Check that it runs, and kafka.bootstrap_servers, kafka.tls and kafka.sasl."
        ) from None
