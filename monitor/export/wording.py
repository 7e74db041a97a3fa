"""Alerts in words, the same on a pager, on the status page and in a terminal."""

import math
from collections.abc import Iterable

from monitor.types import Alert, Blame

WHOLE_TOPIC = "*"
_NAMED_FEATURES = 3
_NAMED_SHARE = 0.15


def printable(text: str) -> str:
    r"""Spell out control characters, so that a key cannot break a line or steer a terminal.

    >>> print(printable("pump\n1"))
    pump\n1
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _reading(blame: Blame) -> str:
    """Write a value and its expectation to three digits, or as many as tell the two apart."""
    if blame.value is None:
        return blame.name
    if blame.expected is None:
        return f"{blame.name} {blame.value:.6g}"
    size = max(abs(blame.value), abs(blame.expected))
    gap = abs(blame.value - blame.expected)
    if not 1e-4 <= size < 1e12:
        return f"{blame.name} {blame.value:.4g}, expected {blame.expected:.4g}"
    places = max(0, 2 - math.floor(math.log10(size)), min(9, -math.floor(math.log10(gap or size))))
    return f"{blame.name} {blame.value:.{places}f}, expected {blame.expected:.{places}f}"


def sensor(alert: Alert) -> str:
    """Return the sensor that a sensor alert is about, or nothing for other kinds."""
    return alert.features[0].name if alert.kind == "sensor" and alert.features else ""


def finding(alert: Alert) -> str:
    """Say what is wrong, or how it ended."""
    reason = alert.reason.replace("_", " ")
    if alert.status == "resolved":
        return printable(f"{sensor(alert) or alert.kind} incident resolved ({reason})")
    if alert.kind == "silence":
        return "no records on the whole topic" if alert.key == WHOLE_TOPIC else "stopped reporting"
    if not alert.features:
        return reason
    top, *others = alert.features[:_NAMED_FEATURES]
    if alert.kind == "sensor":
        return printable(
            f"sensor {top.name} {reason}" + ("" if top.value is None else f" at {top.value:.6g}")
        )
    return printable("; ".join(map(_reading, [top, *(b for b in others if b.share >= _NAMED_SHARE)])))


def subject(alert: Alert) -> str:
    """Name the key, or the monitor where the alert is about no one key."""
    return printable(alert.monitor if alert.key in ("", WHOLE_TOPIC) else alert.key)


def summary(alert: Alert) -> str:
    """Return one line such as `pump-17: flow 21.4, expected 32.0`."""
    return f"{subject(alert)}: {finding(alert)}"


def worst_first(alerts: Iterable[Alert]) -> list[Alert]:
    """Put critical incidents first, then the oldest, an order that holds still from one look to the next."""
    return sorted(alerts, key=lambda alert: (alert.severity != "critical", alert.started_at, alert.id))
