"""`check`: find every mistake in a config, without a broker."""

from pathlib import Path
from typing import Annotated

import typer

_AGAINST = "The config in use, or a file of `ctl export`. Says what its models keep."


def check(
    file: Annotated[Path | None, typer.Argument(help="The config file.", show_default=False)] = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The same, as for run.")] = None,
    against: Annotated[Path | None, typer.Option(metavar="FILE", help=_AGAINST)] = None,
) -> None:
    """Report every mistake in a config file. Needs no broker."""
    from monitor.cli.preflight import check_startable, what_is_kept
    from monitor.config.settings import load_settings

    if not (path := file or config):
        raise typer.BadParameter("name the config file")
    notes = [check_startable(settings := load_settings(path)), against and what_is_kept(settings, against)]
    topics = settings.topics
    print(f"{path} is valid: it reads {topics.input} and writes alerts to {topics.alerts}.")
    for note in filter(None, notes):
        print(note)
