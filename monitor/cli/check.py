"""`check`: find every mistake in a config, without a broker."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    file: Annotated[Path | None, typer.Argument(help="The config file.", show_default=False)] = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The same, as for run.")] = None,
) -> None:
    """Report every mistake in a config file. Needs no broker."""
    from monitor.cli.preflight import check_startable
    from monitor.config.settings import load_settings

    if not (path := file or config):
        raise typer.BadParameter("name the config file")
    check_startable(settings := load_settings(path))
    topics = settings.topics
    print(f"{path} is valid: it reads {topics.input} and writes alerts to {topics.alerts}.")
