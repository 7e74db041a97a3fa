"""Post JSON to a receiver. Messages show only a URL's host, since its path can be a secret."""

import base64
import ssl
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

import msgspec

from monitor.core.errors import MonitorError, UnavailableError
from monitor.export.settings import ReceiverSettings


class RefusedError(UnavailableError):
    """The receiver answered, but not with success."""

    def __init__(self, host: str, code: int) -> None:
        super().__init__(f"{host} answered HTTP {code}")
        self.code = code


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        """Following one would drop the body, look like success, and hand the credentials to another host."""


class Poster:
    def __init__(self, settings: ReceiverSettings) -> None:
        self._timeout = settings.timeout
        self._headers = {"Content-Type": "application/json", "User-Agent": "outlier-monitor"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
        if settings.password is not None:
            pair = f"{settings.username}:{settings.password.get_secret_value()}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        self._headers |= {name: value.get_secret_value() for name, value in settings.headers.items()}
        try:
            trust = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise MonitorError(
                f"notify: cannot use ca_file {settings.ca_file}: {error.strerror}. Name a PEM file."
            ) from None
        self._opener = build_opener(_NoRedirects, HTTPSHandler(context=trust))

    def post(self, url: str, body: object) -> None:
        """Raise UnavailableError unless the receiver took it."""
        host = urlsplit(url).netloc
        request = Request(url, msgspec.json.encode(body), self._headers)
        try:
            self._opener.open(request, timeout=self._timeout).close()
        except HTTPError as error:
            error.close()
            raise RefusedError(host, error.code) from None
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise UnavailableError(f"{host} did not answer: {cause!r}") from None
