"""Windows of planned work, in which a key's rows are skipped.

A row is in a window if its own time or its Kafka timestamp is, and never by the clock, so that a backlog and
a replay skip the same rows.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.core.types import SECOND, Batch, Status

Window = tuple[int, int]
"""From when, and until when."""

MOST_WINDOWS = 32
KEPT_FOR = 86400 * SECOND
"""After its end, for records that come late."""


class Maintenance:
    """The keys of each window. One command usually gives many keys the same one."""

    def __init__(self) -> None:
        self._keys: dict[Window, set[str]] = {}

    def replace(self, key: str, before: Sequence[Window], after: Sequence[Window]) -> None:
        for window in before:
            self._keys[window].remove(key)
            if not self._keys[window]:
                del self._keys[window]
        for window in after:
            self._keys.setdefault(window, set()).add(key)

    def skip(self, batch: Batch) -> None:
        for (start, end), keys in self._keys.items():
            inside = ((batch.time >= start) & (batch.time < end)) | (
                (batch.arrived >= start) & (batch.arrived < end)
            )
            if inside.any():
                named = np.append(
                    np.fromiter(map(keys.__contains__, batch.keys), bool, len(batch.keys)), False
                )
                batch.status[inside & named[batch.key] & (batch.status == Status.SCORED)] = Status.MAINTENANCE

    def begun(self, now: int) -> Iterator[tuple[Window, set[str]]]:
        return ((window, keys) for window, keys in list(self._keys.items()) if window[0] <= now)
