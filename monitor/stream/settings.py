"""The `kafka:`, `alerts:` and `state:` sections of the config."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from monitor.config.section import Duration, Section, check_url


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,219}", name):
        raise ValueError("expected up to 220 letters, digits, dots, dashes and underscores")
    return name


def _check_servers(text: str) -> str:
    servers = [server.strip() for server in text.split(",")]
    for server in servers:
        if (
            not (match := re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", server))
            or int(match[2]) > 65535
        ):
            raise ValueError("expected HOST:PORT, or several separated by commas, such as kafka-1:9092")
    return ",".join(servers)


def _check_token_url(url: str) -> str:
    parts = urlsplit(check_url(url))
    is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (parts.scheme == "https" or is_local):
        raise ValueError("expected an https:// URL")
    return url


KafkaName = Annotated[str, AfterValidator(_check_name)]
ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]
Servers = Annotated[
    str,
    BeforeValidator(lambda given: ",".join(map(str, given)) if isinstance(given, list) else given),
    AfterValidator(_check_servers),
]


class TlsSettings(Section):
    """The broker's certificate and host name are always verified."""

    ca_file: Path | None = None
    """Trusted in place of the system's certificate authorities."""
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None

    @model_validator(mode="after")
    def _certificate_has_its_key(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("expected both cert_file and key_file, or neither")
        return self


class SaslSettings(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
    username: str | None = None
    """With `token_url`, the client id."""
    password: SecretStr | None = None
    """With `token_url`, the client secret."""
    token_file: Path | None = None
    """Read again for each connection, so that a rotated token is picked up."""
    token_url: Annotated[str, AfterValidator(_check_token_url)] | None = None
    scope: str | None = None
    extensions: dict[ExtensionName, ExtensionValue] = Field(default_factory=dict)
    """Sent with the token (RFC 7628)."""

    @model_validator(mode="after")
    def _has_its_credentials(self) -> Self:
        if (self.mechanism == "OAUTHBEARER") != (bool(self.token_file) + bool(self.token_url)):
            raise ValueError("expected one of token_file and token_url with OAUTHBEARER, and neither without")
        if self.extensions and self.mechanism != "OAUTHBEARER":
            raise ValueError("expected extensions only with OAUTHBEARER")
        if not (self.token_file or (self.username and self.password)):
            raise ValueError("expected a username and a password")
        return self


class KafkaSettings(Section):
    bootstrap_servers: Servers
    topic: KafkaName
    start: Literal["earliest", "latest"] = "earliest"
    """Only for a group with no offsets."""
    partitioned_by_key: bool = False
    """States that all records of a key already arrive in one partition."""
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    tls: TlsSettings | None = None
    sasl: SaslSettings | None = None
    session_timeout: Annotated[Duration, Field(ge=1, le=600)] = 15.0
    """How long a dead worker keeps its partitions."""
    give_up_after: Annotated[Duration, Field(ge=10)] = 300.0
    """How long Kafka may be out of reach before the monitor exits."""
    repartition_topic: KafkaName | None = None
    commands_topic: KafkaName | None = None

    @model_validator(mode="before")
    @classmethod
    def _encrypt_credentials_unless_told(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        tls = given.get("tls", bool(given.get("sasl")))
        switches: dict[str, Any] = {"true": {}, "false": None}
        return given | {"tls": switches.get(str(tls).lower(), tls)}


class AlertsSettings(Section):
    topic: KafkaName | None = None
    scores_topic: KafkaName | None = None
    dead_letters_topic: KafkaName | None = None
    incidents_topic: KafkaName | None = None


class StateSettings(Section):
    topic: KafkaName | None = None
    baseline: Path | None = None
    """A state file. A key that appears for the first time starts from its model there."""


class Topics(NamedTuple):
    input: str
    alerts: str
    dead_letters: str
    state: str
    repartition: str
    commands: str
    scores: str | None
    incidents: str
    incident_index: str

    @classmethod
    def named(cls, name: str, kafka: KafkaSettings, alerts: AlertsSettings, state: StateSettings) -> Self:
        incidents = alerts.incidents_topic or f"{name}.incidents"
        return cls(
            kafka.topic,
            alerts.topic or f"{name}.alerts",
            alerts.dead_letters_topic or f"{name}.dead-letters",
            state.topic or f"{name}.state",
            kafka.repartition_topic or f"{name}.repartition",
            kafka.commands_topic or f"{name}.commands",
            alerts.scores_topic,
            incidents,
            f"{incidents}-index",
        )
