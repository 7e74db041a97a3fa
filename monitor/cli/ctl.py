"""`ctl`: act on a running monitor, through its commands topic."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from monitor.cli.console import Console
    from monitor.core.command import Verb

app = typer.Typer(help="Inspect or change a running monitor.", no_args_is_help=True, rich_markup_mode=None)

Config = Annotated[
    Path,
    typer.Option(
        "--config", "-c", metavar="FILE", envvar="OUTLIER_MONITOR_CONFIG", help="The monitor's config."
    ),
]
Timeout = Annotated[
    float, typer.Option(min=1, max=3600, metavar="SECONDS", help="How long to wait for an answer.")
]
Keys = Annotated[
    list[str] | None, typer.Argument(metavar="KEY...", help="Keys, or globs.", show_default=False)
]
Id = Annotated[str, typer.Argument(metavar="ID", help="An incident's id.", show_default=False)]
All = Annotated[bool, typer.Option("--all", help="Every key.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_PERIOD = "Such as 30m, 8h or 2d."
_FROM = "A time such as 2027-03-01T06:00+01:00, or a duration such as 2h from now. Default: now."
_SINCE = "Only those open then or later: a time, or a duration such as 24h before now."
_LIMIT = "The most to list: open ones first, then the newest. Default: 50, and all with --json."


class Reset(StrEnum):
    offsets = "offsets"
    models = "models"
    damaged = "damaged"
    route = "route"


def _console(config: Path, timeout: float) -> "Console":
    from monitor.cli.console import Console

    return Console(config, timeout)


def _chosen(keys: list[str] | None, every: bool) -> list[str] | None:
    if bool(keys) == every:
        raise typer.BadParameter("name the keys, or give --all")
    return keys or None


@app.command("list")
def list_keys(config: Config, json: Json = False, timeout: Timeout = 30) -> None:
    """List every key, with its state and open incidents."""
    _console(config, timeout).list_keys(json)


@app.command()
def show(key: str, config: Config, json: Json = False, timeout: Timeout = 30) -> None:
    """Show a key's latest values against what its model expected."""
    _console(config, timeout).show(key, json)


def _add_change(verb: "Verb", help: str) -> None:
    def change(config: Config, keys: Keys = None, all: All = False, timeout: Timeout = 30) -> None:
        chosen = _chosen(keys, all)
        _console(config, timeout).change(verb, chosen)

    app.command(verb, help=help)(change)


_add_change("accept", "Take the present as normal, and resolve open incidents.")
_add_change("relearn", "Drop the models and warm up again.")
_add_change("pin", "Stop learning, to judge against today's normal.")
_add_change("unpin", "Learn again.")
_add_change("forget", "Drop all that is known, for a machine that is gone.")
_add_change("unmute", "End a mute early.")


@app.command()
def undo(
    config: Config,
    names: Annotated[list[str] | None, typer.Argument(metavar="ID|KEY...", show_default=False)] = None,
    all: All = False,
    timeout: Timeout = 30,
) -> None:
    """Take back the verdict on an incident, or a key's last accept, relearn or import."""
    chosen = _chosen(names, all)
    _console(config, timeout).undo(chosen)


def _nanoseconds(period: str) -> int:
    from monitor.config.section import parse_duration

    try:
        seconds = parse_duration(period)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--for") from None
    if seconds > 366 * 86400:
        raise typer.BadParameter("expected a year at most", param_hint="--for")
    return int(seconds * 1e9)


@app.command()
def mute(
    config: Config,
    period: Annotated[str, typer.Option("--for", metavar="PERIOD", help=_PERIOD)],
    keys: Keys = None,
    all: All = False,
    timeout: Timeout = 30,
) -> None:
    """Stop notifications for a period. Scoring goes on."""
    import time

    until, chosen = time.time_ns() + _nanoseconds(period), _chosen(keys, all)
    _console(config, timeout).change("mute", chosen, until=until)


@app.command()
def maintenance(
    config: Config,
    keys: Keys = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help=_FROM)] = None,
    period: Annotated[str | None, typer.Option("--for", metavar="PERIOD", help=_PERIOD)] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="End the window, and drop planned ones.")] = False,
    all: All = False,
    timeout: Timeout = 30,
) -> None:
    """Neither alert nor learn for a period, now or later."""
    if cancel == (period is not None) or (cancel and start):
        raise typer.BadParameter("give either --for, or --cancel alone")
    chosen = _chosen(keys, all)
    if period is None:
        _console(config, timeout).change("maintenance", chosen)
    elif nanoseconds := _nanoseconds(period):
        _console(config, timeout).maintenance(chosen, start, nanoseconds)
    else:
        raise typer.BadParameter("expected more than 0", param_hint="--for")


@app.command()
def incidents(
    config: Config,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=_SINCE)] = None,
    key: Annotated[str | None, typer.Option(metavar="GLOB", help="Only those of these keys.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help=_LIMIT)] = None,
    json: Json = False,
) -> None:
    """List open and past incidents. Works on a stopped monitor too."""
    _console(config, 30).incidents(since, key, limit, json)


@app.command()
def incident(id: Id, config: Config, json: Json = False) -> None:
    """Show one incident, with its evidence. Works on a stopped monitor too."""
    _console(config, 30).incident(id, json)


@app.command()
def dismiss(id: Id, config: Config, timeout: Timeout = 30) -> None:
    """Say that an incident was harmless. The like of it stops paging."""
    _console(config, timeout).judge(id, "dismissed")


@app.command()
def confirm(id: Id, config: Config, timeout: Timeout = 30) -> None:
    """Say that an incident was a real fault. It is never learned, and pages when it returns."""
    _console(config, timeout).judge(id, "confirmed")


@app.command()
def export(file: Path, config: Config, timeout: Timeout = 30) -> None:
    """Write every model to a new file. Works on a stopped monitor too."""
    _console(config, timeout).export(file)


@app.command("import")
def import_models(file: Path, config: Config, timeout: Timeout = 60) -> None:
    """Replace models with those in a file from export, backtest or score --state."""
    _console(config, timeout).import_models(file)


@app.command()
def reset(what: Reset, config: Config, timeout: Timeout = 10) -> None:
    """Settle what stopped the monitor.

    offsets: keep the models and go on from the group's offsets. models: drop every model and resolve open
    incidents. damaged: drop only the snapshots that cannot be read. route: score each key where it arrives
    again, after partitions were added.
    """
    verbs: dict[Reset, Verb] = {
        Reset.offsets: "reset offsets",
        Reset.models: "reset models",
        Reset.damaged: "reset damaged",
        Reset.route: "reset route",
    }
    _console(config, timeout).reset(verbs[what])
