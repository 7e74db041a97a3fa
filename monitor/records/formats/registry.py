"""Avro, JSON Schema and Protobuf in the Schema Registry's framing: a zero byte, a schema's id, the body.

In the newer framing the body stands alone, and a header holds the byte 1 and the schema's GUID.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

from monitor.core.errors import MonitorError
from monitor.core.types import Codes, Messages
from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.connect import key_text, row_of_change
from monitor.records.formats.json import Json
from monitor.records.formats.registry_client import RegistryClient
from monitor.records.settings import RecordsSettings

try:
    from monitor.records.formats.avro import avro_reader
    from monitor.records.formats.protobuf import protobuf_reader
except ImportError as error:
    raise MonitorError(
        f"`format: registry` needs {error.name}. Install it with: pip install 'outlier-monitor[registry]'"
    ) from None

_ID_LENGTHS = {b"\x00": 5, b"\x01": 17}
_MOST_SCHEMAS = 1000


class Registry(Format):
    def __init__(self, settings: RecordsSettings) -> None:
        super().__init__(settings)
        assert settings.registry
        self._client, self._json = RegistryClient(settings.registry), Json(settings)
        self._wants_envelope = bool(settings.rows)
        self._readers: dict[bytes, Callable[[bytes], Any]] = {}
        self._refused: dict[bytes, str] = {}

    def parse_all(self, messages: Messages) -> list[Any]:
        self._refused.clear()  # the schema may have been registered since
        return super().parse_all(messages)

    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        document = self._read(_framed(payload, messages, at, "__value_schema_id"))
        return document if self._wants_envelope else row_of_change(document)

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

    def _fetch(self, identity: bytes) -> Callable[[bytes], Any]:
        if identity in self._refused:
            raise PayloadError(self._refused[identity])
        path = f"guids/{UUID(bytes=identity[1:])}" if identity[0] else f"ids/{int.from_bytes(identity[1:])}"
        try:
            reader = self._reader_for(f"schemas/{path}")
        except PayloadError as error:
            self._refused[identity] = f"schema {path.partition('/')[2]}: {error.detail}"
            raise PayloadError(self._refused[identity]) from None
        if len(self._readers) >= _MOST_SCHEMAS:
            self._readers.clear()
        self._readers[identity] = reader
        return reader

    def _reader_for(self, path: str) -> Callable[[bytes], Any]:
        schema = self._client.schema(path)
        if schema.kind == "JSON":
            return self._json.read
        if schema.kind == "PROTOBUF":
            return protobuf_reader(self._client.with_references(path, serialized=True), self)
        return avro_reader(self._client.with_references(path), self)


def _framed(data: bytes, messages: Messages, at: int, header: str) -> bytes:
    """Put an id that came in a header before the body. Protobuf's indexes follow the id either way."""
    for name, value in messages.headers(at):
        if name == header and value:
            return value + data
    return data
