"""Put together the results of consecutive parts of a batch."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import accumulate, chain
from typing import Any

import numpy as np

from monitor.core.types import Result, Scores
from monitor.records.merge import joined, renumbered

_CODED = (("incidents", "incident"), ("sensor_faults", "sensor_fault"))


def joined_results(parts: Sequence[Result]) -> Result:
    if len(parts) == 1:
        return parts[0]
    batch = joined([part.batch for part in parts])
    batch.rejections = [rejection for part in parts for rejection in part.batch.rejections]
    starts = list(accumulate((len(part.batch) for part in parts), initial=0))
    each = {field.name: [getattr(part.scores, field.name) for part in parts] for field in fields(Scores)}
    scores: dict[str, Any] = {}
    for name, values in each.items():
        if name.endswith("_rows"):
            values = [rows + start for rows, start in zip(values, starts, strict=False)]
        scores[name] = list(chain(*values)) if isinstance(values[0], list) else np.concatenate(values)
    for names, codes in _CODED:
        scores[names], scores[codes] = renumbered(list(zip(each[names], each[codes], strict=True)))
    admitted = [key for part in parts for key in part.admitted]
    return Result(batch, Scores(**scores), admitted, sum(part.bad_readings for part in parts))
