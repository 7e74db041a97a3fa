"""The `outlier-monitor` command."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

from monitor.cli import backtest, check, ctl, demo, init, run, score
from monitor.core.errors import MonitorError

app = typer.Typer(
    help="Watch sensor records, and alert when a machine stops behaving like itself.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"outlier-monitor {version('outlier-monitor')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


for command in (demo.demo, init.init, check.check, score.score, backtest.backtest, run.run):
    app.command()(command)
app.add_typer(ctl.app, name="ctl")


def main() -> None:
    # Unwind as for Ctrl-C, so that no draft of a file stays behind. The service sets its own handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of some key
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="outlier-monitor")
        finally:
            sys.stdout.flush()
    except MonitorError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit(
            "error: out of memory. Set keys.memory lower, use fewer modes or features, or split the input"
        )
    except OSError as error:  # such as a full disk, under standard output or a temporary file
        # What is still buffered would fail again at the exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(f"error: {error.strerror or error}" + f": {error.filename}" * bool(error.filename))
