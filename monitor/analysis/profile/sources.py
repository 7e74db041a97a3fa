"""A sample of a table or of payloads, which can be read again under other settings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count
from operator import itemgetter
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from monitor.analysis.backtest.topic import in_order_of_arrival
from monitor.analysis.profile.table import Column
from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, Batch, Longs, Messages, Status
from monitor.records.cells import ABSENT, is_missing, number, text
from monitor.records.decoder import Decoder
from monitor.records.documents import Documents
from monitor.records.features import listed, sample_fields
from monitor.records.fields import CellFields, read_each
from monitor.records.files.columns import Table
from monitor.records.files.lines import Lines
from monitor.records.files.merge import by_time
from monitor.records.files.source import FileSource
from monitor.records.formats import format_for
from monitor.records.mapping import wanted_rows
from monitor.records.names import fold
from monitor.records.settings import FILE_NAME, KAFKA_KEY, RecordsSettings

_MOST_RECORDS = 50_000
_MOST_BYTES = 8_000_000
_MOST_CELLS = 1_000_000
_MOST_FIELDS = 2000
_TRIED_CELLS = 200
_VALUE = re.compile(r"(?i)value$|^(val|v|reading|state)$")


@dataclass
class RawRows(CellFields):
    """Rows before anything is known about their fields."""

    source: str
    found: dict[str, Sequence[Any]]
    arrived: Longs
    partition: Longs
    parts: Sequence[tuple[Documents, list[bool]]] = ()
    """For payloads: the documents, and which of their rows count."""
    descriptive: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.arrived)

    def cells(self, name: str) -> Sequence[Any]:
        if name in self.found:
            return self.found[name]
        if name == FILE_NAME or (name == KAFKA_KEY and not self.parts):
            return [self.source if name == FILE_NAME else ""] * len(self)
        if self.parts:
            cells = [cell for part, kept in self.parts for cell in compress(_cells_of(part, name), kept)]
            if any(cell is not ABSENT for cell in cells):
                return cells
        for heading, column in self.found.items():
            if fold(heading) in map(fold, name.split("|")):
                return column
        raise MonitorError(f"{self.source} has no field {name!r}. It has {listed(list(self.found))}")

    def column(self, name: str) -> Column:
        cells = self.cells(name)
        filled = [cell for cell in cells[:: max(len(cells) // _TRIED_CELLS, 1)] if not is_missing(cell)]
        tried = filled or [cell for cell in cells if not is_missing(cell)]
        if name in self.descriptive or 2 * len(read_each(name, tried, number, np.nan)[1]) > len(tried):
            texts = self.texts(name).map(lambda text: None if is_missing(text) else text)
            return Column(name, np.full(len(self), np.nan), texts)
        values, problems = self.numbers([name])
        return Column(name, np.where(np.isfinite(values), values, np.nan)[:, 0], stray=len(problems))


def _cells_of(documents: Documents, name: str) -> Sequence[Any]:
    if name != KAFKA_KEY:
        return documents.cells(name)
    keys = documents.texts(name)
    return [keys.names[code] if code >= 0 else None for code in keys.codes.tolist()]


class Source(Protocol):
    name: str
    messages: Sequence[Messages]
    """Empty for a table."""

    def rows(self, settings: RecordsSettings) -> RawRows: ...

    def decode(self, settings: RecordsSettings) -> Iterable[Batch]: ...


class Payloads:
    def __init__(self, name: str, messages: Sequence[Messages], is_file: bool = False) -> None:
        self.name, self.messages, self._is_file = name, messages, is_file

    def rows(self, settings: RecordsSettings) -> RawRows:
        form, parts, rows, arrived, partition = format_for(settings), [], [], [], []
        for messages in self.messages:
            documents = Documents(messages, form, settings)
            kept = wanted_rows(documents, settings, len(documents.message))
            kept[list(documents.verdicts)] = False
            parts.append((documents, kept.tolist()))
            rows += [leaves for at, leaves in documents.leaves(around=True) if kept[at]]
            arrived.append(np.array(messages.timestamps_ms)[documents.message[kept]])
            partition.append(np.full(kept.sum(), messages.partition))
        if not rows:
            sample_fields(settings, self.messages)  # says why
        names = list(dict.fromkeys(name for row in rows for name in row))
        if len(names) > _MOST_FIELDS:
            raise MonitorError(
                f"{self.name} has {len(names):,} field names, such as {listed(names[-3:])}. "
                "If they name machines or sensors, give records.rows in a --config"
            )
        stamps = np.concatenate(arrived)
        return RawRows(
            self.name,
            {name: [row.get(name, ABSENT) for row in rows] for name in names},
            np.where((stamps >= 0) & (stamps < 2**43), stamps * 1_000_000, NO_TIME),
            np.concatenate(partition),
            parts,
            [name for name in names if name.partition(".")[0] in form.not_features],
        )

    def decode(self, settings: RecordsSettings) -> Iterable[Batch]:
        if settings.key == FILE_NAME:
            settings = settings.model_copy(update={"key": None})
        batches = map(Decoder(settings).decode, self.messages)
        return by_time(batches) if self._is_file and settings.assemble else in_order_of_arrival(batches)


class Sheet:
    """The first rows of each series in a CSV, Parquet or xlsx file."""

    messages: Sequence[Messages] = ()

    def __init__(self, path: Path, most: int) -> None:
        self.name, self._path, self._most = path.name, path, most

    def rows(self, settings: RecordsSettings) -> RawRows:
        with FileSource([self._path], _for_a_listing(settings), sample_rows=self._most) as source:
            table = source.reader
            assert isinstance(table, Table)
            table.sample_every_series()
            sample = table.sample
        return RawRows(
            self.name, dict(sample.cells), np.full(sample.rows, NO_TIME), np.zeros(sample.rows, int)
        )

    def decode(self, settings: RecordsSettings) -> Iterator[Batch]:
        with FileSource([self._path], settings) as source:
            rows = 0
            for batch in source.batches():
                yield batch
                if (rows := rows + int((batch.status != Status.FILTERED).sum())) >= self._most:
                    return


def open_file(path: Path, settings: RecordsSettings) -> Source:
    if str(path) == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise MonitorError("init reads its sample more than once, so it takes a file and not a pipe")
    listing = _for_a_listing(settings)
    with FileSource([path], listing) as source:
        if isinstance(reader := source.reader, Table):
            if (width := len(reader.header)) > _MOST_FIELDS:
                raise MonitorError(f"{path} has {width:,} columns, and init reads up to {_MOST_FIELDS:,}")
            return Sheet(path, min(_MOST_RECORDS, max(_MOST_CELLS // width, 1000)))
    with FileSource([path], listing, sample_rows=most_messages([reader.sample_messages])) as source:
        if not (isinstance(reader := source.reader, Lines) and reader.sample_messages):
            raise MonitorError(f"{path} has no records")
        return Payloads(path.name, [_of_every_series(reader, settings)], is_file=True)


def _of_every_series(reader: Lines, settings: RecordsSettings) -> Messages:
    """Return the first records or, if each is one reading, the first of each run of a sensor or machine."""
    first, settings = reader.sample_messages, RecordsSettings(format=reader.format, limits=settings.limits)
    form = format_for(settings)
    documents = Documents(first, form, settings)
    fields = next((leaves for _, leaves in documents.leaves()), {})
    if len(documents.message) != len(first) or not any(_VALUE.search(name) for name in fields):
        return first
    texts = [name for name, cell in fields.items() if isinstance(cell, str)]
    slow = [
        name for name in texts if 100 * np.count_nonzero(np.diff(documents.texts(name).codes)) < len(first)
    ]
    counts: dict[tuple[object, ...], Iterator[int]] = defaultdict(count)
    kept: list[tuple[int, int, bytes | None]] = []
    for messages in reader.messages() if slow else ():
        documents = Documents(messages, form, settings)
        series = zip(*(map(text, documents.cells(name)) for name in slow), strict=True)
        own = dict(zip(documents.message.tolist(), series, strict=True))
        kept += [(next(counts[it]), messages.offsets[at], messages.values[at]) for at, it in own.items()]
        kept = sorted(kept)[: len(first)] if len(kept) > 2 * len(first) else kept
    values = [value for _, _, value in sorted(sorted(kept)[: len(first)], key=itemgetter(1))]
    return replace(first, values=values or first.values)


def most_messages(taste: Sequence[Messages]) -> int:
    """Return how many messages like these make a sample."""
    sizes = [len(value or b"") for messages in taste for value in messages.values]
    return max(min(_MOST_RECORDS, _MOST_BYTES * len(sizes) // max(sum(sizes), 1)), 20)


def _for_a_listing(settings: RecordsSettings) -> RecordsSettings:
    """Return settings under which a file gives every column, and reads no further to choose features."""
    update = {"tag": None, "features": ("",), "ignore": ()}
    return settings.model_copy(update=update)
