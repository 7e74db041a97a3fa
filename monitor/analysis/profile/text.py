"""A profile in the terminal."""

from collections.abc import Iterator

from monitor.analysis.profile.columns import Finding
from monitor.analysis.profile.relations import Relation
from monitor.analysis.profile.survey import Profile
from monitor.analysis.profile.yaml_text import scalar
from monitor.analysis.terminal import counted, figure, paragraphs, percent, short, table

_MOST_PAIRS = 10


def describe(profile: Profile, is_topic: bool) -> str:
    return paragraphs(
        [
            ["For you to decide", *(f"  - {each}" for each in profile.questions)]
            if profile.questions
            else [],
            _overview(profile, is_topic),
            profile.notes,
            _columns(profile),
            _modes(profile),
            _pairs(
                "Redundant pairs. Both are kept, because a fault often shows as the two parting",
                profile.redundant,
            ),
            _pairs("Curved relations, which one covariance cannot hold", profile.curved),
        ]
    )


def _overview(profile: Profile, is_topic: bool) -> Iterator[str]:
    settings = profile.settings
    yield f"A sample of {counted(profile.records, 'record')} of {profile.source}"
    own_key = "the Kafka key" if is_topic else "none found, so all records share a model (--key)"
    own_time = "the Kafka timestamp" if is_topic else "none found (--time)"
    is_timed_by_format = settings.format in ("influx", "senml", "opcua")
    rows = [
        [
            "key",
            f"{settings.key or own_key}: {counted(profile.keys, 'value')}"
            if settings.key or is_topic
            else own_key,
        ],
        ["time", settings.time or ("the payload's own" if is_timed_by_format else own_time)],
    ]
    if "format" in profile.found:
        rows.insert(0, ["format", settings.format + f", with rows at {settings.rows}" * bool(settings.rows)])
    if settings.assemble:
        named = f" that {settings.tag.name} names" if settings.tag else ""
        rows.append(["rows", f"assembled from readings{named}, one every {settings.assemble.window:g} s"])
    if settings.quality:
        rows.append(["quality", f"{settings.quality.field}, good if {' or '.join(settings.quality.good)}"])
    if is_topic:
        split = (
            "partitioned by the key"
            if profile.partitioned_by_key
            else "not known to be partitioned by the key"
        )
        rows.append(["topic", f"{counted(profile.partitions, 'partition')} with records, {split}"])
    yield from table(rows[0], rows[1:])


def _columns(profile: Profile) -> Iterator[str]:
    settings = profile.settings
    inputs = {each.field for each in settings.inputs()}

    def use(finding: Finding) -> str:
        if settings.mode and settings.mode.field == finding.name and not finding.is_feature:
            return "picks the mode"
        if finding.name not in inputs:
            return "left out"
        return settings.derive.get(finding.feature, "watched")

    yield from table(
        ["field", "is", "use", ">missing", ">distinct", ">min", ">max", ">bits", ""],
        (
            [
                short(finding.name),
                finding.role,
                use(finding),
                percent(finding.missing) if finding.missing else "",
                f"{finding.distinct:,}",
                *(figure(end, 4) for end in finding.span or (None, None)),
                "-" if finding.bits is None else f"{finding.bits:.1f}",
                "; ".join([*finding.notes, *([f"try {finding.proposal}"] if finding.proposal else [])]),
            ]
            for finding in profile.findings
        ),
    )


def _pairs(title: str, pairs: list[Relation]) -> Iterator[str]:
    if not pairs:
        return
    yield title
    yield from table(
        ["field", "and", ">Pearson", ">shared bits", ">MIC" if pairs[0].mic else ""],
        (
            [
                short(it.first),
                short(it.second),
                f"{it.pearson:.3f}",
                f"{it.bits:.2f}",
                f"{it.mic:.2f}" if it.mic else "",
            ]
            for it in pairs[:_MOST_PAIRS]
        ),
    )
    if len(pairs) > _MOST_PAIRS:
        yield f"  and {len(pairs) - _MOST_PAIRS:,} more"


def _modes(profile: Profile) -> Iterator[str]:
    if profile.modes:
        yield "Operating modes. The detector finds most by itself, so set one only if a backtest improves"
    chosen = profile.settings.mode
    for mode in profile.modes:
        status = "set" if chosen and chosen.field == mode.field else "proposed"
        yield f"  {status}: {scalar(mode.section)}, as {mode.reason}"
