"""The HTTP client, for receivers, registries and token endpoints.

A message shows only a URL's host, since its path can be a secret. No redirect is followed: that would drop
the body, look like success, and hand the credentials to another host.
"""

import base64
import ssl
from collections.abc import Mapping
from email.message import Message
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener

from pydantic import SecretStr

from monitor.core.errors import MonitorError, UnavailableError

_LARGEST_ANSWER = 1 << 24


class RefusedError(UnavailableError):
    """The server answered, but not with success."""

    def __init__(self, host: str, code: int, body: bytes) -> None:
        super().__init__(f"{host} answered HTTP {code}")
        self.code, self.body = code, body


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        pass


def verifying_context(section: str, ca_file: Path | None) -> ssl.SSLContext:
    """Return a TLS context that verifies the chain and the host name."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise MonitorError(
            f"{section}: cannot load ca_file {ca_file}: {error.strerror}. Name a PEM file."
        ) from None
    # From 3.13, Python also demands extensions that many private authorities omit, Strimzi's among them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def authorization(
    username: str | None, password: SecretStr | None, token: SecretStr | None = None
) -> dict[str, str]:
    """Return the header for a bearer token or for Basic authentication, if either is given."""
    if token:
        return {"Authorization": f"Bearer {token.get_secret_value().strip()}"}
    if username is None:
        return {}
    pair = f"{username}:{password.get_secret_value() if password else ''}"
    return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


class HttpClient:
    def __init__(
        self,
        section: str,
        headers: Mapping[str, str],
        timeout: float,
        ca_file: Path | None = None,
        use_proxy: bool = True,
    ) -> None:
        """`section` is where the config describes the server. A proxy is one that the environment names."""
        self._section, self._timeout = section, timeout
        self._headers = {"User-Agent": "outlier-monitor", **headers}
        tls = HTTPSHandler(context=verifying_context(section, ca_file))
        self._opener = build_opener(_NoRedirects, tls, ProxyHandler(None if use_proxy else {}))

    def request(self, url: str, body: bytes | None = None) -> bytes:
        """GET, or POST a body. Return the answer, or raise UnavailableError."""
        return self.exchange(url, body)[0]

    def exchange(self, url: str, body: bytes | None) -> tuple[bytes, Message]:
        """Like `request`, with the answer's headers too."""
        host = urlsplit(url).netloc
        try:
            try:
                with self._opener.open(Request(url, body, self._headers), timeout=self._timeout) as response:
                    return bytes(response.read(_LARGEST_ANSWER)), response.headers
            except HTTPError as error:
                with error:
                    raise RefusedError(host, error.code, error.read(_LARGEST_ANSWER)) from None
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise UnavailableError(f"{host} did not answer: {cause!r}") from None
        except ValueError:  # its text would quote the header
            raise MonitorError(f"{self._section} has a character that HTTP does not allow there") from None
