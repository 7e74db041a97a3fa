"""Work out how the records are laid out: their format, where their rows are, and their key and time."""

import re
from collections import Counter
from dataclasses import dataclass, field
from shlex import quote
from typing import Any

import numpy as np
from pydantic import ValidationError

from monitor.analysis.profile.columns import CLOCK_WORDS, is_metadata, is_quality
from monitor.analysis.profile.identity import MACHINE_WORDS, find_key, find_time, read_times
from monitor.analysis.profile.shapes import guess_settings
from monitor.analysis.profile.sources import RawRows, Source
from monitor.analysis.profile.table import Column, combined, determines
from monitor.analysis.profile.yaml_text import scalar
from monitor.analysis.terminal import counted
from monitor.core.errors import MonitorError
from monitor.core.types import MAX_FEATURES, NO_TIME, Longs
from monitor.records.cells import text
from monitor.records.features import is_named_like_a_clock, listed, not_ignored
from monitor.records.formats import format_for
from monitor.records.mapping import compose, fields_in, text_fields
from monitor.records.options import MAX_LATE_WINDOWS
from monitor.records.settings import KAFKA_KEY, ROW_ITSELF, RecordsSettings
from monitor.records.times import TimeReader

_FEWEST_ROWS = 10
_VALUE_WORDS = "value val v reading measurement"
_TAG_WORDS = (
    "tag tagname field metric signal variable var varname parameter param channel point item quantity"
)
_VAGUE_WORDS = "measurement sensor name n id"
"""These may head the names of sensors, or of machines."""
_MILLISECOND = 1_000_000


@dataclass
class RecordLayout:
    given: RecordsSettings
    found: dict[str, Any] = field(default_factory=dict)
    """Keys of `records:`, as a config spells them. Those that were given overrule them."""
    questions: list[str] = field(default_factory=list)
    """What a person must decide."""
    notes: list[str] = field(default_factory=list)

    def settings(self, **more: Any) -> RecordsSettings:
        # A parsed `sample` does not parse again, and thinning the rows would only weaken the profile.
        given = {name: getattr(self.given, name) for name in self.given.model_fields_set - {"sample"}}
        try:
            return RecordsSettings.model_validate(self.found | given | more)
        except ValidationError as errors:
            cause = errors.errors()[0]["msg"].removeprefix("Value error, ")
            raise MonitorError(f"records: {cause}. Give what is missing in a --config") from None


@dataclass(frozen=True)
class Series:
    """The rows of a sample, once their key and time are known."""

    raw: RawRows
    columns: list[Column]
    """Without those that hold the key, the time or a tag, and those to ignore."""
    key: Longs
    time: Longs


def find_layout(source: Source, given: RecordsSettings, tag_name: str | None) -> tuple[RecordLayout, Series]:
    layout = RecordLayout(given)
    raw = _find_rows(source, layout)
    if len(raw) < _FEWEST_ROWS:
        raise MonitorError(
            f"{source.name} has {'only ' * bool(len(raw))}{counted(len(raw), 'record')}. "
            f"A profile needs at least {_FEWEST_ROWS}, and some thousands to find counters and modes"
        )
    columns = [raw.column(name) for name in not_ignored(list(raw.found), given)]

    def unclaimed() -> list[Column]:
        settings = layout.settings()
        claimed = [*text_fields(settings), *([settings.tag.value] if settings.tag else [])]
        cells = [
            raw.found.get(name) or _cells_if_any(raw, name) for each in claimed for name in each.split("|")
        ]
        return [column for column in columns if not any(raw.found[column.name] is each for each in cells)]

    time = _find_time(raw, unclaimed(), layout)
    if not layout.settings().tag and ((time != NO_TIME).any() or tag_name):
        _find_tag(unclaimed(), layout, raw.column(tag_name) if tag_name else None)
    if not layout.settings().quality:
        _find_quality(unclaimed(), layout)
    tag = layout.settings().tag
    tags = combined(compose(raw, tag.name, tag.pattern).codes if tag else np.zeros(len(raw), int))
    key = _find_key(raw, unclaimed(), layout, time, tags)
    series = Series(raw, unclaimed(), key, time)
    _find_window(series, tags, layout)
    return layout, series


def _cells_if_any(raw: RawRows, name: str) -> object:
    try:
        return raw.cells(name)
    except MonitorError:
        return None


def _find_rows(source: Source, layout: RecordLayout) -> RawRows:
    if not source.messages:
        return source.rows(layout.settings())
    guessed = guess_settings(source.messages)
    if layout.given.model_fields_set.isdisjoint(("rows", "tag")):
        layout.found |= guessed
    else:
        layout.found["format"] = guessed["format"]
    if layout.given.key:
        layout.found.pop("key_pattern", None)
    raw = source.rows(settings := layout.settings())
    if settings.format == "json" and not settings.rows and (member := _list_of_rows(raw)):
        layout.found["rows"] = f"{member}.*"
        raw = source.rows(settings := layout.settings())
    # Telegraf puts all its measurements on one topic, and each has other fields.
    kind = (
        "measurement" if settings.format == "influx" else "name" if "fields" in (settings.rows or "") else ""
    )
    if kind in raw.found and not settings.where and len(kinds := Counter(map(str, raw.found[kind]))) > 1:
        commonest, *others = (name for name, _ in kinds.most_common())
        layout.found["where"] = {kind: commonest}
        layout.questions.append(
            f"Only {commonest!r} is watched. Each of {listed(others)} needs a monitor of its own."
        )
        raw = source.rows(layout.settings())
    return raw


def _list_of_rows(raw: RawRows) -> str | None:
    """Return the member that lists a message's rows, if the message holds little else."""
    documents = [each for each in raw.cells(ROW_ITSELF)[:100] if isinstance(each, dict)]
    lists = Counter(
        name
        for document in documents
        if sum(type(value) in (int, float) for value in document.values()) <= 2
        for name, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    )
    return next((name for name, count in lists.most_common(1) if 2 * count > len(documents)), None)


def _find_time(raw: RawRows, columns: list[Column], layout: RecordLayout) -> Longs:
    settings = layout.settings()
    reader = TimeReader(settings)
    name = settings.time or (raw.parts and format_for(settings).time)
    if name and not settings.time and _cells_if_any(raw, name) is None:
        return raw.arrived
    if not name and (name := find_time(columns, reader)):
        layout.found["time"] = name
    if not name:
        for each in [each for each in columns if each.texts is None and each.is_named(CLOCK_WORDS)][:1]:
            layout.questions.append(
                f"If {each.name!r} is the time, name it with --time, and its unit with --time-unit "
                "(s, ms, us, ns, or excel for a spreadsheet's dates)."
            )
        return raw.arrived
    is_template = fields_in(name) != [name]
    column = (
        Column(name, np.full(len(raw), np.nan), compose(raw, name, None)) if is_template else raw.column(name)
    )
    times = read_times(column, reader)
    # A single record cannot settle the order, so the live monitor has to be told.
    if reader.day_first is not None:
        layout.found["day_first"] = reader.day_first
    return np.where(times == NO_TIME, raw.arrived, times)


def _find_tag(columns: list[Column], layout: RecordLayout, named: Column | None) -> None:
    """Recognise rows that hold one reading each, with the sensor's name beside it."""
    numbers = [each for each in columns if each.texts is None and not is_named_like_a_clock(each.name)]
    varying = [each for each in numbers if each.distinct > 1 and not each.is_whole and not is_metadata(each)]
    values = [each for each in numbers if not set(each.words[-1:]).isdisjoint(_VALUE_WORDS.split())]
    if named and len(values := values or varying) != 1:
        raise MonitorError("--tag needs one field of readings. Name it as records.tag.value in a --config")
    if not named and (
        len(values) != 1 or layout.given.features or any(it is not values[0] for it in varying)
    ):
        return
    texts = [
        it for it in columns if it.texts and it.distinct <= MAX_FEATURES and not it.is_named(MACHINE_WORDS)
    ]
    sure = [column for word in _TAG_WORDS.split() for column in texts if column.is_named(word)]
    vague = [
        it for word in _VAGUE_WORDS.split() for it in texts if it.words[:1] == [word] and it.distinct > 1
    ]
    if not (
        name := named or max(sure, key=lambda it: it.distinct > 1, default=None) or next(iter(vague), None)
    ):
        return
    if not (named or sure) and name.texts and len({re.sub(r"\d+", "", it) for it in name.texts.names}) == 1:
        raise MonitorError(
            f"{name.name!r} holds {listed(name.texts.names, 3)}. If these are machines, give --key "
            f"{quote(name.name)}. If they are one machine's sensors, give --tag {quote(name.name)}"
        )
    layout.found |= {"tag": {"name": name.name, "value": values[0].name}, "assemble": {"window": "1s"}}


def _find_quality(columns: list[Column], layout: RecordLayout) -> None:
    """Apply the quality of single readings. Beside several it may be a product's, and would hide faults."""
    for column in filter(is_quality, columns):
        usual = np.flatnonzero(column.codes == np.bincount(column.codes[column.present]).argmax())[0]
        code = column.texts.at(usual) if column.texts else text(float(column.values[usual]))
        is_word = str(code).lower().startswith(("good", "ok"))
        good = [] if is_word else ["1", "true"] if code == "1" else [code]
        section = {"field": column.name} | ({"good": good} if good else {})
        if layout.settings().tag and not layout.settings().quality and (is_word or code in ("1", "192")):
            layout.found["quality"] = section
        elif column.distinct > 1:
            layout.questions.append(
                f"{column.name!r} looks like a quality, and is mostly {code!r}. If its other values make a "
                f"record's readings worthless, add quality: {scalar(section)}."
            )


def _find_key(raw: RawRows, columns: list[Column], layout: RecordLayout, time: Longs, tags: Longs) -> Longs:
    settings = layout.settings()
    if settings.key or settings.key_pattern:
        return combined(compose(raw, settings.key or KAFKA_KEY, settings.key_pattern).codes)
    kafka_key = combined(raw.texts(KAFKA_KEY).codes)
    is_repeated = 3 * (kafka_key.max() + 1) <= len(raw)
    usable = (
        kafka_key if is_repeated and not (settings.tag and determines(tags, kafka_key)) else 0 * kafka_key
    )
    # What follows from the sensor's name, such as its unit, describes the sensor.
    columns = [each for each in columns if each.distinct == 1 or not determines(tags, each.codes)]
    if not (chosen := find_key(columns, time, usable, tags)):
        if not is_repeated:
            layout.questions.append(
                "Kafka keys hardly repeat here, so no model would warm up. Name a field with --key."
            )
        return kafka_key
    key, names = combined(*(column.codes for column in chosen)), [column.name for column in chosen]
    if determines(usable, key) and usable.any():
        return kafka_key
    if not determines(key, usable) and determines(combined(key, usable), raw.partition):
        key, names = combined(usable, key), [KAFKA_KEY, *names]
    layout.found["key"] = names[0] if len(names) == 1 else "/".join(f"{{{name}}}" for name in names)
    return key


def _find_window(series: Series, tags: Longs, layout: RecordLayout) -> None:
    """If rows need assembly, fit the window to the fastest sensor, and the lateness to the disorder seen."""
    timed = np.flatnonzero(series.time != NO_TIME)
    timed = timed[np.argsort(series.raw.arrived[timed], kind="stable")]
    key, time = series.key[timed], series.time[timed]
    if layout.settings().tag:
        sensors = [tags[timed] == tag for tag in range(min(tags.max() + 1, MAX_FEATURES))]
    else:
        sensors = [each.present[timed] for each in series.columns if each.texts is None and each.distinct > 2]
        sizes = np.bincount(key)
        shares = [
            (counts / np.maximum(sizes, 1))[counts > 0]
            for counts in (np.bincount(key, rows) for rows in sensors)
        ]
        is_sparse = len(timed) and len(shares) > 1 and np.concatenate(shares).mean() < 0.6
        if not (is_sparse or layout.settings().assemble):
            return
    intervals = [np.median(gaps) for rows in sensors if len(gaps := _gaps(key[rows], time[rows]))]
    # Two digits would turn 15 minutes into 900 s, as it should, but 6 hours into 22,000 s.
    exact = float(min(intervals, default=1e9)) / _MILLISECOND
    window = exact if exact % 1000 == 0 else max(float(f"{exact:.2g}"), 1.0)
    layout.found["assemble"] = {"window": _duration(window)}
    order = np.argsort(key, kind="stable")
    runs = np.split(time[order], np.flatnonzero(np.diff(key[order])) + 1)
    behind = np.concatenate([np.maximum.accumulate(run) - run for run in runs]) / _MILLISECOND
    # A file that lists one series after another says nothing of lateness, and is merged by time.
    late = np.quantile(behind, 0.999) if len(behind) else 0
    if late > 0 and ((series.raw.arrived != NO_TIME).any() or late < np.ptp(time) / _MILLISECOND / 2):
        layout.found["assemble"]["lateness"] = _duration(
            min(np.ceil(2 * late / window), MAX_LATE_WINDOWS) * window
        )


def _gaps(key: Longs, time: Longs) -> Longs:
    order = np.lexsort((time, key))
    gaps: Longs = np.diff(time[order])[np.diff(key[order]) == 0]
    return gaps[gaps > 0]


def _duration(milliseconds: float) -> str:
    """
    >>> _duration(250), _duration(90_000), _duration(120_000)
    ('250ms', '90s', '2m')
    """
    size, unit = next(pair for pair in ((60_000, "m"), (1000, "s"), (1, "ms")) if milliseconds % pair[0] == 0)
    return f"{milliseconds / size:.0f}{unit}"
