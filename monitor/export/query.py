"""Read the query string of a request for the status page's JSON."""

from datetime import datetime
from typing import Annotated
from urllib.parse import parse_qs

import msgspec

from monitor.core.alert_json import nanoseconds
from monitor.core.errors import MonitorError
from monitor.export.incidents import Filter

MAX_ROWS = 10_000


class BadQueryError(MonitorError):
    pass


class Query:
    def __init__(self, text: str) -> None:
        self._values = parse_qs(text, keep_blank_values=True)

    def get(self, name: str) -> str | None:
        return self._values[name][-1] if name in self._values else None

    def every(self, name: str) -> set[str]:
        return set(self._values.get(name, ()))

    @property
    def limit(self) -> int:
        limit = self.get("limit") or "50"
        if not (limit.isdecimal() and len(limit) < 9 and int(limit) <= MAX_ROWS):
            raise BadQueryError(f"limit must be a whole number up to {MAX_ROWS}")
        return int(limit)

    @property
    def filter(self) -> Filter:
        labels = [text.partition("=") for text in self.every("label")]
        if not all(sign for _, sign, _ in labels):
            raise BadQueryError("label must be NAME=VALUE")
        return Filter(
            (self.get("search") or "").casefold(),
            self.get("key"),
            tuple((name, value) for name, _, value in labels),
            self._time("since"),
            self._time("until"),
        )

    def _time(self, name: str) -> int | None:
        if not (text := self.get(name)):
            return None
        try:
            return nanoseconds(msgspec.convert(text, Annotated[datetime, msgspec.Meta(tz=True)]))
        except ValueError:
            raise BadQueryError(f"{name} must be a time such as 2024-05-01T06:00:00Z") from None
