"""Put the readings of files in order of time, as an export may list one sensor after another."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from monitor.core.types import Batch

_CELLS_IN_A_BATCH = 1 << 19


def by_time(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Rows that are not fit to score come first. The others wait on disk, without their unsent cells."""
    with ExitStack() as stack:
        files: dict[str, Any] = defaultdict(lambda: stack.enter_context(tempfile.TemporaryFile()))
        numbers: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(count().__next__))
        types = {}
        for batch in batches:
            if batch.status.any():
                yield replace(batch.take(batch.status > 0), rejections=batch.rejections)
                batch = batch.take(batch.status == 0)
            arrays = batch.arrays()
            sent = ~arrays.pop("unsent")
            arrays.update(values=batch.values[sent], sent=np.packbits(sent, axis=1), cells=sent.sum(axis=1))
            for names, codes in batch.coded():
                recoded = [*map(numbers[names].__getitem__, getattr(batch, names)), -1]
                arrays[codes] = np.array(recoded, np.int32)[arrays[codes]]
            for name, array in arrays.items():
                files[name].write(np.ascontiguousarray(array).data if array.size else b"")
                types[name] = np.dtype((array.dtype, array.shape[1:]))
        stored: Any = {name: np.memmap(file, types[name]) for name, file in files.items() if file.tell()}
        if not stored:
            return
        values, cells, sent = stored.pop("values", np.empty(0)), stored.pop("cells"), stored.pop("sent")
        ends, width = np.cumsum(cells), len(batch.columns)
        order, step = np.argsort(stored["time"], kind="stable"), _CELLS_IN_A_BATCH // width
        for rows in np.split(order, range(step, len(order), step)):
            arrays = {name: np.asarray(array.take(rows)) for name, array in stored.items()}
            arrays["unsent"] = ~np.unpackbits(sent[rows], axis=1, count=width).view(bool)
            arrays["values"] = np.full((len(rows), width), np.nan)
            places = np.repeat(ends[rows] - np.cumsum(cells[rows]), cells[rows])
            arrays["values"][~arrays["unsent"]] = values.take(places + np.arange(len(places)))
            texts = {names: list(numbered) for names, numbered in numbers.items()}
            yield replace(batch, rejections=[], **texts, **arrays)  # type: ignore[arg-type]
