"""The config that a profile calls for. What is certain is set, and what is only likely is a comment."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from monitor.analysis.profile.survey import Profile
from monitor.analysis.profile.yaml_text import Entry, Verbatim, lines
from monitor.core.text import printable

_COMMENTS = {
    "name": "names the consumer group, the monitor's own topics and its metrics",
    "kafka.partitioned_by_key": "each key of the sample had one Kafka key and one partition",
    "records.format": "of the topic's payloads",
    "records.key": "each value gets a model of its own",
    "records.drop_duplicates": "the sample had some",
    "records.tag": "each record is one reading",
    "records.assemble": "gathers readings into rows",
}
_RECORDS_ORDER = (
    "format registry file rows where key key_pattern time time_unit time_format day_first timezone "
    "tag quality assemble"
)


def default_name(source: str) -> str:
    """The suffix keeps the monitor out of a consumer group that is named after the topic.

    >>> default_name("Pump data (May)")
    'Pump-data-May-monitor'
    """
    return f"{as_topic(source)}-monitor"


def as_topic(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("-.")[:100] or "sensors"


def sections_of(config: Path | None) -> dict[str, Any]:
    """Return a valid config as it was written, so that a reference to a secret stays a reference."""

    def convert(node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            members = ((name, value) for name, value in node.value if not value.tag.endswith(":null"))
            return {Verbatim(name.value): convert(value) for name, value in members}
        return list(map(convert, node.value)) if isinstance(node, yaml.SequenceNode) else Verbatim(node.value)

    root = config and yaml.compose(config.read_bytes(), yaml.SafeLoader)
    return convert(root) if isinstance(root, yaml.MappingNode) else {}


def draft(profile: Profile, given: dict[str, Any]) -> str:
    """`given` has `name` and `kafka`, and any other section that is to be kept."""
    kafka = given["kafka"]
    if profile.partitioned_by_key and not profile.settings.key_is_kafka_key:
        kafka = {**kafka, "partitioned_by_key": kafka.get("partitioned_by_key", True)}
    sections = [
        _entry("name", given["name"]),
        _with_hint(_entry("kafka", kafka), "start", "latest", "to skip what the topic holds already"),
        Entry("records", inside=list(_records(profile, given.get("records", {})))),
        _with_hint(
            _entry("detector", given.get("detector", {})), "sensitivity", 1, "`backtest --budget` finds one"
        ),
        *(
            _entry(name, value)
            for name, value in given.items()
            if name not in ("name", "kafka", "records", "detector")
        ),
    ]
    head = f"# From a sample of {profile.records:,} records of {printable(profile.source)}."
    return "\n\n".join([head, *("\n".join(lines([section])) for section in sections)]) + "\n"


def _entry(name: str, value: Any, within: str = "") -> Entry:
    comment = _COMMENTS.get(within + name, "")
    if not isinstance(value, dict):
        return Entry(name, value, comment)
    if not value and within:
        return Entry(name, value)
    inside = [_entry(inner, each, f"{within}{name}.") for inner, each in value.items()]
    return Entry(name, None, comment, inside=inside)


def _with_hint(section: Entry, name: str, value: Any, comment: str) -> Entry:
    if all(entry.name != name for entry in section.inside):
        section.inside.append(Entry(name, value, comment, active=False))
    return section


def _records(profile: Profile, given: dict[str, Any]) -> Iterator[Entry]:
    known = {"format": "json"} | profile.found | given
    for name in _RECORDS_ORDER.split():
        if name in known:
            yield _entry(name, known.pop(name), "records.")
    if "features" not in given:
        known.pop("features")
        yield Entry("features", inside=list(_features(profile)))

    derive = _entry("derive", profile.found.get("derive", {}) | known.get("derive", {}))
    known.pop("derive", None)
    for finding in profile.findings:
        if finding.proposal and finding.name in (profile.settings.features or ()):
            _with_hint(
                derive, finding.name, finding.proposal, "skewed: its high values may raise false alarms"
            )
    if derive.inside:
        yield derive

    if "mode" not in given:
        for mode in profile.modes:
            yield Entry("mode", mode.section, f"a model for each: {mode.reason}", active=False)
    for name, value in known.items():
        yield _entry(name, value, "records.")


def _features(profile: Profile) -> Iterator[Entry]:
    yield from (Entry(None, name) for name in profile.found["features"])
    for finding in profile.findings:
        if not finding.is_feature and finding.span:
            yield Entry(None, finding.name, f"left out: {finding.role}", active=False)
