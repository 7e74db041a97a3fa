"""From a sample to everything that `init` prints and writes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.analysis.profile.columns import Finding, examine, is_label
from monitor.analysis.profile.layout import RecordLayout, Series, find_layout
from monitor.analysis.profile.modes import ModeChoice, binned, find_modes
from monitor.analysis.profile.relations import Relation, find_relations
from monitor.analysis.profile.sources import Source
from monitor.analysis.profile.table import Column, Table, combined, determines
from monitor.analysis.terminal import counted, percent, short
from monitor.core.errors import MonitorError
from monitor.core.types import MAX_FEATURES, NO_TIME, Batch
from monitor.records.features import listed, natural_order, not_ignored
from monitor.records.fields import factorize
from monitor.records.mapping import compose
from monitor.records.rows import RowBuilder
from monitor.records.settings import KAFKA_KEY, RecordsSettings

_MOST_PROPOSED_MODES = 3


@dataclass(frozen=True, slots=True)
class Profile:
    source: str
    records: int
    keys: int
    partitions: int
    found: dict[str, Any]
    """Keys of `records:`, as a config spells them."""
    settings: RecordsSettings
    """What was found, with what was given laid over it."""
    partitioned_by_key: bool
    findings: list[Finding]
    modes: list[ModeChoice]
    redundant: list[Relation]
    curved: list[Relation]
    questions: list[str]
    notes: list[str]


def survey(
    source: Source, given: RecordsSettings, labels: Collection[str] = (), tag: str | None = None
) -> Profile:
    layout, series = find_layout(source, given, tag)
    table = _assembled(source, layout, series) if layout.settings().assemble else _as_it_came(layout, series)
    named = [series.raw.cells(name) for name in labels]
    labels = [
        column.name
        for column in table.columns
        if any(series.raw.found.get(column.name) is each for each in named)
    ]
    healthy = _without_faults(table, labels)
    findings = [
        examine(column, table, usual, column.name in labels)
        for column, usual in zip(table.columns, healthy.columns, strict=True)
    ]
    measured = [
        column for column, it in zip(healthy.columns, findings, strict=True) if it.role == "measurement"
    ]
    _choose_features(layout, findings, source.name)
    redundant, curved = find_relations(Table(measured, healthy.key, healthy.time))

    modes = find_modes(healthy, findings)[:_MOST_PROPOSED_MODES]
    if curved:
        modes.append(binned(next(column for column in measured if column.name == curved[0].first)))

    settings = layout.settings()
    _rehearse(source, settings, layout.notes)
    raw = series.raw
    kafka_key = raw.texts(KAFKA_KEY)
    return Profile(
        source=source.name,
        records=len(raw),
        keys=table.keys,
        partitions=len(np.unique(raw.partition)),
        found=layout.found,
        settings=settings,
        # Without Kafka keys, a producer may stay with one partition for a while by chance.
        partitioned_by_key=bool(kafka_key.test(bool).all())
        and determines(series.key, kafka_key.codes)
        and determines(series.key, raw.partition),
        findings=findings,
        modes=modes,
        redundant=redundant,
        curved=curved,
        questions=layout.questions,
        notes=layout.notes,
    )


def _as_it_came(layout: RecordLayout, series: Series) -> Table:
    table = Table.by_key(series.columns, series.key, series.time)
    if not layout.settings().time:
        return table
    if 2 * (is_timed := table.time != NO_TIME).sum() > len(table):  # without a row of totals
        table = table.take(is_timed)
    steps = np.diff(table.time)[(np.diff(table.key) == 0) & (table.time[1:] != NO_TIME)]
    if (steps < 0).sum() > len(steps) / 2:
        layout.questions.append("The newest records come first. Sort them by time before a backtest.")
        table = table.take(np.lexsort((table.time, table.key)))
    moment = combined(table.key, np.unique(table.time, return_inverse=True)[1])
    tied = np.flatnonzero((np.bincount(moment)[moment] > 1) & (table.time != NO_TIME))
    if table.keys == 1 and 2 * len(tied) > len(table):
        layout.questions.append("Most records share their time. If several machines sent them, give --key.")
    readings = [column.codes[tied] for column in table.columns if column.texts is None]
    if duplicates := len(tied) - len(np.unique(combined(moment[tied], *readings))):
        # Where many records share a moment, a coarse sensor repeats itself in earnest.
        if drop := 2 * duplicates > len(tied) - len(np.unique(moment[tied])):
            layout.found["drop_duplicates"] = True
        outcome = "They will be dropped" if drop else "Others share a time too, so they are kept"
        layout.notes.append(
            f"{counted(duplicates, 'duplicate')}, with the same key, time and values. {outcome}."
        )
    return table


def _assembled(source: Source, layout: RecordLayout, series: Series) -> Table:
    settings = layout.settings()
    if settings.tag:
        tags = compose(series.raw, settings.tag.name, settings.tag.pattern)
        values, problems = series.raw.numbers([settings.tag.value])
        numbers = np.bincount(tags.codes[np.isfinite(values[:, 0])] + 1, minlength=len(tags.names) + 1)[1:]
        words = np.bincount(tags.codes[list(problems)] + 1, minlength=len(tags.names) + 1)[1:]
        names = [name for name, is_numeric in zip(tags.names, numbers > words, strict=True) if is_numeric]
        names = not_ignored(names, settings)
    else:
        names = [column.name for column in series.columns if column.texts is None and column.distinct]
    names = [each.field for each in settings.inputs()] if settings.features else names
    _check_count(names, source.name, [])
    plain = layout.settings(features=list(dict.fromkeys(names)), derive={}, mode=None, running=None)
    batches = list(_built(source, plain))
    kept = [batch.take(batch.status == 0) for batch in batches]
    if not sum(map(len, kept)):
        raise MonitorError(f"no row of {source.name} could be assembled. {_first_cause(batches)}")
    keys = factorize([batch.keys[code] for batch in kept for code in batch.key.tolist()])[1]
    values = np.concatenate([batch.values for batch in kept])
    columns = [Column(name, values[:, at]) for at, name in enumerate(kept[0].columns)]
    return Table.by_key(columns, keys, np.concatenate([batch.time for batch in kept]))


def _built(source: Source, settings: RecordsSettings) -> Iterable[Batch]:
    builder = RowBuilder(settings)
    yield from map(builder.build, source.decode(settings))
    yield builder.finish()


def _without_faults(table: Table, labels: Collection[str]) -> Table:
    """A fault would pass for a mode, a skew or a curve."""
    healthy = np.ones(len(table), bool)
    for column in table.columns:
        if (column.name in labels or is_label(column)) and (column.values > 0).mean() < 0.8:
            healthy &= ~(column.values > 0)
    return table if healthy.all() or not healthy.any() else table.take(healthy)


def _choose_features(layout: RecordLayout, findings: list[Finding], source: str) -> None:
    if layout.given.features:
        return
    watched = [finding for finding in findings if finding.is_feature]
    # The order is that of a run without a config, so the order of the columns changes no score.
    names = sorted({*(finding.feature for finding in watched), *layout.given.derive}, key=natural_order)
    _check_count(names, source, findings)
    layout.found["features"] = names
    layout.questions += [f"{short(it.name)!r} is watched, and {it.doubt}." for it in watched if it.doubt]
    if metadata := [it.name for it in findings if it.role == "metadata"]:
        layout.questions.append(
            f"Left out, as they describe the link or the sender: {listed(metadata, 5)}. Add any you need."
        )
    derive = {finding.feature: finding.formula for finding in watched if finding.formula}
    if derive := derive | layout.given.derive:
        layout.found["derive"] = derive
        layout.given = layout.given.model_copy(update={"derive": derive})


def _check_count(names: list[str], source: str, findings: list[Finding]) -> None:
    if len(names) > MAX_FEATURES:
        raise MonitorError(
            f"{source} has {len(names):,} measurements, and a model takes up to {MAX_FEATURES}. "
            "Choose some with --features or --ignore"
        )
    if not names:
        roles = dict.fromkeys(finding.role for finding in findings)
        left_out = (
            f"{listed([it.name for it in findings if it.role == role], 5)} ({role})" for role in roles
        )
        reasons = f" Left out: {'; '.join(left_out)}." * bool(findings)
        raise MonitorError(f"{source} has no measurement to watch.{reasons} Name some with --features")


def _rehearse(source: Source, settings: RecordsSettings, notes: list[str]) -> None:
    """Read the sample as the monitor will, so that a config that cannot work is never written."""
    batches = list(_built(source, settings))
    if not any((batch.status == 0).any() for batch in batches):
        raise MonitorError(f"no record of {source.name} could be scored. {_first_cause(batches)}")
    if rejected := sum(len(batch.rejections) for batch in batches):
        share = percent(rejected / max(sum(int(batch.weight.sum()) for batch in batches), rejected))
        notes.append(f"{counted(rejected, 'record')} ({share}) would be rejected. {_first_cause(batches)}")
    if bad := sum(int(it.has_bad_reading.sum()) for it in batches if it.has_bad_reading is not None):
        notes.append(f"{counted(bad, 'record')} would be scored without a reading that is no number.")


def _first_cause(batches: list[Batch]) -> str:
    causes = (f"The first cause: {each.detail}" for batch in batches for each in batch.rejections)
    return next(causes, "All were skipped")
