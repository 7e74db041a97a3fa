"""Give the status page what other workers know: the incident log, and the keys that they hold."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

from monitor.config.settings import Settings
from monitor.core.entries import Entry, Listing
from monitor.core.errors import MonitorError, UnavailableError
from monitor.export.incidents import IncidentList
from monitor.export.registry import StatusRegistry
from monitor.stream.client.connect import connect
from monitor.stream.client.watchdog import discard, within
from monitor.stream.control.remote import Remote
from monitor.stream.incidents.log import IncidentLog

log = logging.getLogger(__name__)

_CHECK_SECONDS = 2.0
_ANSWER_SECONDS = 5.0
_FRESH_SECONDS = 10.0
"""How long another worker's answer is shown before it is asked again. Each question costs it a commit."""


@contextmanager
def page_sources(settings: Settings, registry: StatusRegistry) -> Iterator[None]:
    follower, stop = _LogFollower(settings, registry.incidents), threading.Event()
    registry.incidents.fetch, registry.ask_other_workers = follower.fetch, _OtherWorkers(settings).ask
    threading.Thread(target=follower.run, args=(stop,), name="incident list", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


class _LogFollower:
    def __init__(self, settings: Settings, incidents: IncidentList) -> None:
        self._settings, self._client, self._incidents = settings, connect(settings.kafka), incidents
        self._log: IncidentLog | None = None
        self._entry = lru_cache(64)(self._read_entry)
        self._fetching = threading.Semaphore(2)

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with closing(self._client.admin()) as admin:
                    incident_log = self._log = IncidentLog(self._settings, self._client, admin)
                    listings, offset = incident_log.incidents()
                    self._entry.cache_clear()
                    self._incidents.add(listings.values(), replacing_all=True)
                    del listings
                    # A reader hears the same from a quiet log as from a dead broker, so ask where it ends.
                    asked_at, end = time.time_ns(), offset
                    for news, position in incident_log.follow(offset):
                        if stop.is_set():
                            return
                        self._incidents.add(news)
                        if position >= end:
                            self._incidents.confirm(asked_at)
                            if time.time_ns() - asked_at > _CHECK_SECONDS * 1e9:
                                asked_at = time.time_ns()
                                end = admin.offsets([incident_log.tp], "committed_end")[incident_log.tp]
            except MonitorError as error:
                log.debug("Cannot read the incident log for the page: %s", error)
                self._incidents.problem = str(error)
                stop.wait(1)

    def fetch(self, incident_id: str, listing: Listing | None) -> Entry | None:
        if listing:
            return self._entry(listing)
        if not self._incidents.is_current:
            raise UnavailableError("the incident log cannot be read")
        if self._incidents.cut_at is None:
            return None
        with _turn(self._fetching), closing(self._client.admin()) as admin:
            return IncidentLog(self._settings, self._client, admin).incident(incident_id)

    def _read_entry(self, listing: Listing) -> Entry:
        if not (incident_log := self._log) or not self._incidents.is_current:
            raise UnavailableError("the incident log cannot be read")
        with _turn(self._fetching):
            return within(_ANSWER_SECONDS, lambda: incident_log.entry(listing))


class _OtherWorkers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._remote: Remote | None = None
        self._answers: dict[str, tuple[float, dict[str, Any] | None]] = {}
        self._asking = threading.Semaphore()

    def ask(self, key: str) -> dict[str, Any] | None:
        """Return the key's status, or None if all partitions say that they lack it."""
        with _turn(self._asking):
            now = time.monotonic()
            self._answers = {name: it for name, it in self._answers.items() if now - it[0] < _FRESH_SECONDS}
            if key not in self._answers:
                self._answers[key] = now, self._ask(key)
            return self._answers[key][1]

    def _ask(self, key: str) -> dict[str, Any] | None:
        try:
            remote = self._remote = self._remote or Remote(self._settings, _ANSWER_SECONDS)
            answer = remote.order("status", [key])
        except MonitorError:
            discard(self._remote)
            self._remote = None
            raise
        if answer.silent:
            raise UnavailableError(f"no worker answers for partition {', '.join(map(str, answer.silent))}")
        return next(iter(answer.rows), None)


@contextmanager
def _turn(semaphore: threading.Semaphore) -> Iterator[None]:
    """However many people look, Kafka gets few requests at a time."""
    if not semaphore.acquire(timeout=_ANSWER_SECONDS):
        raise UnavailableError("earlier requests to Kafka are still waiting")
    try:
        yield
    finally:
        semaphore.release()
