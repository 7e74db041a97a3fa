"""Admit keys. A full registry refuses newcomers and never pushes an established key out."""

from typing import Annotated

import numpy as np
from pydantic import Field

from monitor.config.section import Duration, Section
from monitor.core.slots import Slots
from monitor.core.types import Batch, Codes, Status

_MOST_KEYS = 100_000
_MEMORY_BUDGET = 1 << 30


class KeySettings(Section):
    """The `keys:` section of the config."""

    max: int | None = Field(None, ge=1)
    """For each partition. By default 100,000, or as many as fit in 1 GiB."""
    expire_after: Annotated[Duration, Field(gt=0)] = 30 * 86400.0
    silence: bool = True
    silence_after: Annotated[Duration, Field(gt=0)] = 60.0
    """The least silence that raises an alert. A slow key gets longer."""


class KeyRegistry:
    def __init__(self, settings: KeySettings, bytes_per_key: int) -> None:
        self.slots = Slots()
        self.capacity = settings.max or min(_MOST_KEYS, _MEMORY_BUDGET // bytes_per_key)

    def __contains__(self, key: str) -> bool:
        return key in self.slots.of

    @property
    def room(self) -> int:
        return max(0, self.capacity - len(self.slots))

    def admit(self, batch: Batch) -> tuple[Codes, list[str]]:
        """Refuse the rows of keys that do not fit. Return each key's slot, and the newcomers."""
        slots = self.slots.find(batch.keys)
        if slots.min(initial=0) >= 0:
            return slots, []
        rows = np.flatnonzero((batch.status == Status.SCORED) & (slots[batch.key] < 0))
        codes, firsts = np.unique(batch.key[rows], return_index=True)
        # In order of arrival, so that who gets in does not depend on how batches are cut.
        admitted = codes[np.argsort(firsts)][: self.room]
        newcomers = [batch.keys[code] for code in admitted.tolist()]
        slots[admitted] = [self.slots.add(key) for key in newcomers]
        if len(admitted) < len(codes):
            detail = f"key: there are {self.capacity} keys already, the limit that keys.max sets"
            batch.reject(rows[slots[batch.key[rows]] < 0], Status.TOO_MANY_KEYS, detail)
        return slots, newcomers
