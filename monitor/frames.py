"""From a caller's arrays and data frames to the columns of a batch."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from monitor.core.types import Codes, Floats, Longs
from monitor.records.cells import text
from monitor.records.features import listed
from monitor.records.fields import Texts, factorize


class Columns:
    """Rows of an array, or of a pandas or polars frame."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows
        is_frame = not isinstance(rows, np.ndarray) and nw.dependencies.is_into_dataframe(rows)
        self._frame = nw.from_native(rows, eager_only=True) if is_frame else None

    def names(self, besides: Sequence[Any]) -> list[str] | None:
        """Return the names of a frame's columns, without those among `besides`."""
        if self._frame is None:
            return None
        taken = {name for name in besides if isinstance(name, str)}
        return [str(name) for name in self._frame.columns if name not in taken]

    def values(self, features: Sequence[str] | None) -> Floats:
        """Return rows by features. An infinite value is a missing one, as it is in a payload."""
        if self._frame is not None and features:
            values = np.ascontiguousarray(np.array([self._numbers(name) for name in features]).T)
        else:
            values = np.asarray(self._rows, np.float64)
            if values.ndim != 2 or (features and values.shape[1] != len(features)):
                width = f"{len(features)} " if features else ""
                raise ValueError(f"expected rows of {width}features, got the shape {values.shape}")
        return np.where(infinite, np.nan, values) if (infinite := np.isinf(values)).any() else values

    def texts(self, given: Any, role: str) -> Texts:
        """Name each row's key or mode as the service would: 7, 7.0 and "7" are one."""
        distinct, codes = _factorized(self._beside(given, role))
        if set(map(type, distinct)) != {str}:
            distinct = [_name(cell) for cell in distinct]
        texts = Texts.of(distinct, codes)
        if texts.codes.min(initial=0) < 0:
            raise ValueError(f"{role}: row {texts.codes.argmin()} has none. Drop the row, or fill it in")
        return texts

    def times(self, given: Any) -> Longs:
        """Return nanoseconds since 1970. A time with no zone is in UTC."""
        cells = self._beside(given, "times")
        if isinstance(cells, nw.Series) and cells.dtype == nw.Datetime:
            cells = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        times = np.asarray(cells)
        if times.dtype.kind != "M":
            raise ValueError(f"times: expected a column of datetimes, or datetime64, got {times.dtype}")
        return times.astype("datetime64[ns]").view(np.int64)

    def _beside(self, given: Any, role: str) -> Any:
        """Return the column of that name, or the sequence that was given in its place."""
        if isinstance(given, str):
            if self._frame is None:
                raise ValueError(f"{role}: an array has no column {given!r}. Give one for each row")
            return self._column(given)
        if len(given) != len(self._rows):
            raise ValueError(f"{role}: expected {len(self._rows)}, one for each row, got {len(given)}")
        is_plain = isinstance(given, np.ndarray | list)
        return given if is_plain else nw.from_native(given, series_only=True, pass_through=True)

    def _column(self, name: str) -> nw.Series[Any]:
        assert self._frame is not None
        names = list(map(str, self._frame.columns))
        if name not in names:
            raise ValueError(f"the frame has no column {name!r}. It has {listed(names)}")
        column: nw.Series[Any] = self._frame[:, names.index(name)]
        return column

    def _numbers(self, name: str) -> Any:
        column = self._column(name)
        if column.null_count() == len(column):
            return np.full(len(column), np.nan)
        if not (column.dtype.is_numeric() or column.dtype == nw.Boolean):
            raise ValueError(
                f"the column {name!r} holds {column.dtype}, not numbers. "
                "Give it as keys or times, or name the features"
            )
        return column.cast(nw.Float64).to_numpy()


def _factorized(cells: Any) -> tuple[list[Any], Codes]:
    """Return distinct cells, and each row's index among them. A column's own library does that fastest."""
    if isinstance(cells, nw.Series) and cells.implementation.is_pandas():
        codes, distinct = cells.to_native().factorize()
        return distinct.tolist(), codes.astype(np.int32)
    if isinstance(cells, nw.Series):
        distinct = cells.unique().to_list()
        codes = cells.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
        return distinct, codes.to_numpy().astype(np.int32, copy=False)
    if not isinstance(cells, np.ndarray):
        return factorize(cells)
    # Naming every number in a short range costs less than looking each row up.
    if cells.dtype.kind == "i" and len(cells):
        span = range(int(cells.min()), int(cells.max()) + 1)
        if span.stop - span.start < len(cells) // 16:
            return list(span), np.subtract(cells, span.start, dtype=np.int64).astype(np.int32)
    return factorize(cells.tolist())


def _name(cell: Any) -> str | None:
    if nw.dependencies.get_pandas() and cell is nw.dependencies.get_pandas().NA:
        return None
    return cell if isinstance(cell, str) else text(cell.item() if isinstance(cell, np.generic) else cell)
