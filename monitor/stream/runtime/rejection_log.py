"""Tell the log about refused records, without one line for each."""

import logging
import time
from collections import Counter
from collections.abc import Sequence

from monitor.core.types import Rejection, Result, Status
from monitor.stream.settings import Topics

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60
_RECORDS_TO_JUDGE = 20


class RejectionLog:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._told_at: dict[Status, float] = {}
        self._unfit: Counter[Status] | None = Counter()
        """The first records, for as long as none was fit to score."""

    def note_rejections(self, rejections: Sequence[Rejection]) -> None:
        now = time.monotonic()
        for status, first in {each.status: each for each in reversed(rejections)}.items():
            if status not in self._told_at or now - self._told_at[status] > _QUIET_SECONDS:
                self._told_at[status] = now
                log.warning(
                    "Rejected partition %d, offset %d, as %s: %s. It and others like it are in %s.",
                    *(first.partition, first.position, status.label, first.detail, self._topics.dead_letters),
                )

    def note_outcomes(self, result: Result) -> None:
        if self._unfit is None:
            return
        self._unfit.update(map(Status, result.scores.status.tolist()))
        del self._unfit[Status.TOMBSTONE]
        if self._unfit.keys() & {Status.SCORED, Status.WARMING, Status.STOPPED, Status.SETTLING}:
            self._unfit = None
        elif self._unfit.total() >= _RECORDS_TO_JUDGE:
            counts = ", ".join(f"{count} {status.label}" for status, count in self._unfit.most_common())
            log.error(
                "Nothing in %s can be scored so far (%s). Check the `records` section of the config; "
                "`outlier-monitor init --topic` proposes one.",
                *(self._topics.input, counts),
            )
            self._unfit = None
