"""Alerts in words, the same on a pager, on the status page and in a terminal."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from monitor.core.text import printable, told_apart
from monitor.core.types import UNSCORED, Alert, Blame

_NAMED_FEATURES = 3
_NAMED_SHARE = 0.15


def _reading(blame: Blame) -> str:
    if blame.value is None:
        return blame.name
    if blame.expected is None:
        return f"{blame.name} {blame.value:.6g}"
    value, expected = told_apart(blame.value, blame.expected)
    return f"{blame.name} {value}, expected {expected}"


def sensor(alert: Alert) -> str:
    """Return the sensor that a sensor alert is about, or nothing for other kinds."""
    return alert.features[0].name if alert.kind == "sensor" and alert.features else ""


def is_whole_topic(alert: Alert) -> bool:
    return alert.kind == "silence" and alert.key == "*"


def each_severity(alert: Alert) -> list[Alert]:
    """Return the incident at each severity that it has had, since labels once given must stay."""
    return [replace(alert, severity="warning"), alert] if alert.escalated else [alert]


def blamed(alert: Alert) -> list[Blame]:
    """Return the features that are worth naming: the top one, and others with a fair share."""
    others = alert.features[1:_NAMED_FEATURES]
    return [*alert.features[:1], *(blame for blame in others if blame.share >= _NAMED_SHARE)]


def _symptom(alert: Alert) -> str:
    if alert.reason.startswith(UNSCORED):
        return f"no record is scored: {alert.reason.removeprefix(UNSCORED).replace('_', ' ')}"
    if alert.reason == "too_many_keys":
        return "new keys are refused: keys.memory or keys.max is reached"
    if alert.kind == "silence":
        return "no records on the whole topic" if is_whole_topic(alert) else "stopped reporting"
    if not alert.features:
        return "outliers"
    if alert.kind == "process":
        return "; ".join(map(_reading, blamed(alert)))
    top = alert.features[0]
    names, more = [blame.name for blame in alert.features[:_NAMED_FEATURES]], alert.features[_NAMED_FEATURES:]
    sensors = f"sensor{'s' * (len(names) > 1)} {', '.join(names)}" + f" and {len(more)} more" * bool(more)
    if alert.status == "resolved":
        return f"{sensors} faulty"
    reading = "" if top.value is None or len(names) > 1 else f" at {top.value:.6g}"
    return f"{sensors} {alert.reason.replace('_', ' ')}{reading}"


def finding(alert: Alert) -> str:
    """Say what is wrong, or how it ended and what it was."""
    ending = f"{alert.reason.replace('_', ' ')}, was: " if alert.status == "resolved" else ""
    return printable(ending + _symptom(alert))


def subject(alert: Alert) -> str:
    """Name the key, or the monitor where the alert is about no one key."""
    return printable(alert.monitor if not alert.key or is_whole_topic(alert) else alert.key)


def summary(alert: Alert) -> str:
    """Return one line such as `pump-17: flow 21.4, expected 32.0`."""
    return f"{subject(alert)}: {finding(alert)}"


def symptom(alert: Alert) -> str:
    """Like `summary`, without how it ended."""
    return f"{subject(alert)}: {printable(_symptom(alert))}"


def headline(alerts: Sequence[Alert]) -> str:
    """Return one line for several alerts: the worst of them, and how many there are."""
    firing = [alert for alert in alerts if alert.status == "firing"]
    worst = summary(worst_first(firing or alerts, 1)[0])
    return (
        worst if len(alerts) == 1 else f"{worst} ({len(firing)} firing, {len(alerts) - len(firing)} resolved)"
    )


def worst_first(alerts: Sequence[Alert], limit: int) -> list[Alert]:
    """Put critical incidents first, then the oldest, an order that holds still from one look to the next."""
    worst: list[Alert] = []
    for severity in ("critical", "warning"):
        peers = (alert for alert in alerts if alert.severity == severity)
        worst += heapq.nsmallest(limit - len(worst), peers, attrgetter("started_at"))
    return worst
