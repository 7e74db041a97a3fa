"""Send `ctl`'s commands, and put the answers into words."""

import json
import re
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from monitor.cli.globs import expand, is_glob
from monitor.cli.incidents import find_incident, list_incidents, show_incident
from monitor.cli.logs import configure_logs
from monitor.cli.tables import print_fields, print_table, readings
from monitor.config.file import read_config
from monitor.config.settings import Settings
from monitor.core.command import Verb
from monitor.core.entries import Entry, Judgement, encode_entry
from monitor.core.errors import MonitorError
from monitor.core.types import SECOND, rfc3339
from monitor.export.wording import symptom
from monitor.records.moments import read_time
from monitor.state.archive import models_in, read_archive, write_archive
from monitor.stream.control.remote import Answer, Remote

_NAMED = 10
_INCIDENT_ID = re.compile(r"[a-z][0-9a-f]{16}")
_EFFECTS = {
    "dismissed": "The like of it no longer pages for this key. Anything larger or different still does.",
    "confirmed": "It is never learned as normal for this key, and pages whenever it returns.",
}


class Console:
    def __init__(self, config: Path, timeout: float) -> None:
        configure_logs()
        # An operator need not have the receivers' secrets.
        settings = read_config(config, Settings, skip=("notify", "http"))
        self._remote, self._timeout, self._records = Remote(settings, timeout), timeout, settings.records

    def list_keys(self, as_json: bool) -> None:
        answer = self._remote.order("list")
        rows = sorted(answer.rows, key=lambda row: row["key"])
        if as_json:
            print(json.dumps(rows, indent=2))
        elif rows or not answer.silent:
            labels = ["labels"] * any(row["labels"] for row in rows)
            _print_rows(rows, ["key", *labels, "state", "records", "incidents", "muted_until", "maintenance"])
        self._require_all(answer, ())

    def show(self, key: str, as_json: bool) -> None:
        keys = self._expand([key])
        answer = self._remote.order("show", keys)
        rows = sorted((row for row in answer.rows if "error" not in row), key=lambda row: row["key"])
        if as_json and rows:
            print(json.dumps(rows[0] if keys == [key] else rows, indent=2))
        for row in () if as_json else rows:
            print(end="" if row is rows[0] else "\n")
            _print_key(row)
        self._require_all(answer, keys)

    def change(self, verb: Verb, keys: list[str] | None, **details: Any) -> None:
        keys = keys and self._expand(keys)
        self._confirm(verb, self._remote.order(verb, keys, **details), keys or ())

    def maintenance(self, keys: list[str] | None, start: str | None, nanoseconds: int) -> None:
        now = time.time_ns()
        since = now if start is None else self._time("--from", start, now, sign=1)
        until = since + nanoseconds
        window = "from {} to {}".format(*(rfc3339(at - at % SECOND) for at in (since, until)))
        if until <= now:
            raise MonitorError(f"the window {window} is in the past, and its records have been scored")
        self.change("maintenance", keys, since=since, until=until)
        print(f"They neither alert nor learn {window}.")

    def incidents(self, since: str | None, key: str | None, most: int | None, as_json: bool) -> None:
        start = None if since is None else self._time("--since", since, time.time_ns(), sign=-1)
        list_incidents(self._remote.incident_log(), start, key, most, as_json)

    def incident(self, incident_id: str, as_json: bool) -> None:
        show_incident(find_incident(self._remote.incident_log(), incident_id), as_json)

    def judge(self, incident_id: str, verdict: Judgement) -> None:
        self._judge(find_incident(self._remote.incident_log("end"), incident_id), verdict)

    def undo(self, names: list[str] | None) -> None:
        """Take back the verdict on each incident, and the last change of each key's models."""
        log = self._remote.incident_log("end")
        found = {name: log.incident(name) for name in names or () if _INCIDENT_ID.fullmatch(name)}
        entries = {name: entry for name, entry in found.items() if entry}
        # A key may look like an id.
        if unknown := sorted(
            found.keys() - entries.keys() - (self._keys() if None in found.values() else set())
        ):
            raise MonitorError(f"there is no incident {_some(unknown)} in the log, and no such key")
        if unjudged := [name for name, entry in entries.items() if not entry.verdict]:
            raise MonitorError(f"{_some(unjudged)}: there is no verdict to undo")
        if names is None or (keys := [name for name in names if name not in entries]):
            self.change("undo", names and keys)
        for entry in entries.values():
            self._judge(entry, None)

    def _judge(self, entry: Entry, verdict: Judgement | None) -> None:
        alert = entry.alert
        answer = self._remote.order("judge", [alert.key], entry=encode_entry(entry), verdict=verdict)
        self._require_all(answer, [alert.key], " any more, so it has nowhere to keep a verdict")
        print(f"{(verdict or 'took back the verdict on').capitalize()} {alert.id}: {symptom(alert)}.")
        if verdict and alert.kind == "process":
            print(_EFFECTS[verdict])
        elif verdict:
            print(f"That is logged. A later {alert.kind} incident notifies as usual.")

    def _expand(self, keys: list[str]) -> list[str]:
        return expand(keys, self._keys()) if any(map(is_glob, keys)) else keys

    def _keys(self) -> set[str]:
        answer = self._remote.order("list")
        self._require_all(answer, ())
        return {row["key"] for row in answer.rows}

    def _time(self, option: str, text: str, now: int, sign: int) -> int:
        return read_time(option, text, self._records, now, sign)

    def export(self, file: Path) -> None:
        if file.exists():
            raise MonitorError(f"{file} exists. Name a new file")
        archive, stale = self._remote.export_models()
        write_archive(file, archive)
        print(f"Wrote the models of {len(archive.keys)} keys to {file}.")
        if stale:
            print(
                f"Those of partitions {stale} lack up to 15 minutes of learning, because their worker "
                "neither stopped cleanly nor answers. To get it all, start the monitor and export again."
            )

    def import_models(self, file: Path) -> None:
        archive = read_archive(file)
        hint = ". For keys that are yet to report, name the file in state.baseline"
        self._confirm("import", self._remote.import_models(archive), models_in(archive), hint)

    def reset(self, verb: Verb) -> None:
        answer = self._remote.order(verb)
        if answer.rows:
            dropped = sum(row["dropped"] for row in answer.rows)
            print(f"Applied {verb} to {len(answer.rows)} partitions, dropping {dropped} keys.")
        if answer.silent:
            print(
                f"Queued {verb}. Start the monitor within an hour: it applies the reset once and logs that."
            )

    def _confirm(self, verb: str, answer: Answer, named: Collection[str], hint: str = "") -> None:
        done = sorted(row["key"] for row in answer.rows if "error" not in row)
        if done or not (named or answer.silent):
            print(f"Applied {verb} to {_some(done) or 'no keys'}.")
        self._require_all(answer, named, hint)

    def _require_all(self, answer: Answer, named: Collection[str], hint: str = "") -> None:
        failed: dict[str, list[str]] = {}
        for row in answer.rows:
            if "error" in row:
                failed.setdefault(row["error"], []).append(row["key"])
        problems = [f"{_some(keys)}: {error}" for error, keys in failed.items()]
        if answer.silent:
            problems.append(
                f"no answer from partitions {answer.silent} within {self._timeout:.0f} s. Is the monitor "
                "running? The command has lapsed, but one under way may still commit: check with `ctl show`"
            )
        elif unknown := sorted(set(named) - {row["key"] for row in answer.rows}):
            problems.append(f"the monitor does not know {_some(unknown)}{hint}")
        if problems:
            raise MonitorError("; ".join(problems))


def _some(keys: Sequence[str]) -> str:
    return ", ".join(map(repr, keys[:_NAMED])) + f" and {len(keys) - _NAMED} more" * (len(keys) > _NAMED)


def _print_rows(rows: list[dict[str, Any]], columns: list[str]) -> None:
    print_table([name.upper() for name in columns], [[row[name] for name in columns] for row in rows])


def _print_key(row: dict[str, Any]) -> None:
    print_fields({name: value for name, value in row.items() if name not in ("features", "incidents")})
    if row["features"]:
        print()
        cells = [[it["name"], *readings(it["value"], it["expected"]), it["share"]] for it in row["features"]]
        print_table(["NAME", "VALUE", "EXPECTED", "SHARE"], cells)
    if row["incidents"]:
        print()
        _print_rows(row["incidents"], ["id", "kind", "severity", "reason", "started_at"])
