"""What the steps between decoding and detection remember about each key, in arrays stacked over keys."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from monitor.core.slots import Slots, with_room
from monitor.core.types import Batch, Codes, Status


class Memory:
    def __init__(self) -> None:
        self.slots = Slots()
        self.stacks: dict[str, NDArray[Any]] = {}
        """Replaced as they grow, so look one up after `slots_of`."""
        self._fresh: dict[str, float] = {}

    def declare(self, name: str, shape: tuple[int, ...], dtype: DTypeLike, fresh: float = 0) -> None:
        """Call it before any key is added. Steps that declare the same name share it."""
        self.stacks.setdefault(name, np.zeros((0, *shape), np.dtype(dtype).newbyteorder("<")))
        self._fresh[name] = fresh

    def slots_of(self, batch: Batch) -> Codes:
        """Return each row's slot, or -1 for a row that is not fit to score."""
        slots, fit = np.append(self.slots.find(batch.keys), np.int32(-1)), batch.status == Status.SCORED
        if slots[:-1].min(initial=0) < 0:
            new = np.unique(batch.key[fit & (slots[batch.key] < 0)])
            slots[new] = self.add([batch.keys[code] for code in new.tolist()])
        return np.where(fit, slots[batch.key], np.int32(-1))

    def add(self, keys: list[str]) -> list[int]:
        slots = list(map(self.slots.add, keys))
        self.stacks |= {name: with_room(stack, len(self.slots.keys)) for name, stack in self.stacks.items()}
        self._clear(slots)
        return slots

    def remove(self, key: str) -> None:
        self._clear([self.slots.remove(key)])

    def _clear(self, slots: list[int]) -> None:
        for name, stack in self.stacks.items():
            stack[slots] = self._fresh[name]
