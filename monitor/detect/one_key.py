"""The detector's kernel for one key and one record at a time, with none of the cost of making a batch."""

import struct
from typing import Any

import numpy as np

from monitor.core.types import NO_TIME, Status
from monitor.detect import kernel, layouts
from monitor.detect.rules import kernel_constants, model_layout
from monitor.detect.settings import DetectorSettings
from monitor.detect.store import Rows
from monitor.state.arrays import Arrays

_FIT_TO_SCORE = int(Status.SCORED)


class OneKey:
    """Gives the scores of an `Engine` for a key with no modes and no times. It raises no alerts."""

    def __init__(self, settings: DetectorSettings, size: int, narrower: "OneKey | None" = None) -> None:
        """Go on from `narrower`, if given. Its features are the first ones, and the others never reported."""
        self._settings, self._size = settings, size
        constants = kernel_constants(settings, list(map(str, range(size))))
        self._rows = Rows(layouts.Key, size), Rows(model_layout(settings), size)
        for rows in self._rows:
            rows.reserve(2)
        keys, models = (rows.cells for rows in self._rows)
        self._slots, self._live = (list(keys), list(models)), 0
        self._tried: list[float] | None = None
        self._write = struct.Struct(f"{size}d").pack_into
        self._slot, first = np.zeros(1, np.int32), np.zeros(1, np.int32)
        self._values, self._status, self._score = np.empty((1, size)), np.empty(1, np.uint8), np.empty(1)
        self._arguments = (
            *(*constants, keys, models, self._slot, self._slot, first, first),
            *(self._values, np.zeros((0, 0), np.bool_), np.full(1, NO_TIME)),
            *(self._status, np.empty(1), self._score, np.empty(1, np.int32), np.empty(1, np.int32)),
            *(np.empty(kernel.CHUNK + 2, np.int32), layouts.Note.zeros(1, size)),
        )
        if narrower:
            for wide, narrow in zip(self._rows, narrower._rows, strict=True):
                _copy_fields(wide.fields[:1], narrow.fields[[narrower._live]])
            model = self._rows[1].fields["base"] if settings.method == "adaptive" else self._rows[1].fields
            model["waiting"][0] += size - narrower._size

    def score(self, readings: list[float]) -> float:
        """Return the score of the next record, or NaN. The kernel runs on a copy of the key."""
        trial = 1 - self._live
        for slots in self._slots:
            slots[trial][:] = slots[self._live]
        self._run(trial, readings)
        self._tried = readings
        return self._score.item()

    def learn(self, readings: list[float]) -> None:
        """Take the next record. If it has just been scored, the copy has learned it already."""
        if readings == self._tried:
            self._live = 1 - self._live
        else:
            self._run(self._live, readings)
        self._tried = None

    def _run(self, slot: int, readings: list[float]) -> None:
        self._slot[0], self._status[0] = slot, _FIT_TO_SCORE
        self._write(self._values.data, 0, *readings)
        kernel.run(*self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return OneKey, (self._settings, self._size), [rows.pack(self._live) for rows in self._rows]

    def __setstate__(self, packed: list[Arrays]) -> None:
        for rows, arrays in zip(self._rows, packed, strict=True):
            if not isinstance(arrays, Arrays):
                raise ValueError("this pickle is from a release of outlier-monitor with other models")
            rows.unpack(self._live, arrays)


def _copy_fields(wide: np.ndarray, narrow: np.ndarray) -> None:
    """Copy each vector and matrix into the corner of a larger one."""
    for name in wide.dtype.names or ():
        _copy_fields(wide[name], narrow[name])
    if not wide.dtype.names:
        wide[tuple(map(slice, narrow.shape))] = narrow
