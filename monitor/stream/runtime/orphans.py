"""Find the incidents that the log has as open, and whose state is gone. Only the log can name them."""

from concurrent.futures import Future
from contextlib import closing

from monitor.core.entries import Entry, Listing
from monitor.state.topic import KEY_PREFIX
from monitor.stream.client.watchdog import in_background
from monitor.stream.incidents.log import IncidentLog
from monitor.stream.runtime.context import WorkerContext
from monitor.stream.runtime.recovery import RestoredState

_WITH_EVIDENCE = 20
"""Each takes a fetch of its own."""


def look_for_orphans(context: WorkerContext, restored: RestoredState) -> Future[list[Entry]]:
    dropped, resolved = set(restored.dropped), {alert.id for alert in restored.alerts}
    # A monitor whose state topic was deleted starts for the first time again.
    first_start = restored.record.history_until if restored.partition == 0 else 0
    if not dropped and not first_start:
        none: Future[list[Entry]] = Future()
        none.set_result([])
        return none

    def is_orphan(listing: Listing) -> bool:
        is_dropped = listing.id in resolved or KEY_PREFIX + listing.key.encode() in dropped
        return listing.is_open and (is_dropped or listing.logged_at < first_start)

    def read() -> list[Entry]:
        with closing(context.client.admin()) as admin:
            log = IncidentLog(context.settings, context.client, admin, edge="end")
            orphans = log.incidents(is_orphan)[0].values()
            return [log.entry(it) if len(orphans) <= _WITH_EVIDENCE else it.entry for it in orphans]

    return in_background(read)
