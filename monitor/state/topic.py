"""The records of a state topic: one for each key, and one for the partition."""

from monitor.core.types import Messages

PARTITION_KEY = b"p"
KEY_PREFIX = b"k"


def key_of(name: bytes) -> str:
    return name.removeprefix(KEY_PREFIX).decode(errors="replace")


def gather(stored: dict[bytes, bytes], messages: Messages) -> None:
    """Keep the latest value of each key, as compaction will."""
    for key, value in zip(messages.keys, messages.values, strict=True):
        if value is None:
            stored.pop(key or b"", None)
        else:
            stored[key or b""] = value
