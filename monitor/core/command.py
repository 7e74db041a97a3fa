"""What an operator can ask of a running monitor."""

from typing import Literal

import msgspec

from monitor.core.entries import Judgement

Verb = Literal[
    "list",
    "show",
    "status",
    "accept",
    "relearn",
    "undo",
    "pin",
    "unpin",
    "mute",
    "unmute",
    "forget",
    "import",
    "judge",
    "maintenance",
    "checkpoint",
    "reset route",
    "reset offsets",
    "reset models",
    "reset damaged",
]


class Command(msgspec.Struct, omit_defaults=True):
    id: str
    verb: Verb
    expires_at: int
    """The caller stops waiting then, so nothing may be done later."""
    by: str = ""
    keys: list[str] | None = None
    """None is every key."""
    since: int = 0
    until: int = 0
    """With `since`, a mute or a window of maintenance. 0 ends them."""
    entry: bytes = b""
    """The log's latest entry of the incident to judge, since a worker knows only those that are open."""
    verdict: Judgement | None = None
    """None takes one back."""
    models: dict[str, bytes] = {}
    """A sealed snapshot for each key to import."""

    @property
    def is_reset(self) -> bool:
        return self.verb.startswith("reset")

    @property
    def is_for_restore(self) -> bool:
        """Whether it is applied where a partition is restored."""
        return self.is_reset and self.verb != "reset route"
