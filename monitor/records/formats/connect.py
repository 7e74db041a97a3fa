"""Kafka Connect's JSON, with or without its schema, and Debezium's change events."""

import base64
from decimal import Decimal
from typing import Any

import msgspec

from monitor.core.types import Codes, Messages, Status
from monitor.records.cells import DECIMAL_ADVICE, show, text
from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.json import Json
from monitor.records.settings import RecordsSettings

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")
_LONGEST_DECIMAL = 128
"""Bytes."""


class Connect(Format):
    def __init__(self, settings: RecordsSettings) -> None:
        super().__init__(settings)
        self._json, self._wants_envelope = Json(settings), bool(settings.rows)

    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        document = _without_schema(self._json.read(payload))
        if document is None:
            raise PayloadError("", Status.TOMBSTONE)
        return document if self._wants_envelope else row_of_change(document, self._json)

    def keys(self, distinct: list[Any], messages: Messages, codes: Codes) -> list[str]:
        plain = super().keys(distinct, messages, codes)
        return [self._key(key) or name for key, name in zip(distinct, plain, strict=True)]

    def _key(self, key: bytes | None) -> str | None:
        if not key or key[:1] not in b'{"' or len(key) > self.limits.payload_bytes:
            return None
        try:
            return key_text(_without_schema(self._json.read(key)))
        except PayloadError:
            return None


def key_text(key: Any) -> str | None:
    """Name a structured key by its values, in order.

    >>> key_text({"site": "north", "id": 7})
    'north/7'
    """
    parts = key.values() if isinstance(key, dict) else [key]
    return (
        "/".join(text(part) or (msgspec.json.encode(part).decode() if part else "") for part in parts) or None
    )


def row_of_change(document: Any, json: Json) -> Any:
    """Return the row that a Debezium event leaves in the table, or any other document as it is."""
    if not (
        isinstance(document, dict) and "op" in document and ("after" in document or "source" in document)
    ):
        return document
    if document["op"] == "d":
        raise PayloadError("", Status.TOMBSTONE)
    if isinstance(after := document.get("after"), str):
        after = _from_mongodb(json.read(after.encode()))
    if not isinstance(after, dict):
        raise PayloadError("", Status.NO_VALUES)
    source = document.get("source")
    # The time of the change in the database, unless the table has a column of that name.
    return {"ts_ms": source.get("ts_ms") if isinstance(source, dict) else None} | after


def _from_mongodb(node: Any) -> Any:
    """Unwrap the values of Extended JSON, such as {"$numberLong": "7"} and {"$date": 1700000000000}."""
    if isinstance(node, list):
        return list(map(_from_mongodb, node))
    if not isinstance(node, dict):
        return node
    members = {name: _from_mongodb(value) for name, value in node.items()}
    return members.popitem()[1] if len(members) == 1 and next(iter(members)).startswith("$") else members


def _without_schema(document: Any) -> Any:
    if not (isinstance(document, dict) and document.keys() == {"schema", "payload"}):
        return document
    try:
        return _by_schema(document["payload"], document["schema"] or {}, "payload")
    except (AttributeError, TypeError, KeyError):
        raise PayloadError("the payload does not fit the schema beside it") from None


def _by_schema(value: Any, schema: dict[str, Any], field: str) -> Any:
    name = schema.get("name")
    if value is None:
        return None
    if name == _DECIMAL and isinstance(value, str):
        return _decimal(value, schema.get("parameters", {}).get("scale"), field)
    if name == VARIABLE_DECIMAL and isinstance(value, dict):
        return _decimal(value.get("value"), value.get("scale"), field)
    if name in DATES and type(value) is int:
        return value * 86400
    if isinstance(value, dict):
        for member in schema.get("fields", ()):
            if ("name" in member or member.get("type") in ("struct", "array")) and member["field"] in value:
                value[member["field"]] = _by_schema(value[member["field"]], member, member["field"])
    elif isinstance(value, list) and "items" in schema:
        return [_by_schema(each, schema["items"], field) for each in value]
    return value


def _decimal(encoded: Any, scale: Any, field: str) -> Decimal:
    try:
        return scaled(base64.b64decode(encoded, validate=True), int(scale))
    except (ValueError, TypeError, OverflowError):
        raise PayloadError(
            f"{show(field)}: cannot decode {show(encoded)}{DECIMAL_ADVICE}", Status.BAD_VALUE
        ) from None


def scaled(digits: bytes, scale: int) -> Decimal:
    """
    >>> scaled(b"\\x07\\x58", 4)
    Decimal('0.1880')
    """
    if len(digits) > _LONGEST_DECIMAL or abs(scale) > 1000:
        raise ValueError("a decimal is too long")
    return Decimal(f"{int.from_bytes(digits, signed=True)}e{-scale}")
