"""Post JSON to a receiver, in requests no larger than it can take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import Message
from http import HTTPStatus

import msgspec

from monitor.core.errors import UnavailableError
from monitor.core.http import HttpClient, RefusedError, authorization
from monitor.export.settings import ReceiverSettings

_TOO_SLOW = HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.GATEWAY_TIMEOUT


class Poster:
    def __init__(self, settings: ReceiverSettings) -> None:
        headers = {"Content-Type": "application/json"}
        headers |= authorization(settings.username, settings.password, settings.token)
        headers |= {name: value.get_secret_value() for name, value in settings.headers.items()}
        self._client = HttpClient("notify", headers, settings.timeout, settings.ca_file)

    def post(self, url: str, body: object) -> Message:
        """Return the answer's headers. Raise UnavailableError unless the receiver took it."""
        return self._client.exchange(url, msgspec.json.encode(body))[1]


class BatchSize:
    """Halved when a request is too large or takes too long, and doubled again when one is quick."""

    def __init__(self, most: int, timeout: float) -> None:
        self.alerts = self._most = most
        self._timeout, self._quick = timeout, timeout / 4

    @contextmanager
    def request(self, alerts: int) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except UnavailableError as error:
            code, seconds = (
                error.code if isinstance(error, RefusedError) else None,
                time.monotonic() - started,
            )
            if code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                self.alerts = self._most = max(1, alerts // 2)
            elif code in _TOO_SLOW or seconds >= 0.9 * self._timeout:
                # A proxy may have less patience than we do.
                self.alerts, self._quick = max(1, alerts // 2), min(seconds, self._timeout) / 4
            raise
        if alerts >= self.alerts and time.monotonic() - started < self._quick:
            self.alerts = min(2 * self.alerts, self._most)
