"""The bodies of Avro messages."""

import io
import json
from collections.abc import Callable
from typing import Any

import fastavro

from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.registry_client import Named


def avro_reader(schemas: list[Named], form: Format) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    try:
        schema = [fastavro.parse_schema(json.loads(each.text), named) for each in schemas][-1]
        depth = _depth(schema, named, {})
    except Exception as error:  # fastavro raises many kinds
        raise PayloadError(f"it is not a usable Avro schema: {str(error)[:200]}") from None
    if depth > form.limits.nesting:
        raise form.too_deep()
    if len(schemas) > 1:
        schema = fastavro.parse_schema(fastavro.schema.expand_schema(schema))

    def read(body: bytes) -> Any:
        stream = io.BytesIO(body)
        try:
            document = fastavro.schemaless_reader(stream, schema, None)
        except Exception as error:
            raise PayloadError(f"not Avro of its schema: {str(error)[:200] or 'it ends early'}") from None
        if stream.tell() < len(body):
            raise PayloadError("not Avro of its schema: it has bytes left over")
        return document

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
