"""The `outlier-monitor` command."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from monitor.cli import ctl
from monitor.errors import MonitorError

app = typer.Typer(
    help="Watch sensor records, and alert when a machine stops behaving like itself.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for name in ("demo", "init", "check", "score", "backtest", "run"):
    if find_spec(f"monitor.cli.{name}"):
        app.command()(getattr(import_module(f"monitor.cli.{name}"), name))
app.add_typer(ctl.app, name="ctl")


def main() -> None:
    try:
        app(prog_name="outlier-monitor")
    except MonitorError as error:
        sys.exit(f"error: {error}")
