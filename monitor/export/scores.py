"""Scores as a table, with the same columns for a file and for the scores topic."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from monitor.core.angles import Explanation
from monitor.core.types import NO_TIME, SECOND, Codes, Floats, Longs, Result, Status
from monitor.export.files import spreadsheet_texts

_SEVERITIES = pl.Series([None, "warning", "critical"])
_STATUSES = pl.Series([status.label for status in Status])


def score_table(
    result: Result,
    source: Literal["file", "kafka"],
    first_row: int = 0,
    written_as: Literal["csv", "jsonl", "parquet"] = "jsonl",
) -> pl.DataFrame:
    """Return one row for each of the result's. A file's rows are numbered from position `first_row`.

    Where rows are assembled, a record that joined none has the index -1, and is left out.
    """
    batch, scores = result.batch, result.scores
    if source == "file":
        place = {"row": _unless(batch.position - first_row, batch.position < first_row)}
    else:
        place = {"partition": pl.Series(batch.partition), "offset": pl.Series(batch.position)}
    outliers = scores.outlier_rows
    told = Explanation(batch.columns, batch.values[outliers], scores.expected, scores.share).in_degrees()
    top = told.share.argmax(axis=1) if len(outliers) else outliers
    each = np.arange(len(outliers))
    top_feature = np.full(len(batch), -1, np.int32)
    top_feature[outliers] = top

    def user_text(names: Sequence[str], codes: Codes) -> pl.Series:
        return _named(spreadsheet_texts(names) if written_as == "csv" else names, codes)

    def for_outliers(values: Floats) -> pl.Series:
        column = np.full(len(batch), np.nan)
        column[outliers] = values
        return pl.Series(column, nan_to_null=True)

    table = pl.DataFrame(
        place
        | {
            "key": user_text(batch.keys, batch.key),
            "time": _instants(batch.time) if written_as == "parquet" else _rfc3339(batch.time),
            "status": _STATUSES.gather(scores.status),
            "distance": pl.Series(scores.distance, nan_to_null=True),
            "score": pl.Series(scores.score, nan_to_null=True),
            "outlier": pl.Series(scores.outlier),
            "incident": _named(scores.incidents, scores.incident),
            "top_feature": user_text(told.names, top_feature),
            "sensor_fault": user_text(scores.sensor_faults, scores.sensor_fault),
            "top_value": for_outliers(told.value[each, top]),
            "top_expected": for_outliers(told.expected[each, top]),
            "top_share": for_outliers(told.share[each, top]),
            "severity": _SEVERITIES.gather(scores.severity),
        }
    )
    return table.filter(batch.index >= 0) if batch.index.min(initial=0) < 0 else table


def json_lines(table: pl.DataFrame) -> list[bytes]:
    return table.write_ndjson().encode().splitlines()


def _named(names: Sequence[str], codes: Codes) -> pl.Series:
    """Return each code's name; null for -1, which picks the last entry, and for the empty name."""
    return pl.Series([*(name or None for name in names), None], dtype=pl.String).gather(codes)


def _unless(values: Longs, empty: np.ndarray) -> pl.Series:
    return pl.Series(values).scatter(np.flatnonzero(empty), None) if empty.any() else pl.Series(values)


def _instants(times: Longs) -> pl.Series:
    return _unless(times // 1000, times == NO_TIME).cast(pl.Datetime("us", "UTC"))


def _rfc3339(times: Longs) -> pl.Series:
    """Write times as `types.rfc3339` does. Formatting is slow, so a run of one second shares it."""
    if (unknown := times == NO_TIME).all():
        return pl.repeat(None, len(times), dtype=pl.String, eager=True)
    seconds = times // SECOND
    nanoseconds = np.where(unknown, 0, times - seconds * SECOND)
    starts = np.r_[True, seconds[1:] != seconds[:-1]]
    whole = _unless(seconds[starts] * 1000, unknown[starts]).cast(pl.Datetime("ms"))
    if not nanoseconds.any():
        return whole.dt.to_string("%Y-%m-%dT%H:%M:%SZ").gather(starts.cumsum() - 1)
    micros = nanoseconds // 1000
    fraction = "." + _unless(micros, micros == 0).cast(pl.String).str.zfill(6)
    return whole.dt.to_string("%Y-%m-%dT%H:%M:%S").gather(starts.cumsum() - 1) + fraction.fill_null("") + "Z"
