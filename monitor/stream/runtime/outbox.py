"""What a partition has produced since its last commit. None of it shows until the next."""

from dataclasses import dataclass, field

from monitor.core.types import Alert
from monitor.core.views import Tally
from monitor.stream.client.port import Outgoing

_MOST_MESSAGES = 50_000
_MOST_BYTES = 32 << 20


@dataclass(slots=True)
class Outbox:
    messages: list[Outgoing] = field(default_factory=list)
    size: int = 0
    is_urgent: bool = False
    """Somebody is waiting for one of the messages."""
    tally: Tally = field(default_factory=Tally)
    lost: int = 0
    expired: int = 0
    alerts: list[Alert] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """For the log, once they are true."""

    def add(self, messages: list[Outgoing], urgent: bool = False) -> None:
        self.messages += messages
        self.size += sum(len(value or b"") for _, _, _, value in messages)
        self.is_urgent |= urgent and bool(messages)

    @property
    def is_full(self) -> bool:
        return len(self.messages) >= _MOST_MESSAGES or self.size >= _MOST_BYTES
