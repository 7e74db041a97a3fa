"""A refused record, with the reason and its position, as JSON for the dead-letter topic."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import msgspec

from monitor.core.types import Messages, Rejection

_KEPT_BYTES = 512 << 10
"""In base64, this still fits the smallest message limit that `topics.py` accepts."""
_KEPT_KEY_BYTES = 16 << 10
_PREVIEW_BYTES = 200
_DETAILS = 5


def dead_letters(
    monitor: str, topic: str, rejections: Sequence[Rejection], messages: Messages | None
) -> Iterator[bytes]:
    """Yield one letter for each record, with its payload if it is among `messages`."""
    by_record: dict[tuple[int, int], list[Rejection]] = {}
    for rejection in rejections:
        by_record.setdefault((rejection.partition, rejection.position), []).append(rejection)
    for (partition, offset), own in sorted(by_record.items()):
        letter = {
            "version": 1,
            "monitor": monitor,
            "reason": own[0].status.label,
            "detail": "; ".join(list(dict.fromkeys(each.detail[:1000] for each in own))[:_DETAILS]),
            "source": {"topic": topic, "partition": partition, "offset": offset},
        }
        if messages and partition == messages.partition:
            index = bisect_left(messages.offsets, offset)
            if index < len(messages) and messages.offsets[index] == offset:
                letter |= _contents(messages.keys[index], messages.values[index] or b"")
        yield msgspec.json.encode(letter)


def _contents(key: bytes | None, value: bytes) -> dict[str, object]:
    return {
        "preview": value[:_PREVIEW_BYTES].decode(errors="replace"),
        "size": len(value),
        "truncated": len(value) > _KEPT_BYTES or len(key or b"") > _KEPT_KEY_BYTES,
        "key_base64": key and key[:_KEPT_KEY_BYTES],
        "value_base64": value[:_KEPT_BYTES],
    }
