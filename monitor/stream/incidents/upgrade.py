"""Find the alerts that a receiver had not yet taken when release 0.1.0 stopped.

That release notified from the alerts topic, and its offsets there are still in the receiver's group. Every
later alert names the log that holds it too, so the first that does marks the end.
"""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from monitor.core.alert_json import decode_alert
from monitor.core.entries import Entry
from monitor.core.errors import MonitorError
from monitor.core.types import Alert, Severity
from monitor.stream.client.history import read_stretches, stretches_of
from monitor.stream.client.port import Admin, Client, KafkaTrouble, TopicPartition


def undelivered(
    client: Client, admin: Admin, monitor: str, topic: str, group: str, now: int
) -> list[Entry] | None:
    """Return them as entries, or None if that release never notified this receiver."""
    if not (info := admin.describe(topic)):
        return None
    stretches = stretches_of(admin, topic)
    if (committed := admin.committed_offsets(group, stretches)) is None:
        raise KafkaTrouble(f"cannot find the place of the group {group} in {topic}")
    if not committed:
        return None
    alerts: list[tuple[Alert, int]] = []
    for tp, (offset, topic_id) in committed.items():
        start = max(stretches[tp].start, offset if info.may_have_had(topic_id) else 0)
        alerts += _read(client, tp, range(start, stretches[tp].stop), monitor)
    ended = {alert.id for alert, _ in alerts if alert.status == "resolved" and alert.muted_until}
    fired = {alert.id: alert for alert, _ in alerts if alert.status == "firing"}
    muted = {a.id for a in fired.values() if a.muted_until and (a.muted_until > now or a.id in ended)}
    entries = []
    for alert, at in alerts:
        if alert.id not in muted:
            entry = Entry(alert, "opened", at, at, notify=True)
            told: Severity = "warning" if alert.escalated else alert.severity
            entries.append(
                entry if entry.is_open else replace(entry, change="resolved", notified_before=told)
            )
    return entries


def _read(client: Client, tp: TopicPartition, offsets: range, monitor: str) -> Iterator[tuple[Alert, int]]:
    for messages in read_stretches(client, {tp: offsets}):
        for value, milliseconds in zip(messages.values, messages.timestamps_ms, strict=True):
            try:
                alert = decode_alert(value or b"")
            except MonitorError:
                continue
            # Several monitors may share one alerts topic.
            if alert.monitor == monitor:
                if "log" in msgspec.json.decode(value or b""):
                    return
                yield alert, milliseconds * 1_000_000
