"""Avro, JSON Schema and Protobuf in the Schema Registry's framing: a zero byte, a schema's id, the body.

In the newer framing the body stands alone, and a header holds the byte 1 and the schema's GUID.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from monitor.core.types import Codes, Messages
from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.connect import key_text, row_of_change
from monitor.records.formats.json import Json
from monitor.records.formats.registry_client import UnknownSchemaError
from monitor.records.formats.schema_cache import Reader, shared_cache
from monitor.records.settings import RecordsSettings

_ID_LENGTHS = {b"\x00": 5, b"\x01": 17}
_MOST_READERS = 1000


class Registry(Format):
    def __init__(self, settings: RecordsSettings) -> None:
        super().__init__(settings)
        assert settings.registry
        self._schemas, self._json = shared_cache(settings.registry, settings.limits), Json(settings)
        self._signs_in = bool(settings.registry.username or settings.registry.token)
        self._wants_envelope = bool(settings.rows)
        self._readers: dict[bytes, Reader] = {}
        self._refused: dict[bytes, PayloadError] = {}
        self._batch_start: tuple[int, Sequence[int]] | None = None

    def parse_all(self, messages: Messages) -> list[Any]:
        # A schema may have been registered since. A batch that is tried again must not ask anew, though, or
        # a slow registry would never let it through.
        if (start := (messages.partition, list(messages.offsets[:1]))) != self._batch_start:
            self._batch_start, self._refused = start, {}
        documents = super().parse_all(messages)
        is_any_unknown = any(isinstance(each, UnknownSchemaError) for each in self._refused.values())
        if is_any_unknown and self._signs_in and not self._schemas.has_served:
            # Karapace says "not found" of a schema that we may not read.
            self._refused = {}
            raise self._schemas.client.outage(
                "shows none of the topic's schemas. Check that the account in records.registry may read them"
            )
        return documents

    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        document = self._read(_framed(payload, messages, at, "__value_schema_id"))
        return document if self._wants_envelope else row_of_change(document, self._json)

    def keys(self, distinct: list[Any], messages: Messages, codes: Codes) -> list[str]:
        names = super().keys(distinct, messages, codes)
        message_of = dict(zip(codes.tolist(), range(len(codes)), strict=True))
        for code, key in enumerate(distinct):
            framed = _framed(key or b"", messages, message_of[code], "__key_schema_id")
            # A key may as well be plain text, or an integer whose first bytes are zeros.
            if len(framed) > 5 and framed[:1] in _ID_LENGTHS and any(framed[1:5]):
                with suppress(PayloadError):
                    names[code] = key_text(self._read(framed)) or ""
        return names

    def _read(self, framed: bytes) -> Any:
        length = _ID_LENGTHS.get(framed[:1])
        if length is None or len(framed) < length:
            raise PayloadError("it does not start with a schema's id, as a Schema Registry message does")
        identity = framed[:length]
        return (self._readers.get(identity) or self._fetch(identity))(framed[length:])

    def _fetch(self, identity: bytes) -> Reader:
        if identity not in self._refused:
            if len(self._readers) >= _MOST_READERS:
                self._readers.clear()
            try:
                self._readers[identity] = self._schemas.reader(identity, self.patience)
                return self._readers[identity]
            except PayloadError as error:
                self._refused[identity] = error
        raise PayloadError(self._refused[identity].detail)


def _framed(data: bytes, messages: Messages, at: int, header: str) -> bytes:
    """Put an id that came in a header before the body. Protobuf's indexes follow the id either way."""
    for name, value in messages.headers(at):
        if name == header and value:
            return value + data
    return data
