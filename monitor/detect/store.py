"""Where the keys and their models live: rows of two arrays that the kernels work on."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.slots import Slots, with_room
from monitor.core.types import MAX_MODES, Batch, Codes, Status
from monitor.jit.layout import Layout
from monitor.state.arrays import Arrays, Named

NO_MODE = ""


class Rows:
    """Rows of one layout that can grow, and can be stored one at a time."""

    def __init__(self, layout: type[Layout], size: int) -> None:
        self._layout, self._size = layout, size
        self.cells = layout.zeros(0, size)
        self.fields: NDArray[Any]
        """The same memory, by field name."""
        self.reserve(1)
        self._lower = np.tril_indices(size)

    def reserve(self, rows: int) -> None:
        if rows > len(self.cells):
            grown = self._layout.zeros(max(rows, 2 * len(self.cells)), self._size)
            grown[: len(self.cells)] = self.cells
            self.cells = grown
            self.fields = grown.view(self._layout.dtype(self._size))[:, 0]

    def pack(self, slot: int) -> Arrays:
        """A matrix is stored as its lower triangle."""
        return Arrays.of(self._stored(self._layout.named(self.fields[slot, ...])))

    def unpack(self, slot: int, arrays: Arrays) -> None:
        """Fill a fresh row."""
        fields = dict(self._layout.named(self.fields[slot, ...]))
        arrays.copy_to(stored := self._stored(fields.items()))
        for name, field in fields.items():
            if field.ndim == 2:
                field[self._lower] = field[self._lower[::-1]] = stored[name]

    def _stored(self, fields: Iterable[tuple[str, NDArray[Any]]]) -> Named:
        return {name: field[self._lower] if field.ndim == 2 else field for name, field in fields}


class Store:
    """Gives each key a row, and each of its modes another."""

    def __init__(self, key_layout: type[Layout], model_layout: type[Layout], size: int) -> None:
        self.slots = Slots()
        self.keys = Rows(key_layout, size)
        self.models = Rows(model_layout, size)
        self.modes: dict[int, dict[str, int]] = {}
        """The model slots of each key slot."""
        self._modeless = np.zeros(1, np.int32)
        """The same for NO_MODE, or -1, so that a batch without modes needs no Python loop."""
        self._free_models: list[int] = []
        self._models_made = 0

    def add_key(self, key: str) -> int:
        slot = self.slots.add(key)
        self.keys.reserve(slot + 1)
        self._modeless = with_room(self._modeless, slot + 1)
        self._modeless[slot], self.modes[slot] = -1, {}
        return slot

    def add_model(self, slot: int, mode: str) -> int:
        if self._free_models:
            model = self._free_models.pop()
        else:
            model = self._models_made
            self._models_made += 1
            self.models.reserve(self._models_made)
        self.modes[slot][mode] = model
        if mode == NO_MODE:
            self._modeless[slot] = model
        return model

    def drop_models(self, slot: int) -> None:
        for model in self.modes[slot].values():
            self.models.cells[model] = 0
            self._free_models.append(model)
        self._modeless[slot], self.modes[slot] = -1, {}

    @property
    def memory(self) -> int:
        models = self._models_made - len(self._free_models)
        return len(self.slots) * self.keys.fields.itemsize + models * self.models.fields.itemsize

    def drop_key(self, key: str) -> None:
        slot = self.slots.remove(key)
        self.drop_models(slot)
        self.keys.cells[slot] = 0
        del self.modes[slot]

    def place(self, batch: Batch) -> tuple[Codes, Codes, Codes]:
        """Make room for what is new. Return the slots of keys and models, and the model of each row."""
        slots = self.slots.find(batch.keys)
        if slots.min(initial=0) < 0:
            for code in _codes_to_score(batch, slots < 0):
                slots[code] = self.add_key(batch.keys[code])
        if batch.mode is not None:
            return slots, *self._place_modes(batch, batch.mode, slots)
        models = self._modeless[slots]
        if models.min(initial=0) < 0:
            for code in _codes_to_score(batch, models < 0):
                models[code] = self._model_for(int(slots[code]), NO_MODE)
            _refuse(batch, np.flatnonzero((batch.status == Status.SCORED) & (models[batch.key] < 0)))
        return slots, models, batch.key

    def _place_modes(self, batch: Batch, mode: Codes, slots: Codes) -> tuple[Codes, Codes]:
        rows = np.flatnonzero(batch.status == Status.SCORED)
        names = [NO_MODE, *batch.modes]
        pair_of_row = slots[batch.key[rows]].astype(np.int64) * len(names) + mode[rows] + 1
        pairs, firsts, inverse = np.unique(pair_of_row, return_index=True, return_inverse=True)
        # In order of arrival, so that the modes that get a model do not depend on how batches are cut.
        order = np.argsort(firsts)
        models = np.empty(len(pairs), np.int32)
        models[order] = [
            self._model_for(pair // len(names), names[pair % len(names)]) for pair in pairs[order].tolist()
        ]
        model_of = np.zeros(len(batch), np.int32)
        model_of[rows] = inverse
        _refuse(batch, rows[models[inverse] < 0])
        return models, model_of

    def _model_for(self, slot: int, mode: str) -> int:
        modes = self.modes[slot]
        if mode in modes:
            return modes[mode]
        return self.add_model(slot, mode) if len(modes) < MAX_MODES else -1


def _codes_to_score(batch: Batch, wanted: NDArray[np.bool_]) -> list[int]:
    """Return those of the wanted keys that have a row to score."""
    used = np.zeros(len(wanted), np.bool_)
    used[batch.key[batch.status == 0] if batch.status.any() else batch.key] = True
    return np.flatnonzero(used & wanted).tolist()


def _refuse(batch: Batch, rows: NDArray[np.intp]) -> None:
    if len(rows):
        batch.reject(rows, Status.TOO_MANY_MODES, f"mode: this key has {MAX_MODES} modes already")
