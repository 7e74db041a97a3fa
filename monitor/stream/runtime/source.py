"""The one topic partition from which a task scores: its part of the input, or of the repartition topic."""

from collections.abc import Iterator

from monitor.core.types import Batch, Messages
from monitor.records.decoder import Decoder
from monitor.records.settings import RecordsSettings
from monitor.stream.runtime.repartition import unpack_rows
from monitor.stream.settings import Topics

_SCHEMA_SECONDS = 1.0
"""How long a schema may hold up the other partitions. Its own then waits alone."""


class Source:
    def __init__(self, records: RecordsSettings, topics: Topics) -> None:
        self.decoder = Decoder(records, patience=_SCHEMA_SECONDS)
        self._columns = tuple(each.column for each in records.inputs())
        self._topics = topics

    def batches(self, messages: Messages) -> Iterator[tuple[int, Batch]]:
        """Yield the rows, each batch with the offset at which it starts."""
        if messages.topic == self._topics.input:
            yield messages.offsets[0], self.decoder.decode(messages)
            return
        for offset, value in zip(messages.offsets, messages.values, strict=True):
            yield offset, unpack_rows(value or b"", self._columns, f"offset {offset} of {messages.topic}")
