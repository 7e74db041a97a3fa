"""The records of a state topic: one for each key, and one for the partition."""

from monitor.core.types import Messages

PARTITION_KEY = b"p"
KEY_PREFIX = b"k"
DISCARDED_PREFIX = b"x"
"""The second model of a key, until its incidents have been resolved."""


def key_of(name: bytes) -> str:
    return name[1:].decode(errors="replace")


def gather(stored: dict[bytes, bytes], messages: Messages) -> None:
    """Keep the latest value of each key, as compaction will."""
    for key, value in zip(messages.keys, messages.values, strict=True):
        if value is None:
            stored.pop(key or b"", None)
        else:
            stored[key or b""] = value
