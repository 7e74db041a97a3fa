"""Parquet. The members of a struct are columns with dotted names, like the fields of nested JSON."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl

from monitor.core.errors import MonitorError
from monitor.records.files.columns import Chunk, Table
from monitor.records.files.input import Input
from monitor.records.settings import RecordsSettings

_CELLS_IN_A_CHUNK = 1 << 21


def _leaves(name: str, column: pl.Expr, kind: object) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(kind, pl.Struct):
        for member in kind.fields:
            yield from _leaves(f"{name}.{member.name}", column.struct.field(member.name), member.dtype)
    elif kind in (pl.Categorical, pl.Enum):
        yield name, column.cast(pl.String)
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

    def chunks(
        self, used: Collection[int], types: dict[int, pl.DataType], keep_empty: bool
    ) -> Iterator[Chunk]:
        scan, step = self._scan.select(map(str, used)), _CELLS_IN_A_CHUNK // len(used)
        for start in range(0, self._rows, step):
            with self._reading():
                frame = scan.slice(start, step).collect()
            self.progress = (start + len(frame)) / self._rows
            yield Chunk(frame)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise MonitorError(f"cannot read {self.name} as Parquet: {cause}") from None
