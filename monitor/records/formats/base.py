"""What every format does alike: tombstones, the size limit, and keys as text."""

from collections.abc import Iterable
from typing import Any

from monitor.core.types import Codes, Messages, Status
from monitor.records.settings import RecordsSettings


class PayloadError(Exception):
    """Why a message gives no row. It takes the place of the message's document."""

    def __init__(self, detail: str, status: Status = Status.UNDECODABLE) -> None:
        self.detail, self.status = detail, status


DELETED = "__deleted"
"""Debezium's flattened delete still holds the row's last values, and sets this member to true."""


class Format:
    time: str | None = None
    not_features: tuple[str, ...] = ()
    """Members of a row that describe it, even if they look like numbers."""
    patience: float | None = None
    """Seconds to wait for an outside service before UnavailableError, which asks the caller to come back."""

    def __init__(self, settings: RecordsSettings) -> None:
        self.limits = settings.limits

    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        """Return the document in the payload of message `at`, or raise PayloadError."""
        raise NotImplementedError

    def parse_all(self, messages: Messages) -> list[Any]:
        documents: list[Any] = []
        most = self.limits.payload_bytes
        for at, payload in enumerate(messages.values):
            if payload is None:
                documents.append(PayloadError("", Status.TOMBSTONE))
            elif len(payload) > most:
                detail = f"the payload is larger than records.limits.payload_bytes, which is {most}"
                documents.append(PayloadError(detail, Status.TOO_LARGE))
            else:
                try:
                    document = self.parse(payload, messages, at)
                    if type(document) is dict and document.get(DELETED) in ("true", True):
                        raise PayloadError("", Status.TOMBSTONE)
                    documents.append(document)
                except PayloadError as error:
                    # A new one, as a traceback would keep the whole batch alive in a cycle.
                    documents.append(PayloadError(error.detail, error.status))
        return documents

    def keys(self, distinct: list[Any], messages: Messages, codes: Codes) -> list[str]:
        """Return the text of each distinct Kafka key. `codes` says which messages have it."""
        try:
            return list(map(bytes.decode, distinct))
        except (TypeError, UnicodeDecodeError):
            return [(key or b"").decode(errors="backslashreplace") for key in distinct]

    def descriptive_among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name.partition(".")[0] in self.not_features]

    def too_deep(self) -> PayloadError:
        detail = f"the payload nests deeper than records.limits.nesting, which is {self.limits.nesting}"
        return PayloadError(detail, Status.TOO_DEEP)
