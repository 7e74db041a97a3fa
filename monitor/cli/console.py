"""Send `ctl`'s commands, and put the answers into words."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from monitor.cli.logs import configure_logs
from monitor.config.file import read_config
from monitor.config.settings import Settings
from monitor.core.command import Verb
from monitor.core.errors import MonitorError
from monitor.core.text import printable
from monitor.state.archive import models_in, read_archive, write_archive
from monitor.stream.control.remote import Answer, Remote

_NAMED = 10


class Console:
    def __init__(self, config: Path, timeout: float) -> None:
        configure_logs()
        # An operator need not have the receivers' secrets.
        settings = read_config(config, Settings, skip=("notify", "http"))
        self._remote, self._timeout = Remote(settings, timeout), timeout

    def list_keys(self, as_json: bool) -> None:
        answer = self._remote.order("list")
        rows = sorted(answer.rows, key=lambda row: row["key"])
        if as_json:
            print(json.dumps(rows, indent=2))
        elif rows or not answer.silent:
            _print_table(rows, ["key", "state", "records", "incidents", "muted_until"])
        self._require_all(answer, ())

    def show(self, key: str, as_json: bool) -> None:
        answer = self._remote.order("show", [key])
        self._require_all(answer, [key])
        row = answer.rows[0]
        if as_json:
            print(json.dumps(row, indent=2))
            return
        tables = {"features": ["name", "value", "expected", "share"]}
        tables["incidents"] = ["id", "kind", "severity", "reason", "started_at"]
        for name in [name for name in row if name not in tables]:
            print(f"{name:12} {_cell(row[name])}")
        for name, columns in tables.items():
            if row[name]:
                print()
                _print_table(row[name], columns)

    def change(self, verb: Verb, keys: list[str] | None, until: int = 0) -> None:
        self._confirm(verb, self._remote.order(verb, keys, until), keys or ())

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


def _cell(value: Any) -> str:
    if isinstance(value, list):
        value = ", ".join(value) or None
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else printable(str(value))


def _print_table(rows: list[dict[str, Any]], columns: list[str]) -> None:
    lines = [[name.upper() for name in columns], *([_cell(row[name]) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
