"""Fetch schemas from a Schema Registry. Only its own "not found" blames a record: all else is an outage."""

import base64
import http.client
import ssl
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

import msgspec

from monitor.core.errors import MonitorError, UnavailableError
from monitor.records.formats.base import PayloadError
from monitor.records.options import Registry

_TIMEOUT = 5.0
_LARGEST_ANSWER = 1 << 24
_MOST_REFERENCES = 200
_NOT_FOUND = (40401, 40402, 40403)
"""The subject, the version, the schema. A proxy's 404, or one for a wrong URL, has no such code."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct):
    schema: str
    kind: str = msgspec.field(default="AVRO", name="schemaType")
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int = 0


@dataclass(frozen=True, slots=True)
class Named:
    name: str
    """As the schema that refers to it calls it."""
    text: str


class RegistryClient:
    def __init__(self, settings: Registry) -> None:
        self._url = urlsplit(settings.url)
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.get_secret_value().strip()}"
        elif settings.username:
            pair = f"{settings.username}:{settings.password.get_secret_value() if settings.password else ''}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        try:
            self._tls = (
                ssl.create_default_context(cafile=settings.ca_file) if self._url.scheme == "https" else None
            )
        except OSError as error:
            raise MonitorError(f"records.registry.ca_file: cannot use {settings.ca_file}: {error}") from None

    def with_references(self, path: str, serialized: bool = False) -> list[Named]:
        """Return a schema last, after all that it refers to, each after those that it needs."""
        found: list[Named] = []
        seen = set()

        def visit(name: str, path: str) -> None:
            seen.add(name)
            if len(seen) > _MOST_REFERENCES:
                raise PayloadError(f"it refers to more than {_MOST_REFERENCES} other schemas")
            schema = self.schema(f"{path}?deleted=true" + "&format=serialized" * serialized)
            for each in schema.references or ():
                if each.name not in seen:
                    visit(each.name, f"subjects/{quote(each.subject, safe='')}/versions/{each.version}")
            found.append(Named(name, schema.schema))

        visit("", path)
        return found

    def schema(self, path: str) -> Schema:
        status, body = self._get(path)
        try:
            if status == http.client.OK:
                return msgspec.json.decode(body, type=Schema)
            if (
                status == http.client.NOT_FOUND
                and msgspec.json.decode(body, type=_Refusal).error_code in _NOT_FOUND
            ):
                raise PayloadError("the registry does not have it")
        except (ValueError, RecursionError):
            pass
        if status in (http.client.UNAUTHORIZED, http.client.FORBIDDEN):
            raise self._outage(f"refused us with HTTP {status}. Check the credentials in records.registry")
        raise self._outage(f"gave no schema, with HTTP {status}. If this lasts, check records.registry.url")

    def _get(self, path: str) -> tuple[int, bytes]:
        """No redirect is followed, so the credentials go to the configured host alone."""
        try:
            connection = (
                http.client.HTTPSConnection(self._url.netloc, timeout=_TIMEOUT, context=self._tls)
                if self._tls
                else http.client.HTTPConnection(self._url.netloc, timeout=_TIMEOUT)
            )
            try:
                connection.request("GET", f"{self._url.path.rstrip('/')}/{path}", headers=self._headers)
                response = connection.getresponse()
                return response.status, response.read(_LARGEST_ANSWER)
            finally:
                connection.close()
        except (OSError, http.client.HTTPException) as error:
            raise self._outage(f"did not answer: {error}") from None
        except ValueError:  # its text would quote the header
            raise MonitorError("records.registry has a character that HTTP does not allow there") from None

    def _outage(self, what: str) -> UnavailableError:
        return UnavailableError(f"the Schema Registry at {self._url.netloc} {what}")
