"""Fetch schemas from a Schema Registry. Only its own "not found" blames a record: all else is an outage."""

from contextlib import suppress
from dataclasses import dataclass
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
            return msgspec.json.decode(self._http.request(f"{self._url}/{path}"), type=Schema)
        except RefusedError as error:
            with suppress(ValueError, RecursionError):
                code = msgspec.json.decode(error.body, type=_Refusal).error_code
                if error.code == 404 and code in _NOT_FOUND:
                    raise PayloadError("the registry does not have it") from None
            advice = "Check the credentials in records.registry" if error.code in (401, 403) else _CHECK_URL
            problem = f"{error}. {advice}"
        except UnavailableError as error:
            problem = str(error)
        except (ValueError, RecursionError):
            problem = f"{urlsplit(self._url).netloc} gave no schema. {_CHECK_URL}"
        raise UnavailableError(f"the Schema Registry at {problem}")
