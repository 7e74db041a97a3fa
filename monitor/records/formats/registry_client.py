"""Fetch schemas from a Schema Registry. Only its own "not found" blames a record: all else is an outage."""

from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote, urlsplit

import msgspec

from monitor.core.errors import UnavailableError
from monitor.core.http import HttpClient, RefusedError, authorization
from monitor.records.formats.base import PayloadError
from monitor.records.options import Registry

_TIMEOUT = 5.0
_MOST_REFERENCES = 200
_CHECK_URL = "If this lasts, check records.registry.url"
_NOT_FOUND = (40401, 40402, 40403)
"""The subject, the version, the schema. A proxy's 404, or one for a wrong URL, has no such code."""


class UnknownSchemaError(PayloadError):
    pass


class ServerError(UnavailableError):
    pass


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
        self._url = settings.url.rstrip("/")
        headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        headers |= authorization(settings.username or None, settings.password, settings.token)
        self._http = HttpClient("records.registry", headers, _TIMEOUT, settings.ca_file, use_proxy=False)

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
        try:
            return msgspec.json.decode(self._get(path), type=Schema)
        except (ValueError, RecursionError):
            raise self.outage(f"gave no schema. {_CHECK_URL}") from None

    def outage(self, what: str) -> UnavailableError:
        return UnavailableError(f"the Schema Registry at {urlsplit(self._url).netloc} {what}")

    def _get(self, path: str) -> bytes:
        try:
            return self._http.request(f"{self._url}/{path}")
        except RefusedError as error:
            if error.code == HTTPStatus.NOT_FOUND and self._means_no_schema(path, error.body):
                raise UnknownSchemaError("the registry does not have it") from None
            advice = "Check the credentials in records.registry" if error.code in (401, 403) else _CHECK_URL
            kind = ServerError if error.code == HTTPStatus.INTERNAL_SERVER_ERROR else UnavailableError
            raise kind(f"the Schema Registry at {error}. {advice}") from None
        except UnavailableError as error:
            raise UnavailableError(f"the Schema Registry at {error}") from None

    def _means_no_schema(self, path: str, answer: bytes) -> bool:
        with suppress(ValueError, RecursionError):
            if msgspec.json.decode(answer, type=_Refusal).error_code in _NOT_FOUND:
                return True
        # A registry that knows no GUIDs answers as a wrong URL does. Only the registry has this other page.
        return path.startswith("schemas/guids/") and b"AVRO" in self._get("schemas/types")
