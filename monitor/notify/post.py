"""Post JSON to a receiver."""

import msgspec

from monitor.core.http import HttpClient, authorization
from monitor.export.settings import ReceiverSettings


class Poster:
    def __init__(self, settings: ReceiverSettings) -> None:
        headers = {"Content-Type": "application/json"}
        headers |= authorization(settings.username, settings.password, settings.token)
        headers |= {name: value.get_secret_value() for name, value in settings.headers.items()}
        self._client = HttpClient("notify", headers, settings.timeout, settings.ca_file)

    def post(self, url: str, body: object) -> None:
        """Raise UnavailableError unless the receiver took it."""
        self._client.request(url, msgspec.json.encode(body))
