"""`backtest`: replay history, and see what the monitor would have done."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import file_options as options
from monitor.cli import topic_options
from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.analysis.backtest.run import History
    from monitor.records.settings import RecordsSettings
    from monitor.state.schema import Archive
    from monitor.stream.settings import KafkaSettings

_FILES = "Files, read in turn as one stream. - is standard input. Without any, the topic is read."
_LABEL = "A field that is 0 while healthy and 1 in a fault. The detector never sees it."
_BUDGET = "Find the sensitivity that gives at most so many incidents: 2/day, 1/key/week, 1/10000records."
_SINCE = "For a topic: a time, or a duration such as 7d before now."
_BASELINE = "Save the models, for `state.baseline`."


def backtest(
    files: Annotated[list[Path] | None, typer.Argument(help=_FILES, metavar="FILE...")] = None,
    config: options.Config = None,
    label: Annotated[str | None, typer.Option(metavar="FIELD", help=_LABEL)] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")] = None,
    budget: Annotated[str | None, typer.Option(metavar="RATE", help=_BUDGET)] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Rank the records by other methods.")] = False,
    save_baseline: Annotated[Path | None, typer.Option(metavar="FILE", help=_BASELINE)] = None,
    cold: Annotated[bool, typer.Option("--no-baseline", help="Do not start from `state.baseline`.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    topic: topic_options.Topic = None,
    bootstrap_servers: topic_options.Servers = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=_SINCE)] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Like --since.")] = None,
    key: options.Key = None,
    time: options.Time = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    warmup: options.Warmup = None,
    method: options.Method = None,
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
    """Replay files or a topic, and report what would have alerted. Sends nothing."""
    import msgspec

    from monitor.analysis.backtest.budget import Budget
    from monitor.analysis.backtest.run import Extras, run_backtest, write_baseline
    from monitor.analysis.backtest.text import describe
    from monitor.analysis.output import check_target, write_text
    from monitor.analysis.report.page import is_report
    from monitor.pipeline.shape import with_stored_features

    options.show_notes()
    if files and (topic or bootstrap_servers or since or until):
        raise MonitorError("--topic, --bootstrap-servers, --since and --until are for a topic, not for files")
    if report:
        others = [*(files or ()), config, save_baseline]
        check_target("--report", report, others, may_replace=force or is_report(report))
    if save_baseline:
        check_target("--save-baseline", save_baseline, [*(files or ()), config], may_replace=force)
    # The other methods of a comparison have only the warm-up to learn from.
    baseline = _baseline(config) if config and not (cold or compare) else None
    extras = Extras(Budget.parse(budget) if budget else None, compare, bool(report), baseline)
    settings = options.file_settings(
        config, key=key, time=time, features=features, ignore=ignore, warmup=warmup, method=method,
        delimiter=delimiter, decimal=decimal, encoding=encoding, header_line=header_line, sheet=sheet,
        day_first=day_first, time_unit=time_unit, time_format=time_format, timezone=timezone,
    )  # fmt: skip

    records = settings.records
    if baseline and records.features:
        records = with_stored_features(records, baseline[1].shape)
    if files:
        source = _files(files, records, label)
    else:
        kafka = topic_options.kafka_settings(config, topic, bootstrap_servers)
        source = _topic(kafka, since, until, records, label)
    with source as history:
        done = run_backtest(history, settings, extras)

    if report and done.report:
        write_text(report, done.report)
        options.note(f"Wrote the report to {report}.")
    if save_baseline:
        write_baseline(save_baseline, done.pipeline)
        options.note(f"Saved the models to {save_baseline}. To start from them, name it as state.baseline.")
    figures = done.summary
    print(msgspec.json.encode(figures).decode() if as_json else describe(figures, done.replay.incidents))


def _baseline(config: Path) -> "tuple[Path, Archive] | None":
    from monitor.config.file import read_config
    from monitor.config.section import Section
    from monitor.config.settings import Settings
    from monitor.state.archive import read_archive
    from monitor.stream.settings import StateSettings

    class OnlyState(Section):
        state: StateSettings = StateSettings()

    path = read_config(config, OnlyState, skip=Settings.model_fields.keys() - {"state"}).state.baseline
    if path and not path.exists():
        # It may lie on the monitor's machine, or be what this run is to save.
        options.note(f"Every key starts with its warm-up, since there is no file {path} for state.baseline.")
        return None
    return (path, read_archive(path)) if path else None


@contextmanager
def _files(files: list[Path], records: "RecordsSettings", label: str | None) -> Iterator["History"]:
    from monitor.analysis.backtest.run import History
    from monitor.core.types import Batch
    from monitor.records.files.source import FileSource

    # A report gets passed around, so it names no folder.
    name = ", ".join(path.name for path in files[:3]) + f" and {len(files) - 3} more" * (len(files) > 3)
    with FileSource(files, records, label) as source:
        records = source.settings
        with options.progress(source) as advance:

            def batches() -> Iterator[Batch]:
                for batch in source.batches():
                    yield batch
                    advance()

            yield History(name.encode(errors="replace").decode(), records, batches(), label, source.starts)


@contextmanager
def _topic(
    kafka: "KafkaSettings",
    since: str | None,
    until: str | None,
    records: "RecordsSettings",
    label: str | None,
) -> Iterator["History"]:
    from time import time_ns

    from monitor.analysis.backtest.topic import history_of, time_range
    from monitor.stream.client.history import read_stretches, stretches_of

    start, end = time_range(since, until, records, time_ns())
    with topic_options.connected(kafka) as (client, admin):
        stretches = stretches_of(admin, kafka.topic, start, end)
        if not any(stretches.values()):
            within = " in that range of Kafka timestamps" if since or until else ""
            raise MonitorError(f"the topic {kafka.topic} has no records{within}")
        messages = read_stretches(client, stretches)
        busy_partitions = sum(map(bool, stretches.values()))
        yield history_of(kafka.topic, messages, records, label, interleave=busy_partitions > 1)
