"""Give each key a row in arrays that are stacked over keys, so kernels never see a string."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Slots:
    """Maps keys to small integers, and reuses those of keys that left."""

    def __init__(self) -> None:
        self.of: dict[str, int] = {}
        self.keys: list[str] = []
        """The key in each slot ever used. A free slot keeps the empty string."""
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self.of)

    def find(self, keys: Sequence[str]) -> NDArray[np.int32]:
        """Return each key's slot, or -1 for a key that has none."""
        return np.fromiter(map(self.of.get, keys, repeat(-1)), np.int32, len(keys))

    def add(self, key: str) -> int:
        """Give a new key a slot. The caller clears that row of its arrays."""
        if self._free:
            slot = self._free.pop()
            self.keys[slot] = key
        else:
            slot = len(self.keys)
            self.keys.append(key)
        self.of[key] = slot
        return slot

    def remove(self, key: str) -> int:
        slot = self.of.pop(key)
        self.keys[slot] = ""
        self._free.append(slot)
        return slot


def with_room(stack: NDArray[Any], rows: int) -> NDArray[Any]:
    """Return `stack`, or a copy with zeroed rows added, holding at least `rows` rows."""
    if rows <= len(stack):
        return stack
    # Pages of zeros that nobody touches take no memory, so doubling wastes none.
    grown = np.zeros((max(rows, 2 * len(stack)), *stack.shape[1:]), stack.dtype)
    grown[: len(stack)] = stack
    return grown
