"""Parquet. The members of a struct are columns with dotted names, like the fields of nested JSON."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl

from monitor.core.errors import MonitorError
from monitor.records.files.columns import PROBLEM, Table, Types
from monitor.records.files.input import Input
from monitor.records.settings import RecordsSettings

_CELLS_IN_A_CHUNK = 1 << 21
_LONGEST_TEXT = 4096


def _leaves(name: str, column: pl.Expr, kind: object) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(kind, pl.Struct):
        for member in kind.fields:
            yield from _leaves(f"{name}.{member.name}", column.struct.field(member.name), member.dtype)
    elif kind in (pl.Categorical, pl.Enum, pl.String, pl.Binary):
        # A tiny file can repeat a long text in every row. Polars shares its bytes, and Python would not.
        texts = column.str if kind == pl.String else column.cat
        size = column.bin.size() if kind == pl.Binary else texts.len_bytes()
        text = pl.when(size <= _LONGEST_TEXT).then(column)
        yield name, text if kind == pl.Binary else text.cast(pl.String)
    elif kind == pl.Duration:
        yield name, column.dt.total_microseconds() / 1e6
    elif kind in (pl.List, pl.Array, pl.Time):
        yield name, pl.when(column.is_not_null()).then(pl.lit(f"<{type(kind).__name__.lower()}>"))
    else:
        yield name, column


class Parquet(Table):
    def __init__(self, source: Input, settings: RecordsSettings, sample_rows: int) -> None:
        super().__init__(source.name, settings, sample_rows)
        self.progress = 0.0
        with self._reading():
            scan = pl.scan_parquet(source.seekable())
            kinds = enumerate(scan.collect_schema().items())
            leaves = [leaf for at, (name, kind) in kinds for leaf in _leaves(name, pl.nth(at), kind)]
            self.header = [name.strip() for name, _ in leaves]
            self._scan = scan.select(column.alias(str(place)) for place, (_, column) in enumerate(leaves))
            self._rows = scan.select(pl.len()).collect().item()
            self.head = self._scan.head(self.sample_rows).collect()
        self.labels = [place for place, kind in enumerate(self.head.dtypes) if kind == pl.String]

    def chunks(self, used: Collection[int], types: Types, keep_empty: bool) -> Iterator[pl.DataFrame]:
        scan, step = self._scan.select(map(str, used)), _CELLS_IN_A_CHUNK // len(used)
        for start in range(0, self._rows, step):
            with self._reading():
                frame = scan.slice(start, step).collect()
            self.progress = (start + len(frame)) / self._rows
            yield frame.with_columns(pl.lit(None, pl.String).alias(PROBLEM))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise MonitorError(f"cannot read {self.name} as Parquet: {cause}") from None
