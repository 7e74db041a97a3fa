"""Work out how the records are laid out: their format, where their rows are, and their key and time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import ValidationError

from monitor.analysis.profile.columns import CLOCK_WORDS
from monitor.analysis.profile.identity import find_key, find_time, read_times
from monitor.analysis.profile.sources import RawRows, Source
from monitor.analysis.profile.table import Column, combined, determines
from monitor.analysis.terminal import counted
from monitor.core.errors import MonitorError
from monitor.core.types import MAX_FEATURES, NO_TIME, Longs
from monitor.records.features import listed, not_ignored
from monitor.records.formats import format_for
from monitor.records.guess import guess_settings
from monitor.records.mapping import compose, text_fields
from monitor.records.options import MAX_LATE_WINDOWS
from monitor.records.settings import KAFKA_KEY, ROW_ITSELF, RecordsSettings
from monitor.records.times import TimeReader

_FEWEST_ROWS = 10
_VALUE_WORDS = "value val v reading measurement"
_TAG_WORDS = "tag tagname sensor metric signal variable parameter field channel point measurement name n id"
_MILLISECOND = 1_000_000


@dataclass
class RecordLayout:
    given: RecordsSettings
    found: dict[str, Any] = field(default_factory=dict)
    """Keys of `records:`, as a config spells them. Those that were given overrule them."""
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


def find_layout(source: Source, given: RecordsSettings) -> tuple[RecordLayout, Series]:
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
    if not layout.settings().tag and (time != NO_TIME).any():
        _find_tag(unclaimed(), layout)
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
        layout.notes.append(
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
    if name := settings.time or (raw.parts and format_for(settings).time):
        if not settings.time and _cells_if_any(raw, name) is None:
            return raw.arrived
        column = raw.column(name)
    elif found := find_time(columns, reader):
        column, layout.found["time"] = found, found.name
    else:
        for each in [each for each in columns if each.texts is None and each.is_named(CLOCK_WORDS)][:1]:
            layout.notes.append(
                f"If {each.name!r} is the time, name it with --time, and its unit with --time-unit "
                "(s, ms, us, ns, or excel for a spreadsheet's dates)."
            )
        return raw.arrived
    times = read_times(column, reader)
    # A single record cannot settle the order, so the live monitor has to be told.
    if reader.day_first is not None:
        layout.found["day_first"] = reader.day_first
    return np.where(times == NO_TIME, raw.arrived, times)


def _find_tag(columns: list[Column], layout: RecordLayout) -> None:
    """Recognise rows that hold one reading each, with the sensor's name beside it."""
    varying = [each for each in columns if each.texts is None and each.distinct > 1 and not each.is_whole]
    values = [
        each
        for each in columns
        if each.texts is None and each.words[-1:] and each.words[-1] in _VALUE_WORDS.split()
    ]
    names = [
        column
        for word in _TAG_WORDS.split()
        for column in columns
        if column.texts and 1 < column.distinct <= MAX_FEATURES and column.words[:1] == [word]
    ]
    if (
        len(values) == 1
        and names
        and all(each is values[0] for each in varying)
        and not layout.given.features
    ):
        layout.found |= {
            "tag": {"name": names[0].name, "value": values[0].name},
            "assemble": {"window": "1s"},
        }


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
            layout.notes.append(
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
    if len(behind) and (late := np.quantile(behind, 0.999)) > 0:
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
