"""The bodies of Avro messages."""

import io
import json
from collections.abc import Callable
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from monitor.records.cells import show
from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.connect import DATES, VARIABLE_DECIMAL, scaled
from monitor.records.formats.registry_client import Named


def _lenient(read: Callable[..., Any]) -> Callable[..., Any]:
    """A value that its logical type cannot hold becomes a word, which matters only if its field is used."""

    def read_or_describe(value: Any, *schemas: Any) -> Any:
        try:
            return read(value, *schemas)
        except (ValueError, ArithmeticError, KeyError, TypeError):
            return value if isinstance(value, str) else f"out of range: {show(value)}"

    return read_or_describe


# fastavro has one table for the whole process, so our readers go under logical types of our own.
_OURS = "outlier-monitor:"
_READERS = LOGICAL_READERS | {"record-scaled": lambda it, *_: scaled(it["value"], it["scale"])}
LOGICAL_READERS |= {name.replace("-", f"-{_OURS}", 1): _lenient(read) for name, read in _READERS.items()}


def _for_reading(schema: Any) -> Any:
    """Drop the defaults, which only a writer needs and which are often wrong, and take our logical types."""
    if isinstance(schema, list):
        return list(map(_for_reading, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {
        name: _for_reading(value) if name in ("type", "fields", "items", "values") else value
        for name, value in schema.items()
        if name != "default"
    }
    meaning = schema.get("connect.name") or f"{schema.get('namespace')}.{schema.get('name')}"
    logical = "date" if meaning in DATES else "scaled" if meaning == VARIABLE_DECIMAL else None
    if logical := logical or schema.get("logicalType"):
        kept["logicalType"] = f"{_OURS}{logical}"
    return kept


def avro_reader(schemas: list[Named], form: Format) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    try:
        *references, own = (_for_reading(json.loads(each.text)) for each in schemas)
        for reference in references:
            fastavro.parse_schema(reference, named)
        # Only a record keeps the types that it refers to. One of a single field has that field's bytes.
        wrapper = {"type": "record", "name": "OutlierMonitorMessage", "fields": [{"name": "it", "type": own}]}
        schema = fastavro.parse_schema(wrapper, named)
        depth = _depth(schema, named, {}) - 1
    except Exception as error:  # fastavro raises many kinds
        raise PayloadError(f"it is not a usable Avro schema: {str(error)[:200]}") from None
    if depth > form.limits.nesting:
        raise form.too_deep()

    def read(body: bytes) -> Any:
        stream = io.BytesIO(body)
        try:
            document: Any = fastavro.schemaless_reader(stream, schema, None)
        except Exception as error:
            raise PayloadError(f"not Avro of its schema: {str(error)[:200] or 'it ends early'}") from None
        if stream.tell() < len(body):
            raise PayloadError("not Avro of its schema: it has bytes left over")
        return document["it"]

    return read


def _depth(schema: Any, named: dict[str, Any], known: dict[str, int | None]) -> int:
    """Return how deep the data can nest. Refuse what would let a few bytes take all stack or memory."""
    if isinstance(schema, list):
        return max((_depth(each, named, known) for each in schema), default=0)
    if isinstance(schema, str):
        if schema in named and schema not in known:
            return _depth(named[schema], named, known)
        if (depth := known.get(schema, 0)) is None:
            raise ValueError(f"{schema} contains itself")
        return depth
    if schema["type"] in ("array", "map"):
        if schema["type"] == "array" and _takes_no_bytes(schema["items"], named):
            raise ValueError("it has a list of empty items")
        return 1 + _depth(schema["items" if schema["type"] == "array" else "values"], named, known)
    if schema["type"] not in ("record", "error"):
        return 0
    known[schema["name"]] = None
    known[schema["name"]] = depth = 1 + _depth([field["type"] for field in schema["fields"]], named, known)
    return depth


def _takes_no_bytes(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, str):
        return _takes_no_bytes(named[schema], named) if schema in named else schema == "null"
    if isinstance(schema, list):
        return False
    if schema["type"] in ("record", "error"):
        return all(_takes_no_bytes(field["type"], named) for field in schema["fields"])
    return bool(schema["type"] == "null" or schema.get("size") == 0)
