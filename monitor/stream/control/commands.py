"""What `ctl` and the workers say to each other on the commands topic.

`ctl` cannot know which partition holds a key, so every partition hears every command. Each answers in the
transaction that applies it, and stores the command's id there: a reply means done, and done once.
"""

import logging
from collections.abc import Iterator
from typing import Any

import msgspec

from monitor.core.command import Command
from monitor.core.types import SECOND, Messages

log = logging.getLogger(__name__)

COMMAND_KEY = b"command"
LONGEST_LIFE = 3600 * SECOND


class Reply(msgspec.Struct):
    partition: int
    rows: list[dict[str, Any]]
    """One for each key concerned, with `key`, and `error` where nothing was done."""
    is_last: bool


def reply_key(command: Command) -> bytes:
    return f"reply {command.id}".encode()


def encode_replies(partition: int, rows: list[dict[str, Any]], per_reply: int) -> Iterator[bytes]:
    for start in range(0, max(1, len(rows)), per_reply):
        yield msgspec.json.encode(
            Reply(partition, rows[start : start + per_reply], start + per_reply >= len(rows))
        )


def commands_in(messages: Messages) -> Iterator[Command]:
    for offset, key, value in zip(messages.offsets, messages.keys, messages.values, strict=True):
        if key == COMMAND_KEY:
            try:
                yield msgspec.json.decode(value or b"", type=Command)
            except (ValueError, RecursionError) as error:
                log.warning("Offset %d of %s is not a command: %s.", offset, messages.topic, error)
