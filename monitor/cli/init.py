"""`init`: look at a sample of the records, and write a config for them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli import file_options as options
from monitor.cli import topic_options
from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.analysis.profile.sources import Source
    from monitor.config.settings import FileSettings
    from monitor.stream.settings import KafkaSettings

_FILE = "A file of records. Without one, the topic is sampled."
_OUTPUT = "The new config. A file that exists is never replaced."
_CONFIG = "What is known already, such as TLS, SASL or a registry. It is copied into the new config."
_TAG = "Where each record is one reading: the field that names its sensor."
_LABEL = "Fields that mark faults, if their names do not say so. They are left out, and so are the faults."


def init(
    file: Annotated[Path | None, typer.Argument(help=_FILE, show_default=False)] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT)] = Path(
        "monitor.yaml"
    ),
    topic: topic_options.Topic = None,
    bootstrap_servers: topic_options.Servers = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", metavar="FILE", help=_CONFIG)] = None,
    label: Annotated[str | None, typer.Option(metavar="A,B", help=_LABEL)] = None,
    tag: Annotated[str | None, typer.Option(metavar="FIELD", help=_TAG)] = None,
    key: options.Key = None,
    time: options.Time = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header_line: options.HeaderLine = None,
    sheet: options.Sheet = None,
    day_first: options.DayFirst = None,
    time_unit: options.TimeUnit = None,
    time_format: options.TimeFormat = None,
    timezone: options.Timezone = None,
) -> None:
    """Profile a file or a topic, and write a config that runs as it is."""
    from shlex import quote

    from monitor.analysis.output import create_text, refuse_existing
    from monitor.analysis.profile.draft import as_topic, draft, sections_of
    from monitor.analysis.profile.sources import open_file
    from monitor.analysis.profile.survey import survey
    from monitor.analysis.profile.text import describe

    options.show_notes()
    refuse_existing(output)
    settings = options.file_settings(
        config, key=key, time=time, features=features, ignore=ignore, delimiter=delimiter, decimal=decimal,
        encoding=encoding, header_line=header_line, sheet=sheet, day_first=day_first, time_unit=time_unit,
        time_format=time_format, timezone=timezone,
    )  # fmt: skip
    written = sections_of(config)
    if file and not topic and "kafka" not in written:
        topic = as_topic(file.name.partition(".")[0])
    kafka = topic_options.kafka_settings(config, topic, bootstrap_servers)
    source = open_file(file, settings.records) if file else _sample_of(kafka)
    labels = [name.strip() for name in label.split(",")] if label else []
    profile = survey(source, settings.records, labels, tag)

    given = _given(written, settings, kafka, topic, bootstrap_servers)
    if features:
        given["records"]["features"] = settings.records.features
    create_text(output, draft(profile, given), like=config)
    print(describe(profile, is_topic=not file))
    words = [
        "outlier-monitor backtest",
        *([quote(str(file))] if file else []),
        "--config",
        quote(str(output)),
    ]
    marks = [finding.name for finding in profile.findings if finding.role == "label" and finding.span]
    words += ["--label", quote(marks[0])] if marks else []
    options.note("")
    options.note(f"Wrote {output}. To see what it would have alerted on:")
    options.note(f"  {' '.join(words)} --report report.html")


def _sample_of(kafka: "KafkaSettings") -> "Source":
    from monitor.analysis.profile.sources import Payloads, most_messages
    from monitor.stream.client.history import sample_topic

    with topic_options.connected(kafka) as (client, admin):
        if not (taste := sample_topic(client, admin, kafka.topic, 200, newest=True)):
            raise MonitorError(f"the topic {kafka.topic} has no records yet")
        messages = sample_topic(client, admin, kafka.topic, most_messages(taste), newest=True)
    return Payloads(f"the topic {kafka.topic}", messages)


def _given(
    written: dict[str, Any],
    settings: "FileSettings",
    kafka: "KafkaSettings",
    topic: str | None,
    servers: str | None,
) -> dict[str, Any]:
    """Return the sections of --config, with the options laid over them."""
    from monitor.analysis.profile.draft import default_name

    section = {"bootstrap_servers": kafka.bootstrap_servers} | written.get("kafka", {})
    section |= {name: value for name, value in (("bootstrap_servers", servers), ("topic", topic)) if value}
    from_options = {"key", "time", "day_first", "time_unit", "time_format", "timezone", "file"}
    records = written.get("records", {}) | settings.records.model_dump(
        include=from_options, exclude_unset=True
    )
    return {"name": default_name(kafka.topic)} | written | {"kafka": section, "records": records}
