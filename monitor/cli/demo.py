"""`demo`: a simulated pump fleet with faults, through the same pipeline as real records."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer


def demo(
    pumps: Annotated[int, typer.Option(min=1, max=1000, help="The size of the fleet.")] = 12,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other records.")] = 0,
    keep_running: Annotated[
        bool, typer.Option("--keep-running", help="Go on until interrupted, at a calmer pace.")
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="For the page and metrics. Default: 127.0.0.1:9464, if free."),
    ] = None,
    bootstrap_servers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Send the records through this Kafka.")
    ] = None,
    topic: Annotated[
        str, typer.Option(metavar="NAME", help="The Kafka topic for the records. Created if missing.")
    ] = "outlier-demo",
    feed_only: Annotated[
        bool, typer.Option("--feed-only", help="Only write to Kafka, for a monitor that you run.")
    ] = False,
    csv: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only write the records to a new file, with faults labelled."),
    ] = None,
) -> None:
    """Watch a simulated pump fleet develop faults. Needs no broker."""
    if feed_only and not bootstrap_servers:
        raise typer.BadParameter("--feed-only needs --bootstrap-servers")
    if csv and (bootstrap_servers or keep_running):
        raise typer.BadParameter("--csv goes with neither --bootstrap-servers nor --keep-running")

    from monitor.cli.logs import configure_logs
    from monitor.cli.tour.script import Script, write_csv

    configure_logs()
    if csv:
        print(f"Wrote {write_csv(csv, pumps, seed):,} records to {csv}. To score them:")
        print(f"  outlier-monitor score {shlex.quote(str(csv))} --key pump --time ts --ignore fault")
        return
    script = Script(pumps, seed, keep_running, listen, steady=feed_only)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if bootstrap_servers:
            from monitor.cli.tour.brokered import feed, play_through_kafka

            (feed if feed_only else play_through_kafka)(script, bootstrap_servers, topic)
        else:
            from monitor.cli.tour.local import play_locally

            play_locally(script)
