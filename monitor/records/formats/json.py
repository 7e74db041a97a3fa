"""JSON, parsed payload by payload so that a broken one cannot shift its neighbours."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from monitor.core.types import Messages
from monitor.records.formats.base import DELETED, Format, PayloadError

_strict = msgspec.json.Decoder().decode
_with_overflow = msgspec.json.Decoder(float_hook=float).decode
# Python's own encoder writes these, though JSON has no such words.
_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|-?(?:NaN|nan|Infinity|inf)\b', re.DOTALL)
_DELETED = DELETED.encode()
_IS_DELETED = re.compile(_DELETED + rb'"\s*:\s*"?true')
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def _depth(text: bytes) -> int:
    marks = (_ESCAPE.sub(b"", text) if b"\\" in text else text).translate(_STEPS, _NOT_STRUCTURE)
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return int(np.frombuffer(outside_strings, np.int8).cumsum(dtype=np.int32).max(initial=0))


class Json(Format):
    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        return self.read(payload)

    def read(self, payload: bytes) -> Any:
        nesting = self.limits.nesting
        if payload.count(b"{") + payload.count(b"[") > nesting and _depth(payload) > nesting:
            raise self.too_deep()
        try:
            return _strict(payload)
        except (ValueError, RecursionError):
            repaired = _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", payload)
        try:
            return _with_overflow(repaired.removeprefix(BOM_UTF8))
        except (ValueError, RecursionError) as error:
            advice = ". It starts like a Schema Registry message: try `format: registry`"
            raise PayloadError(f"not JSON: {error}{advice if payload[:2] == bytes(2) else ''}") from None

    def parse_all(self, messages: Messages) -> list[Any]:
        documents = self.parse_clean(messages, _strict)
        if documents is None or set(map(type, documents)) - {dict, list}:
            return super().parse_all(messages)
        return documents

    def parse_clean(self, messages: Messages, decode: Callable[[bytes], Any]) -> list[Any] | None:
        """Parse payloads that are all objects or lists, with no Python for each. None if any needs care."""
        payloads: Any = messages.values
        limits = self.limits
        try:
            joined = b"".join(payloads)
            if len(joined) > limits.payload_bytes and max(map(len, payloads)) > limits.payload_bytes:
                return None
            if _DELETED in joined and _IS_DELETED.search(joined):
                return None
            documents = list(map(decode, payloads))
            if not joined.isascii():
                joined.decode()  # a typed parser does not check the members that it skips
        except (TypeError, ValueError, RecursionError):
            return None
        openings = np.count_nonzero(np.frombuffer(joined, np.uint8) == ord("{"))
        is_flat = openings == len(payloads) and b"[" not in joined
        return documents if is_flat or _depth(joined) <= limits.nesting else None
