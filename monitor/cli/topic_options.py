"""The options of commands that look at a topic without joining a group."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.stream.client.port import Admin, Client
    from monitor.stream.settings import KafkaSettings

LOCAL_BROKER = "127.0.0.1:9092"

Topic = Annotated[str | None, typer.Option(metavar="NAME", help="The topic. Default: the config's.")]
Servers = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help=f"The brokers. Default: the config's, or {LOCAL_BROKER}."),
]


def kafka_settings(config: Path | None, topic: str | None, servers: str | None) -> "KafkaSettings":
    """Return the config's `kafka:` section, with the options that were given laid over it."""
    from pydantic import ValidationError

    from monitor.config.file import read_config
    from monitor.config.section import Section
    from monitor.config.settings import Settings
    from monitor.stream.settings import KafkaSettings

    class OnlyKafka(Section):
        kafka: KafkaSettings | None = None

    # The other sections may refer to secrets that only the running monitor has.
    others = Settings.model_fields.keys() - {"kafka"}
    known = read_config(config, OnlyKafka, skip=others).kafka if config else None
    if not (topic := topic or (known.topic if known else None)):
        raise MonitorError("name a file, or a topic with --topic or in the `kafka:` section of a --config")
    try:
        address = servers or (known.bootstrap_servers if known else LOCAL_BROKER)
        given = KafkaSettings(topic=topic, bootstrap_servers=address)
    except ValidationError as errors:
        error = errors.errors()[0]
        option = str(error["loc"][0]).replace("_", "-")
        raise MonitorError(f"--{option}: {error['msg'].removeprefix('Value error, ')}") from None
    return (
        known.model_copy(update=given.model_dump(include={"topic", "bootstrap_servers"})) if known else given
    )


@contextmanager
def connected(kafka: "KafkaSettings") -> Iterator[tuple["Client", "Admin"]]:
    import logging

    from monitor.stream.client.connect import connect, first_contact

    # The client logs every retry, and the error at the end says the same once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)
    client = connect(kafka)
    with closing(first_contact(client, kafka)) as admin:
        yield client, admin
