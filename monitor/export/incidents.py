"""A worker's copy of the whole fleet's incidents, for the status page. It outlasts an outage of Kafka."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from heapq import nsmallest
from operator import attrgetter
from typing import NamedTuple

import msgspec

from monitor.core.entries import Entry, Listing, encode_entry
from monitor.core.types import SECOND, Labels

MOST_PAST = 20_000
"""About 25 MB. Older incidents still open by their id."""
CURRENT_FOR = 8 * SECOND


class _Labelled(msgspec.Struct):
    labels: Labels = {}


class Row(NamedTuple):
    listing: Listing
    labels: Labels

    @property
    def ended_at(self) -> int:
        return self.listing.ended_at or self.listing.started_at


@dataclass(frozen=True, slots=True)
class Filter:
    search: str = ""
    """Part of the key, in lower case."""
    key: str | None = None
    labels: tuple[tuple[str, str], ...] = ()
    since: int | None = None
    until: int | None = None
    """With `since`, a period in which the incident was open."""

    def admits_key(self, key: str, labels: Labels) -> bool:
        return (
            self.search in key.casefold()
            and self.key in (None, key)
            and all(labels.get(name) == value for name, value in self.labels)
        )

    def admits(self, row: Row) -> bool:
        listing = row.listing
        return (
            (self.since is None or listing.is_open or row.ended_at >= self.since)
            and (self.until is None or listing.started_at <= self.until)
            and self.admits_key(listing.key, row.labels)
        )


class IncidentList:
    """One thread writes, and any may read."""

    def __init__(self) -> None:
        self.as_of: int | None = None
        """When the list was last seen to have all of the log."""
        self.problem: str | None = None
        self.cut_at: int | None = None
        """Incidents that ended by then may have been left out."""
        self._lock = threading.Lock()
        self._rows: dict[str, Row] = {}
        self._trim_at = MOST_PAST
        self._is_the_log = False
        self._whole: dict[str, Entry] = {}
        self.fetch: Callable[[str, Listing | None], Entry | None] = lambda name, _: self._whole.get(name)
        """Gets an incident's whole entry, given its id and any listing. It may raise MonitorError."""

    @property
    def is_current(self) -> bool:
        return self.as_of is not None and (self._is_the_log or time.time_ns() - self.as_of < CURRENT_FOR)

    def add(self, listings: Iterable[Listing], replacing_all: bool = False) -> None:
        rows = {it.id: Row(it, msgspec.json.decode(it.json, type=_Labelled).labels) for it in listings}
        with self._lock:
            if replacing_all:
                self._rows, self._trim_at, self.cut_at = {}, MOST_PAST, None
            self._rows |= rows
            if len(self._rows) > self._trim_at:
                self._trim()

    def _trim(self) -> None:
        past = [row for row in self._rows.values() if not row.listing.is_open]
        for row in nsmallest(len(past) - MOST_PAST, past, attrgetter("ended_at")):
            del self._rows[row.listing.id]
            self._whole.pop(row.listing.id, None)
            self.cut_at = max(row.ended_at, self.cut_at or row.ended_at)
        self._trim_at = len(self._rows) + MOST_PAST // 20

    def confirm(self, as_of: int) -> None:
        self.as_of, self.problem = as_of, None

    def keep(self, entries: list[Entry]) -> None:
        """Stand in for the log, where there is no Kafka."""
        self._is_the_log = True
        self._whole |= {entry.alert.id: entry for entry in entries}
        self.add(filter(None, (Listing.of(encode_entry(it), 0, it.alert.monitor) for it in entries)))
        self.confirm(time.time_ns())

    def rows(self) -> list[Row]:
        with self._lock:
            return list(self._rows.values())

    def listing(self, incident_id: str) -> Listing | None:
        return row.listing if (row := self._rows.get(incident_id)) else None
