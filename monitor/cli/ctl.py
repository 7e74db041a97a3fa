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
Keys = Annotated[list[str] | None, typer.Argument(metavar="KEY...", show_default=False)]
All = Annotated[bool, typer.Option("--all", help="Every key.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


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
_add_change("undo", "Bring back the models from before the last accept, relearn or import.")
_add_change("pin", "Stop learning, to judge against today's normal.")
_add_change("unpin", "Learn again.")
_add_change("forget", "Drop all that is known, for a machine that is gone.")
_add_change("unmute", "End a mute early.")


@app.command()
def mute(
    config: Config,
    period: Annotated[str, typer.Option("--for", metavar="PERIOD", help="Such as 30m, 8h or 2d.")],
    keys: Keys = None,
    all: All = False,
    timeout: Timeout = 30,
) -> None:
    """Stop notifications for a period. Scoring goes on."""
    import time

    from monitor.config.section import parse_duration

    try:
        seconds = parse_duration(period)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--for") from None
    if seconds > 366 * 86400:
        raise typer.BadParameter("expected a year at most", param_hint="--for")
    chosen = _chosen(keys, all)
    _console(config, timeout).change("mute", chosen, time.time_ns() + int(seconds * 1e9))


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
