"""Carry out an operator's command on the keys of one pipeline."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from monitor.core.alert_json import alert_fields
from monitor.core.command import Command
from monitor.core.entries import decode_entry
from monitor.core.errors import MonitorError
from monitor.core.types import SECOND, Alert, rfc3339
from monitor.core.views import MODEL_STATES
from monitor.pipeline.pipeline import Pipeline
from monitor.state.snapshot import unseal_key


@dataclass(slots=True)
class Effect:
    rows: list[dict[str, Any]] = field(default_factory=list)
    """The reply."""
    changed: list[str] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)


def apply_command(
    command: Command, pipeline: Pipeline, belongs_here: Callable[[str], bool], now: int
) -> Effect:
    """`belongs_here` tells whether a key that has not been seen yet will come to this pipeline."""
    if command.verb == "list":
        return Effect(_listing(pipeline, now))
    known = pipeline.keys
    named = list(known) if command.keys is None else dict.fromkeys(command.keys)
    keys = [key for key in named if key in known or (key in command.models and belongs_here(key))]
    # An open incident may be about no key.
    if command.verb == "judge" and _is_open_here(command, pipeline):
        keys = list(named)
    if command.verb == "show":
        return Effect([_portrait(pipeline, key, now) for key in keys])
    effect = Effect()
    for key in keys:
        try:
            effect.alerts += _change(command, pipeline, key, now)
            effect.changed.append(key)
            effect.rows.append({"key": key})
        except MonitorError as error:
            effect.rows.append({"key": key, "error": str(error)})
    return effect


def _is_open_here(command: Command, pipeline: Pipeline) -> bool:
    with suppress(MonitorError):
        return pipeline.journal.latest(decode_entry(command.entry).alert.id) is not None
    return False


def _change(command: Command, pipeline: Pipeline, key: str, now: int) -> list[Alert]:
    match command.verb:
        case "forget":
            return pipeline.forget(key, now, "forgotten")
        case "accept":
            return pipeline.accept(key, now)
        case "relearn":
            return pipeline.relearn(key, now)
        case "undo":
            return pipeline.undo(key, now)
        case "import":
            if not (model := unseal_key(command.models[key], key, pipeline.shape).detector):
                raise MonitorError("the file has no model for it")
            return pipeline.import_model(key, model, now)
        case "judge":
            return pipeline.judge(decode_entry(command.entry), command.verdict, command.by, now)
        case "maintenance" if command.until:
            return pipeline.plan_maintenance(key, (command.since, command.until), now)
        case "maintenance":
            pipeline.cancel_maintenance(key, now)
        case "mute" | "unmute":
            pipeline.mute(key, command.until if command.verb == "mute" else 0)
        case "pin" | "unpin":
            pipeline.pin(key, command.verb == "pin")
    return []


def _listing(pipeline: Pipeline, now: int) -> list[dict[str, Any]]:
    overview = pipeline.overview()
    rows: dict[str, dict[str, Any]] = {
        key: {"key": key, "state": MODEL_STATES[state], "records": records, "incidents": []}
        | {"labels": pipeline.labels(key)}
        | _quiet_times(pipeline, key, now)
        for key, state, records in zip(overview.keys, overview.state, overview.records.tolist(), strict=True)
    }
    for alert in pipeline.open_incidents():
        if alert.key in rows:
            rows[alert.key]["incidents"].append(f"{alert.kind} {alert.severity}")
    return list(rows.values())


def _portrait(pipeline: Pipeline, key: str, now: int) -> dict[str, Any]:
    if not (detail := pipeline.describe(key)):
        return {"key": key, "error": "it has no model yet"}
    fields: dict[str, Any] = msgspec.to_builtins(detail, enc_hook=lambda number: number.item())
    return fields | {
        "last_time": rfc3339(detail.last_time),
        "incidents": list(map(alert_fields, detail.incidents)),
        **_quiet_times(pipeline, key, now),
        "can_undo": pipeline.controls(key).undo is not None,
    }


def _quiet_times(pipeline: Pipeline, key: str, now: int) -> dict[str, str | None]:
    controls = pipeline.controls(key)
    windows = (
        "/".join(str(rfc3339(at - at % SECOND)) for at in it) for it in controls.maintenance if it[1] > now
    )
    return {
        "muted_until": rfc3339(controls.muted_until) if controls.muted_until > now else None,
        "maintenance": next(windows, None),
    }
