"""Keep the index of the incident log up to date, on a thread of its own."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing

import msgspec

from monitor.config.settings import Settings
from monitor.core.entries import Listing
from monitor.core.errors import MonitorError
from monitor.stream.client.port import CALL_SECONDS, Client
from monitor.stream.client.watchdog import within
from monitor.stream.incidents.log import Block, IncidentLog, pack

log = logging.getLogger(__name__)

BLOCK_OFFSETS = 1024
"""A reader takes up to so many entries from the log itself."""
_RETRY_SECONDS = 10.0


class Indexer:
    """Runs for the length of a `with` block, and works while `is_chosen`. Two at once do no harm."""

    def __init__(self, settings: Settings, client: Client, is_chosen: Callable[[], bool]) -> None:
        self._settings, self._client, self._is_chosen = settings, client, is_chosen
        self._stop = threading.Event()

    def __enter__(self) -> None:
        threading.Thread(target=self._run, name="indexer", daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def _run(self) -> None:
        problem = None
        while not self._stop.wait(1):
            try:
                if self._is_chosen():
                    with closing(self._client.admin()) as admin:
                        self._index(IncidentLog(self._settings, self._client, admin))
            except MonitorError as error:
                if str(error) != problem:
                    log.warning("Cannot index the incident log, and will keep trying: %s", error)
                problem = str(error)
                self._stop.wait(_RETRY_SECONDS)

    def _index(self, incidents: IncidentLog) -> None:
        topic_id, (offsets, blocks) = incidents.describe().id, incidents.extent()
        start = offsets.start
        while blocks and blocks[0].start <= start:
            start = max(start, blocks.pop(0).stop)
        blocks.clear()
        pending: list[Listing] = []
        for listings, position in incidents.follow(start):
            pending += listings
            full = []
            while position >= (stop := start + BLOCK_OFFSETS - start % BLOCK_OFFSETS):
                inside = pack(listing for listing in pending if listing.offset < stop)
                full.append(Block(incidents.monitor, topic_id, start, stop, inside))
                start, pending = stop, [listing for listing in pending if listing.offset >= stop]
            if full:
                self._write(incidents, full)
            if self._stop.is_set() or not self._is_chosen():
                return

    def _write(self, incidents: IncidentLog, blocks: list[Block]) -> None:
        def write() -> None:
            with closing(self._client.writer()) as writer:
                writer.write((*incidents.index_tp, None, msgspec.msgpack.encode(it)) for it in blocks)

        within(3 * CALL_SECONDS, write)
