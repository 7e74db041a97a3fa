"""The `http:` and `notify:` sections of the config."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from monitor.config.section import Duration, Section, Url, check_url
from monitor.core.types import BUILT_IN_LABELS

_LISTEN = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})")


def _check_listen(text: str) -> str:
    if not (match := _LISTEN.fullmatch(text)) or int(match[2]) > 65535:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:9464, or 0.0.0.0:9464 for every interface")
    return text


def _check_secret_url(url: SecretStr) -> SecretStr:
    check_url(url.get_secret_value())
    return url


def _check_header_value(secret: SecretStr) -> SecretStr:
    # A secret read from a file ends in a newline.
    text = secret.get_secret_value().strip()
    if not re.fullmatch(r"[ -~]+", text):
        raise ValueError("expected one line of ASCII text")
    return SecretStr(text)


def _check_label_name(name: str) -> str:
    if name in BUILT_IN_LABELS or not re.fullmatch(r"[a-zA-Z]\w*", name, re.ASCII):
        raise ValueError(f"expected a Prometheus label name other than {', '.join(sorted(BUILT_IN_LABELS))}")
    return name


HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[SecretStr, AfterValidator(_check_header_value)]
Period = Annotated[Duration, Field(gt=0)]


class HttpSettings(Section):
    listen: Annotated[str, AfterValidator(_check_listen)] = "127.0.0.1:9464"
    """Where /metrics, /healthz, /readyz and the status page are served. Port 0 takes any free port."""
    external_url: Url | None = None
    """The status page's address as people reach it, for the links in notifications."""
    max_key_series: int = Field(default=500, ge=0)
    """How many keys, and how many incidents, get series of their own on each worker."""
    peak_window: Period = 60.0
    """How long a peak or a brief incident stays in the metrics. Keep it above the scrape interval."""
    history_step: Period = 10.0
    """The record time that one point of a key's chart covers."""
    stall_after: Period = 120.0
    """/healthz fails when the loop has made no progress for this long."""

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])


class ReceiverSettings(Section):
    """How to reach a receiver of notifications."""

    token: HeaderValue | None = None
    """Sent as `Authorization: Bearer`."""
    username: str | None = None
    password: SecretStr | None = None
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    ca_file: Path | None = None
    """Trusted in place of the system's certificate authorities."""
    timeout: Period = 10.0

    @model_validator(mode="after")
    def _one_way_to_authenticate(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("expected both username and password, or neither")
        if self.token and self.username:
            raise ValueError("expected either a token or a username and password, not both")
        return self


class AlertmanagerSettings(ReceiverSettings):
    urls: Annotated[
        tuple[Url, ...],
        BeforeValidator(lambda urls: [urls] if isinstance(urls, str) else urls),
        Field(min_length=1),
    ]
    """Every instance of the cluster, not a load balancer in front of them."""
    labels: dict[Annotated[str, AfterValidator(_check_label_name)], str] = Field(default_factory=dict)
    """Added to every alert, for routing."""
    resend_interval: Annotated[Period, Field(le=300)] = 60.0
    min_firing: Annotated[Duration, Field(le=600)] = 60.0
    """How long a brief incident is kept firing. Below the route's `group_wait`, it pages nobody."""


class WebhookSettings(ReceiverSettings):
    url: Annotated[SecretStr, AfterValidator(_check_secret_url)]
    """Kept secret, because many services put their key in the path."""
    group_wait: Duration = 2.0
    """How long an alert waits for others to join its request."""
    group_interval: Duration = 10.0
    """The least time between two requests, unless one is full."""
    max_alerts: int = Field(default=1000, ge=1)
    """Alerts in one request."""


class NotifySettings(Section):
    alertmanager: AlertmanagerSettings | None = None
    webhook: WebhookSettings | None = None
    link: Url | None = None
    """Where a notification links to, with `{key}` and `{incident}`. By default, the incident's page."""

    @property
    def enabled(self) -> bool:
        return bool(self.alertmanager or self.webhook)
