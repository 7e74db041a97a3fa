"""Messages to a batch. Every message gets at least one row, and a bad one harms no other."""

import logging
from collections.abc import Sequence
from itertools import chain

import numpy as np

from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, Batch, Longs, Messages, Status
from monitor.records.documents import Documents
from monitor.records.features import choose_among, sample_fields
from monitor.records.formats import format_for
from monitor.records.formats.json import Json
from monitor.records.mapping import Mapping, fields_in, refuse
from monitor.records.settings import KAFKA_KEY, RecordsSettings
from monitor.records.shaped import RowSchema
from monitor.records.times import LATEST, AmbiguousDateError

log = logging.getLogger(__name__)

_MILLISECOND = 1_000_000


def choose_features(settings: RecordsSettings, sample: Sequence[Messages]) -> list[str]:
    """Return the features that the settings name or, if they name none, the sample's numeric fields."""
    return list(settings.features or choose_among(sample_fields(settings, sample), settings))


class Decoder:
    def __init__(
        self, settings: RecordsSettings, label: str | None = None, patience: float | None = None
    ) -> None:
        """With `patience`, `decode` raises UnavailableError rather than wait longer for a schema."""
        assert settings.features, "choose the features first"
        self._settings = settings
        self._format = form = format_for(settings)
        form.patience = patience
        self._mapping = Mapping(settings, settings.key or KAFKA_KEY, settings.time or form.time, label)
        fields = self._mapping.fields()
        is_simple = type(form) is Json and not settings.rows and not settings.assemble
        self._shape = RowSchema(*fields, Json(settings)) if is_simple and RowSchema.suits(*fields) else None

    def study(self, sample: Messages, source: str) -> None:
        """From a file's first records, settle the order of day and month, and name absent fields."""
        documents = Documents(sample, self._format, self._settings)
        if len(documents.verdicts) == len(documents.message):
            return
        for time in fields_in(self._settings.time):
            try:
                self._mapping.time_reader.settle(documents.cells(time))
            except AmbiguousDateError as doubt:
                raise MonitorError(f"{source}, field {time!r}: {doubt}") from None
        optional = (KAFKA_KEY, self._settings.quality and self._settings.quality.field)
        for name in chain(*self._mapping.fields()):
            if name not in optional and documents.absent(name).all():
                log.warning("None of the first %d records of %s has a field %r.", len(sample), source, name)

    def decode(self, messages: Messages) -> Batch:
        offsets = np.fromiter(messages.offsets, np.int64, len(messages))
        arrived = _arrival(messages)
        if self._shape and (shaped := self._shape.parse(messages)):
            return self._mapping.fill(self._mapping.blank(messages.partition, offsets, arrived), shaped)

        documents = Documents(messages, self._format, self._settings)
        message = documents.message
        index = (np.arange(len(message)) - message.searchsorted(message)).astype(np.int32)
        batch = self._mapping.blank(messages.partition, offsets[message], arrived[message], index)
        for row, verdict in sorted(documents.verdicts.items()):
            if verdict.status.outcome == "rejected":
                refuse(batch, {row: verdict.detail}, verdict.status)
            batch.status[row] = verdict.status
        self._mapping.fill(batch, documents)
        return batch if len(message) == len(messages) else _count_each_message_once(batch, message)


def _arrival(messages: Messages) -> Longs:
    stamps = np.fromiter(messages.timestamps_ms, np.int64, len(messages))
    # Kafka writes -1 for no timestamp, which is huge when read without a sign.
    return np.where(stamps.view(np.uint64) <= LATEST // _MILLISECOND, stamps * _MILLISECOND, NO_TIME)


def _count_each_message_once(batch: Batch, message: Longs) -> Batch:
    """Let a message's first sound row stand for it, or else a refused one. Drop its other skipped rows."""
    is_skipped = (batch.status > 0) & (batch.status < Status.UNDECODABLE)
    order = np.lexsort((is_skipped, batch.status > 0, message))
    batch.weight[:] = 0
    batch.weight[order[batch.index == 0]] = 1
    kept = ~is_skipped | (batch.weight > 0)
    if kept.all():
        return batch
    shorter = batch.take(kept)
    shorter.rejections = batch.rejections
    return shorter
