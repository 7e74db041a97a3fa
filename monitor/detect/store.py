"""Where the keys and their models live, and the tables of addresses by which the kernel finds them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from monitor.core.slots import Slots, with_room
from monitor.core.types import MAX_MODES, Batch, Codes, Longs, Status
from monitor.detect import layouts
from monitor.detect.blocks import Block, Places
from monitor.detect.rules import KeyRules
from monitor.detect.settings import DetectorSettings
from monitor.jit.layout import Layout
from monitor.model import tuning
from monitor.state.detector import ModeState

NO_MODE = ""
_WIDE, _FEW_REGIMES = 128, 3


def most_regimes(size: int, mode: str) -> int:
    """A declared mode needs few, and a wide model's snapshot must fit in a Kafka message."""
    return _FEW_REGIMES if mode or size > _WIDE else tuning.MOST_REGIMES


def regimes_of(model: Block) -> int:
    return int(model.fields["mixture"]["count"]) if model.count else 0


@dataclass(slots=True)
class Mode:
    slot: int
    block: Block
    model: Block | None = None
    reference: Block | None = None
    """The model as it stood when the open incident began."""

    def pack(self) -> ModeState:
        models = (model.pack(regimes_of(model)) if model else None for model in (self.model, self.reference))
        return ModeState(self.block.pack(), *models)

    def unpack(self, state: ModeState, layout: type[Layout], stored_size: int, places: Places) -> None:
        self.block = Block.unpack(layouts.Mode, state.arrays, stored_size, places)
        self.model, self.reference = (
            _checked(Block.unpack(layout, arrays, stored_size, places), stored_size, places)
            if arrays
            else None
            for arrays in (state.model, state.reference)
        )


def _checked(model: Block, stored_size: int, places: Places) -> Block:
    """Keep the kernel's indexes within the block, and have it refit a model whose sensors have changed."""
    fields, is_same = model.fields, places == tuple(range(stored_size))
    if not is_same:
        base = fields if model.layout is layouts.Model else fields["base"]
        base["waiting"], base["next_rebuild"], base["overall"]["staleness"] = 1, 0, 1
    if model.layout is layouts.AdaptiveModel:
        mixture = fields["mixture"]
        mixture["count"], mixture["current"] = model.count, mixture["current"] % max(model.count, 1)
        if not is_same:
            fields["next_refit"] = fields["charts"]["excursion"] = 0
    return model


@dataclass(slots=True)
class Key:
    slot: int
    sensors: tuple[str, ...]
    """Those that it has reported, in the order in which they turned up."""
    block: Block
    rules: KeyRules
    modes: dict[str, Mode] = field(default_factory=dict)
    memory: int = 0


class Store:
    """Gives each key a slot, and each of its modes another. Call `publish` after replacing a key's blocks."""

    def __init__(self, settings: DetectorSettings, columns: tuple[str, ...]) -> None:
        self.settings, self.columns = settings, columns
        self.model_layout = layouts.AdaptiveModel if settings.method == "adaptive" else layouts.Model
        self.slots = Slots()
        self.keys: dict[str, Key] = {}
        self.own_settings: dict[str, DetectorSettings] = {}
        self.key_table: Longs = np.zeros((1, 3), np.int64)
        self.mode_table: Longs = np.zeros((1, 5), np.int64)
        self.memory = 0
        self._column_of = {name: column for column, name in enumerate(columns)}
        self._rules: dict[tuple[int, tuple[str, ...]], tuple[DetectorSettings, KeyRules]] = {}
        self._modeless = np.zeros(1, np.int32)
        """Each key's mode slot for NO_MODE, or -1, so that a batch without modes needs no Python loop."""
        self._free_modes: list[int] = []
        self._modes_made = 0

    def rules_for(self, name: str, sensors: tuple[str, ...]) -> KeyRules:
        settings = self.own_settings.get(name, self.settings)
        if (known := self._rules.get((id(settings), sensors))) is None:
            if len(self._rules) > 4096:
                self._rules.clear()
            rules = KeyRules(settings, sensors, [self._column_of[sensor] for sensor in sensors])
            # Holding the settings keeps their id from being used again.
            known = self._rules[id(settings), sensors] = settings, rules
        return known[1]

    def add_key(self, name: str, sensors: tuple[str, ...]) -> Key:
        slot = self.slots.add(name)
        key = self.keys[name] = Key(
            slot, sensors, Block(layouts.Key, len(sensors)), self.rules_for(name, sensors)
        )
        self.key_table, self._modeless = (
            with_room(self.key_table, slot + 1),
            with_room(self._modeless, slot + 1),
        )
        self.publish(key)
        return key

    def add_mode(self, key: Key, name: str) -> Mode:
        slot = self._free_modes.pop() if self._free_modes else self._modes_made
        self._modes_made = max(self._modes_made, slot + 1)
        self.mode_table = with_room(self.mode_table, slot + 1)
        mode = key.modes[name] = Mode(slot, Block(layouts.Mode, len(key.sensors)))
        self.publish(key)
        return mode

    def drop_modes(self, key: Key) -> None:
        self._free_modes += [mode.slot for mode in key.modes.values()]
        key.modes.clear()
        self.publish(key)

    def drop_key(self, name: str) -> None:
        self.drop_modes(self.keys[name])
        self.memory -= self.keys.pop(name).memory
        self.slots.remove(name)

    def publish(self, key: Key) -> None:
        size, blocks = len(key.sensors), [key.block]
        self.key_table[key.slot] = key.block.address, size, key.rules.block.address
        self._modeless[key.slot] = key.modes[NO_MODE].slot if NO_MODE in key.modes else -1
        for name, mode in key.modes.items():
            model, reference = mode.model, mode.reference
            addresses = (
                mode.block.address,
                model.address if model else 0,
                reference.address if reference else 0,
            )
            self.mode_table[mode.slot] = *addresses, model.count if model else 0, most_regimes(size, name)
            blocks += filter(None, (mode.block, model, reference))
        memory = sum([Block.bytes_for(block.layout, size, block.count) for block in blocks])
        self.memory, key.memory = self.memory + memory - key.memory, memory

    def set_sensors(self, name: str, sensors: tuple[str, ...]) -> None:
        """Give a key other sensors. It keeps all that it knows of those that stay."""
        key = self.keys[name]
        size, places = len(key.sensors), places_of(sensors, key.sensors)
        key.block = unpack_key(Block.unpack(layouts.Key, key.block.pack(), size, places), places)
        for mode in key.modes.values():
            mode.unpack(mode.pack(), self.model_layout, size, places)
        key.sensors, key.rules = sensors, self.rules_for(name, sensors)
        self.publish(key)

    def reported(self, batch: Batch, row: int) -> tuple[str, ...]:
        return tuple(
            [name for name, it in zip(self.columns, batch.values[row].tolist(), strict=True) if it == it]
        )

    def place(self, batch: Batch) -> tuple[Codes, Codes, Codes]:
        """Make room for what is new. Return the slots of keys and modes, and the mode of each row."""
        slots = self.slots.find(batch.keys)
        if slots.min(initial=0) < 0:
            for code, row in _first_rows(batch, slots < 0):
                slots[code] = self.add_key(batch.keys[code], self.reported(batch, row)).slot
        if batch.mode is not None:
            return slots, *self._place_modes(batch, batch.mode)
        modes = self._modeless[slots]
        if modes.min(initial=0) < 0:
            for code, _ in _first_rows(batch, modes < 0):
                modes[code] = self._mode_slot(batch.keys[code], NO_MODE)
            _refuse(batch, np.flatnonzero((batch.status == Status.SCORED) & (modes[batch.key] < 0)))
        return slots, modes, batch.key

    def _place_modes(self, batch: Batch, mode: Codes) -> tuple[Codes, Codes]:
        rows = np.flatnonzero(batch.status == Status.SCORED)
        names = [NO_MODE, *batch.modes]
        pair_of_row = batch.key[rows].astype(np.int64) * len(names) + mode[rows] + 1
        pairs, firsts, inverse = np.unique(pair_of_row, return_index=True, return_inverse=True)
        # In order of arrival, so that the modes that get a model do not depend on how batches are cut.
        order = np.argsort(firsts)
        modes = np.empty(len(pairs), np.int32)
        modes[order] = [
            self._mode_slot(batch.keys[pair // len(names)], names[pair % len(names)])
            for pair in pairs[order].tolist()
        ]
        mode_of = np.zeros(len(batch), np.int32)
        mode_of[rows] = inverse
        _refuse(batch, rows[modes[inverse] < 0])
        return modes, mode_of

    def _mode_slot(self, key_name: str, name: str) -> int:
        key = self.keys[key_name]
        if name in key.modes:
            return key.modes[name].slot
        return self.add_mode(key, name).slot if len(key.modes) < MAX_MODES else -1


def places_of(sensors: tuple[str, ...], stored: tuple[str, ...]) -> Places:
    if sensors == stored:
        return tuple(range(len(stored)))
    place = {name: i for i, name in enumerate(stored)}
    return tuple(place.get(name, -1) for name in sensors)


def unpack_key(block: Block, places: Places) -> Block:
    """Follow the incident's top sensor to its new place."""
    incident = block.fields["incident"]
    incident["top"] = places.index(incident["top"]) if incident["top"] in places else 0
    return block


def _first_rows(batch: Batch, wanted: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return those of the wanted keys that have a row to score, each with the first."""
    rows = np.flatnonzero((batch.status == Status.SCORED) & wanted[batch.key])[::-1]
    firsts = np.full(len(wanted), -1)
    firsts[batch.key[rows]] = rows
    codes = np.flatnonzero(firsts >= 0)
    return list(zip(codes.tolist(), firsts[codes].tolist(), strict=True))


def _refuse(batch: Batch, rows: NDArray[np.intp]) -> None:
    if len(rows):
        batch.reject(rows, Status.TOO_MANY_MODES, f"mode: this key has {MAX_MODES} modes already")
