"""Where the config lists no features, notice a measurement that turns up after they were chosen.

A measurement goes up and down within one key. A counter goes one way, and a serial number stays.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from monitor.core.types import Batch, Messages, Status
from monitor.records.cells import number
from monitor.records.documents import Documents
from monitor.records.features import (
    count_numbers,
    is_named_like_a_clock,
    not_ignored,
    spoken_for,
    values_by_row,
)
from monitor.records.formats import format_for
from monitor.records.mapping import compose
from monitor.records.names import CATEGORY_WORDS, ID_WORDS, fold, words_of
from monitor.records.settings import KAFKA_KEY, RecordsSettings

_MESSAGES_IN_A_LOOK = 500
_CHANGES_EACH_WAY = 8
_CHANGES_REMEMBERED = 200
_LEAST_SHARE_EACH_WAY = 0.25
"""A counter falls too, when it wraps or is reset."""
_LARGEST_WHOLE_READING = 10**8
_MOST_SERIES = 100_000


class Discovery:
    def __init__(self, settings: RecordsSettings) -> None:
        self._settings, self._format = settings, format_for(settings)
        self._latest: dict[tuple[str, str], float] = {}
        self._changes: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
        """By field: its falls and its rises."""
        self._random = np.random.default_rng(0)

    def look(self, messages: Messages, batch: Batch, listed: frozenset[str]) -> set[str]:
        """Read some of a batch's messages whole. Return the unlisted fields that prove measurements."""
        series = defaultdict(list)
        for key, name, value in self._readings(messages, batch, listed):
            series[name].append((key, value))
        taken = set(map(fold, [*spoken_for(self._settings), *self._format.descriptive_among(series)]))
        if len(self._latest) > _MOST_SERIES:
            self._latest.clear()
            self._changes.clear()
        return {
            name
            for name in not_ignored(list(series), self._settings)
            if fold(name) not in taken
            and not is_named_like_a_clock(name)
            and self._varies(name, series[name])
        }

    def _readings(
        self, messages: Messages, batch: Batch, listed: frozenset[str]
    ) -> Iterator[tuple[str, str, float]]:
        rows = np.flatnonzero((batch.key >= 0) & (batch.status < Status.UNDECODABLE))
        # Each key has the same chance, however seldom it reports.
        turns = self._random.exponential(np.bincount(batch.key[rows])[batch.key[rows]])
        offsets = np.unique(batch.position[rows[np.argsort(turns)[:_MESSAGES_IN_A_LOOK]]])
        chosen = np.searchsorted(messages.offsets, offsets).tolist()
        sample = messages.take(chosen)
        documents = Documents(sample, self._format, self._settings)
        keys = compose(documents, self._settings.key or KAFKA_KEY, self._settings.key_pattern)
        for row, values in values_by_row(documents, self._settings):
            for name in values.keys() - listed:
                if count_numbers([values[name]])[0] and math.isfinite(value := number(values[name])):
                    yield keys.at(row) or "", name, value

    def _varies(self, name: str, readings: list[tuple[str, float]]) -> bool:
        is_named_as_a_number = "".join(words_of(name)[-1:]) in f"{ID_WORDS} {CATEGORY_WORDS}".split()
        changes = self._changes[name]
        for key, value in readings:
            if value.is_integer() and (is_named_as_a_number or abs(value) > _LARGEST_WHOLE_READING):
                continue
            if (before := self._latest.get((key, name), value)) != value:
                changes[value > before] += 1
            self._latest[key, name] = value
        is_two_way = min(changes) >= max(_CHANGES_EACH_WAY, _LEAST_SHARE_EACH_WAY * sum(changes))
        if sum(changes) > _CHANGES_REMEMBERED:
            changes[:] = 0, 0
        return is_two_way
