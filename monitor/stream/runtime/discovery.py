"""Add the measurements that turn up to the features, where the config lists none."""

import logging
import time
from collections.abc import Callable, Iterable

from monitor.core.errors import MonitorError
from monitor.core.types import Batch, Messages
from monitor.records.discovery import Discovery
from monitor.records.features import listed, not_ignored
from monitor.records.settings import RecordsSettings
from monitor.stream.runtime.repartition import features_in

log = logging.getLogger(__name__)

_REST = 100
"""Times the duration of a look."""


class NewFields:
    def __init__(self, given: RecordsSettings, require_room: Callable[[RecordsSettings], object]) -> None:
        self._given, self._require_room = given, require_room
        self._discovery = None if given.features else Discovery(given)
        self._found: list[str] = []
        self._refused: set[str] = set()
        self._next_look = 0.0

    def added_to(self, records: RecordsSettings) -> RecordsSettings:
        features = records.features or ()
        new = [name for name in self._found if name not in features]
        return records.with_features([*features, *new]) if new else records

    def are_missed_by(
        self, records: RecordsSettings, messages: Messages, batch: Batch, is_input: bool
    ) -> bool:
        """Look at what a partition is about to score. Return whether it must first get more features."""
        if not self._discovery:
            return False
        known = frozenset(
            [*(records.features or ()), *self._given.renamed.values(), *self._found, *self._refused]
        )
        if not is_input:
            # Only the worker that merges the input sees the payloads.
            self._add(set(not_ignored(features_in(messages.values[-1] or b""), self._given)) - known, records)
        elif (started := time.monotonic()) >= self._next_look:
            work = time.thread_time()
            found = self._discovery.look(messages, batch, known)
            self._next_look = started + _REST * (time.thread_time() - work)
            self._add(found, records)
        return not set(self._found).issubset(records.features or ())

    def _add(self, names: Iterable[str], records: RecordsSettings) -> None:
        if not (names := sorted(names)):
            return
        try:
            self._require_room(records.with_features([*(self.added_to(records).features or ()), *names]))
        except MonitorError as error:
            self._refused.update(names)
            log.error("The new fields %s are not watched: %s", listed(names), error)
        else:
            self._found += names
            log.info(
                "Watching the new fields %s. To leave one out, name it in records.ignore.", listed(names)
            )
