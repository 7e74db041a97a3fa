"""What an operator can ask of a running monitor."""

from typing import Literal

import msgspec

Verb = Literal[
    "list",
    "show",
    "accept",
    "relearn",
    "undo",
    "pin",
    "unpin",
    "mute",
    "unmute",
    "forget",
    "import",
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
    until: int = 0
    models: dict[str, bytes] = {}
    """A sealed snapshot for each key to import."""

    @property
    def is_reset(self) -> bool:
        return self.verb.startswith("reset")

    @property
    def is_for_restore(self) -> bool:
        """Whether it is applied where a partition is restored."""
        return self.is_reset and self.verb != "reset route"
