"""Admit keys. A full registry refuses newcomers and never pushes an established key out."""

from typing import Annotated

import numpy as np
from pydantic import ByteSize, Field

from monitor.config.section import Duration, Section
from monitor.core.errors import MonitorError
from monitor.core.slots import Slots
from monitor.core.types import Batch, Codes, Status
from monitor.pipeline.budget import MemoryBudget
from monitor.pipeline.costs import KeyCosts

_MOST_KEYS = 100_000
ESTABLISHED_RECORDS = 3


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


class KeyRegistry:
    """A key is young, and cheap, for its first records. To go on, it needs room for its whole models."""

    def __init__(self, settings: KeySettings, budget: MemoryBudget | None, costs: KeyCosts) -> None:
        """A live source brings a `budget`. Without one, running out of memory ends the work."""
        self.slots = Slots()
        self.young: dict[str, int] = {}
        """How many records each young key has had."""
        self.capacity = settings.max or _MOST_KEYS
        self._is_live, self._budget = budget is not None, budget or MemoryBudget(settings.memory)
        self._costs = costs
        self._promised: dict[str, int] = {}
        self._promised_in_all = 0
        self._latest_cost = costs.of_models(1)
        """Of the models of the latest key to ask for room."""
        self._budget.users.add(self)

    @property
    def memory(self) -> int:
        """The bytes that the keys take, or have been promised."""
        models = max(self._costs.of_all_models_now, self._promised_in_all)
        return len(self.slots) * self._costs.besides_models + models

    @property
    def has_room(self) -> bool:
        free = self._budget.limit - self._budget.used
        return len(self.slots) < self.capacity and free >= self._latest_cost + self._costs.besides_models

    def add(self, key: str, sensors: int, young_records: int = 0) -> None:
        self.slots.add(key)
        self._promise(key, sensors, young_records or ESTABLISHED_RECORDS)

    def remove(self, key: str) -> None:
        self.slots.remove(key)
        self.young.pop(key, None)
        self._promised_in_all -= self._promised.pop(key)

    def _promise(self, key: str, sensors: int, records: int) -> int:
        """Return the bytes that this adds."""
        self.young.pop(key, None)
        if records < ESTABLISHED_RECORDS:
            self.young[key] = records
        models = self._costs.of_young(sensors) if key in self.young else self._costs.of_models(sensors)
        more, self._promised[key] = models - self._promised.get(key, 0), models
        self._promised_in_all += more
        return more

    def admit(self, batch: Batch) -> tuple[Codes, list[str], list[str]]:
        """Refuse the rows of keys that do not fit.

        Return each key's slot, the newcomers, and all keys for whose rows there might have been no room.
        """
        slots = self.slots.find(batch.keys)
        if slots.min(initial=0) >= 0 and (not self.young or self.young.keys().isdisjoint(batch.keys)):
            return slots, [], []
        is_open = (slots < 0) | np.fromiter(map(self.young.__contains__, batch.keys), bool, len(slots))
        rows = np.flatnonzero((batch.status == Status.SCORED) & np.append(is_open, False)[batch.key])
        if not len(rows):
            return slots, [], []
        codes, firsts, counts = np.unique(batch.key[rows], return_index=True, return_counts=True)
        # In order of arrival, so that who gets in does not depend on how batches are cut.
        asking = np.column_stack((codes, counts, self._costs.sensors_in(batch, rows)))[np.argsort(firsts)]
        free = self._budget.limit - self._budget.used
        newcomers, too_many, too_large = [], [], []
        for code, count, sensors in asking.tolist():
            key, is_new = batch.keys[code], bool(slots[code] < 0)
            models = self._latest_cost = self._costs.of_models(sensors)
            besides = is_new * self._costs.besides_models
            if is_new and len(self.slots) >= self.capacity:
                too_many.append(code)
            # Even a young key comes in only if it could stay.
            elif besides + models - self._promised.get(key, 0) > free:
                too_large.append(code)
            else:
                if is_new:
                    slots[code] = self.slots.add(key)
                    newcomers.append(key)
                free -= besides + self._promise(key, sensors, self.young.get(key, 0) + count)
        if too_many:
            detail = f"key: there are {self.capacity} keys already, the limit that keys.max sets"
            batch.reject(rows[np.isin(batch.key[rows], too_many)], Status.TOO_MANY_KEYS, detail)
        if too_large:
            batch.reject(rows[np.isin(batch.key[rows], too_large)], Status.TOO_MANY_KEYS, self._no_memory())
        return slots, newcomers, [batch.keys[code] for code in codes.tolist() if slots[code] >= 0]

    def _no_memory(self) -> str:
        limit, each = self._budget.limit / 2**20, self._latest_cost / 2**20
        detail = f"the models fill the {limit:,.0f} MiB of keys.memory, and a key needs {each:.3g} MiB"
        if not self._is_live:
            raise MonitorError(
                f"{detail}. There is room for {len(self.slots):,} keys. Raise keys.memory, use fewer modes "
                "or features, or split the input by key"
            )
        return f"key: {detail}"
