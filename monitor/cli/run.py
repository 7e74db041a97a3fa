"""`run`: the service."""

from pathlib import Path
from typing import Annotated

import typer


def run(
    config: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The config file.")],
    workers: Annotated[
        int, typer.Option(min=1, max=64, help="Processes to run. Each serves HTTP on the next port.")
    ] = 1,
    log_json: Annotated[bool, typer.Option("--log-json", help="Log one JSON object to a line.")] = False,
) -> None:
    """Score a Kafka topic, and export alerts and metrics."""
    from monitor.cli import service

    service.run_workers(config, workers, log_json)
