"""Which alerts a mute keeps back. `now` is the wall clock."""

from collections.abc import Sequence

from monitor.core.types import Alert


def is_muted(alert: Alert, now: int) -> bool:
    return alert.muted_until is not None and alert.muted_until > now


def hushed(alerts: Sequence[Alert], now: int) -> set[str]:
    """Return the ids that are muted now, or that opened and resolved under a mute, however long ago."""
    marked = [alert for alert in alerts if alert.muted_until]
    ended = {alert.id for alert in marked if alert.status == "resolved"}
    return {a.id for a in marked if is_muted(a, now) or (a.status == "firing" and a.id in ended)}
