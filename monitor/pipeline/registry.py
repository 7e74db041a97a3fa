"""Admit keys. A full registry refuses newcomers and never pushes an established key out."""

from typing import Annotated, Protocol

import numpy as np
from pydantic import ByteSize, Field

from monitor.config.section import Duration, Section
from monitor.core.errors import MonitorError
from monitor.core.slots import Slots
from monitor.core.types import Batch, Codes, Status
from monitor.pipeline.budget import MemoryBudget

_MOST_KEYS = 100_000
ESTABLISHED_RECORDS = 3
_YOUNG_BYTES = 2048
_BYTES_PER_KEY = 3072
"""A key's name, heartbeat and recent scores, and its entries in dictionaries."""


class KeySettings(Section):
    """The `keys:` section of the config."""

    max: int | None = Field(None, ge=1)
    """For each partition. By default 100,000."""
    memory: Annotated[ByteSize, Field(ge=1 << 20)] | None = None
    """For all keys of a worker. By default, half of its container's or machine's memory."""
    expire_after: Annotated[Duration, Field(gt=0)] = 30 * 86400.0
    silence: bool = True
    silence_after: Annotated[Duration, Field(gt=0)] = 60.0
    """The least silence that raises an alert. A slow key gets longer."""


class Models(Protocol):
    @property
    def memory(self) -> int: ...

    @property
    def memory_of_new_key(self) -> int: ...


class KeyRegistry:
    """A key is young, and cheap, for its first records. To go on, it needs room for its whole models."""

    def __init__(
        self,
        settings: KeySettings,
        budget: MemoryBudget | None,
        models: Models,
        modes: int,
        bytes_per_key: int,
    ) -> None:
        """A live source brings a `budget`. Without one, running out of memory ends the work."""
        self.slots = Slots()
        self.young: dict[str, int] = {}
        """How many records each young key has had."""
        self.capacity = settings.max or _MOST_KEYS
        self._is_live, self._budget = budget is not None, budget or MemoryBudget(settings.memory)
        self._models, self._modes, self._bytes_per_key = models, modes, bytes_per_key + _BYTES_PER_KEY
        self._budget.users.add(self)

    @property
    def memory(self) -> int:
        """The bytes that the keys take, or have been promised."""
        promised = (len(self.slots) - len(self.young)) * self._model_bytes + len(self.young) * _YOUNG_BYTES
        return len(self.slots) * self._bytes_per_key + max(self._models.memory, promised)

    @property
    def _model_bytes(self) -> int:
        return max(_YOUNG_BYTES, self._modes * self._models.memory_of_new_key)

    @property
    def has_room(self) -> bool:
        free = self._budget.limit - self._budget.used
        return len(self.slots) < self.capacity and free >= self._model_bytes + self._bytes_per_key

    def add(self, key: str, young_records: int = 0) -> None:
        self.slots.add(key)
        if young_records:
            self.young[key] = young_records

    def remove(self, key: str) -> None:
        self.slots.remove(key)
        self.young.pop(key, None)

    def admit(self, batch: Batch) -> tuple[Codes, list[str], list[str]]:
        """Refuse the rows of keys that do not fit.

        Return each key's slot, the newcomers, and all keys for whose rows there might have been no room.
        """
        slots = self.slots.find(batch.keys)
        if slots.min(initial=0) >= 0 and (not self.young or self.young.keys().isdisjoint(batch.keys)):
            return slots, [], []
        is_open = (slots < 0) | np.fromiter(map(self.young.__contains__, batch.keys), bool, len(slots))
        rows = np.flatnonzero((batch.status == Status.SCORED) & np.append(is_open, False)[batch.key])
        codes, firsts, counts = np.unique(batch.key[rows], return_index=True, return_counts=True)
        # In order of arrival, so that who gets in does not depend on how batches are cut.
        order = np.argsort(firsts)
        free, model_bytes = self._budget.limit - self._budget.used, self._model_bytes
        newcomers, too_many, too_large = [], [], []
        for code, count in zip(codes[order].tolist(), counts[order].tolist(), strict=True):
            key, is_new = batch.keys[code], slots[code] < 0
            # What is left of a key's full cost. Even a young key comes in only if it could stay.
            cost = model_bytes + self._bytes_per_key if is_new else model_bytes - _YOUNG_BYTES
            if is_new and len(self.slots) >= self.capacity:
                too_many.append(code)
            elif cost > free:
                too_large.append(code)
            else:
                if is_new:
                    slots[code] = self.slots.add(key)
                    newcomers.append(key)
                if (records := self.young.pop(key, 0) + count) < ESTABLISHED_RECORDS:
                    self.young[key] = records
                    cost -= model_bytes - _YOUNG_BYTES
                free -= cost
        if too_many:
            detail = f"key: there are {self.capacity} keys already, the limit that keys.max sets"
            batch.reject(rows[np.isin(batch.key[rows], too_many)], Status.TOO_MANY_KEYS, detail)
        if too_large:
            batch.reject(rows[np.isin(batch.key[rows], too_large)], Status.TOO_MANY_KEYS, self._no_memory())
        return slots, newcomers, [batch.keys[code] for code in codes.tolist() if slots[code] >= 0]

    def _no_memory(self) -> str:
        limit, each = self._budget.limit / 2**20, self._model_bytes / 2**20
        detail = f"the models fill the {limit:,.0f} MiB of keys.memory, and a key needs {each:.3g} MiB"
        if not self._is_live:
            raise MonitorError(
                f"{detail}. There is room for {len(self.slots):,} keys. Raise keys.memory, use fewer modes "
                "or features, or split the input by key"
            )
        return f"key: {detail}"
