"""The detector of one pipeline: batches in, scores and alerts out, and what an operator may do to a key."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import DamagedError
from monitor.core.types import NO_TIME, Alert, Batch, Codes, Scores
from monitor.core.views import MODEL_STATES, KeyDetail, Overview
from monitor.detect import kernel, layouts
from monitor.detect.alerts import PROCESS, OpenAlerts, number
from monitor.detect.rules import kernel_constants, model_layout
from monitor.detect.settings import DetectorSettings
from monitor.detect.store import NO_MODE, Store
from monitor.state.detector import DetectorState, OpenAlert

_NOTHING_HELD = np.zeros((0, 0), np.bool_)


class Engine:
    """A model for each key and mode, and the incidents of each key.

    The numbers depend on a key's own records alone: not on how they are cut into batches, on other keys, or
    on a `dump` and `load` in between.
    """

    def __init__(self, settings: DetectorSettings, features: Sequence[str], monitor: str) -> None:
        self.settings, self.features = settings, tuple(features)
        size = len(features)
        self._constants = kernel_constants(settings, self.features)
        self._store = Store(layouts.Key, model_layout(settings), size)
        self._alerts = OpenAlerts(monitor, self.features)
        self._note = layouts.Note.dtype(size)

    def __contains__(self, key: str) -> bool:
        return key in self._store.slots.of

    def process(self, batch: Batch) -> Scores:
        """Score each row that is fit for it, before learning from it."""
        store, rows = self._store, len(batch)
        if batch.values.shape != (rows, len(self.features)):
            raise ValueError(
                f"expected {rows} rows of {len(self.features)} features, got {batch.values.shape}"
            )
        key_slots, model_slots, model_of = store.place(batch)
        status = batch.status.astype(np.uint8)
        distance, score = np.empty(rows), np.empty(rows)
        opened_by, broken_by = np.empty(rows, np.int32), np.empty(rows, np.int32)
        cells = np.empty((rows, self._note.itemsize // 8))
        noted = kernel.run(
            *self._constants,
            store.keys.cells,
            store.models.cells,
            key_slots,
            model_slots,
            _plain(batch.key, np.int32),
            _plain(model_of, np.int32),
            _plain(batch.values, np.float64),
            _NOTHING_HELD if batch.unsent is None else _plain(batch.unsent, np.bool_),
            _plain(batch.time, np.int64),
            status,
            distance,
            score,
            opened_by,
            broken_by,
            np.empty(kernel.CHUNK + 1 + len(key_slots), np.int32),
            cells,
        )
        if not noted:
            none = np.empty((0, len(self.features)))
            return Scores(
                status, distance, score, opened_by, [], broken_by, [], np.empty(0, np.int64), none, none, []
            )

        notes = cells[:noted].view(self._note)[:, 0]
        order = np.argsort(notes["row"])
        events = notes["events"][order]
        outliers, news = order[events & layouts.OUTLIER > 0], order[events > layouts.OUTLIER]
        alerts, incidents, faults = self._alerts.follow(batch, cells[news].view(self._note)[:, 0])
        return Scores(
            status,
            distance,
            score,
            *_recode(opened_by, news, incidents, noted),
            *_recode(broken_by, news, faults, noted),
            notes["row"][outliers],
            notes["verdict"]["expected"][outliers],
            notes["verdict"]["share"][outliers],
            alerts,
        )

    def dump(self, key: str) -> DetectorState:
        """Return everything about a key."""
        store, slot = self._store, self._store.slots.of[key]
        return DetectorState(
            self.settings.method,
            self.features,
            store.keys.pack(slot),
            {mode: store.models.pack(model) for mode, model in store.modes[slot].items()},
            [
                OpenAlert.of(None if sensor == PROCESS else self.features[sensor], alert)
                for sensor, alert in self._alerts.of.get(key, {}).items()
            ],
        )

    @property
    def memory(self) -> int:
        """The bytes in use."""
        return self._store.memory

    @property
    def memory_of_new_key(self) -> int:
        """The bytes that a key with one mode will come to use."""
        return self._store.keys.fields.itemsize + self._store.models.fields.itemsize

    def load(self, key: str, state: DetectorState) -> None:
        """Go on from a dump, in place of anything known about the key."""
        self._require_fit(state)
        self.forget(key, NO_TIME, "")
        slot = self._store.add_key(key)
        self._store.keys.unpack(slot, state.arrays)
        self._load_models(slot, state)
        for alert in state.alerts:
            sensor = PROCESS if alert.sensor is None else self.features.index(alert.sensor)
            self._alerts.of.setdefault(key, {})[sensor] = alert.alert(self._alerts.monitor, key)

    def _require_fit(self, state: DetectorState) -> None:
        sensors = {alert.sensor for alert in state.alerts} - {None, *self.features}
        if sensors or (state.method, state.sensors) != (self.settings.method, self.features):
            raise DamagedError("it is for another method or other features")

    def _load_models(self, slot: int, state: DetectorState) -> None:
        for mode, arrays in state.modes.items():
            self._store.models.unpack(self._store.add_model(slot, mode), arrays)

    def adopt(self, key: str, state: DetectorState, now: int, reason: str) -> list[Alert]:
        """Take only the models of a dump, and resolve what is open."""
        self._require_fit(state)
        slot = self._store.slots.of[key] if key in self else self._store.add_key(key)
        alerts = self._resolve(key, now, reason)
        self._store.drop_models(slot)
        self._load_models(slot, state)
        models = [self._model(model) for model in self._store.modes[slot].values()]
        self._state(key)["ready"] = any(model["ready"] for model in models)
        for model in models:
            model["last_record"] = model["troubled"] = model["evidence"] = 0
        return alerts

    def accept(self, key: str, now: int) -> list[Alert]:
        """Take the present for normal: a frozen sensor for a constant, and a missing one for removed."""
        if key not in self:
            return []
        state, modes = self._state(key), self._store.modes[self._store.slots.of[key]]
        broken = state["fault"] > 0
        for slot in modes.values():
            habits = self._model(slot)["habits"]
            for run in ("repeats", "gap"):
                np.maximum(habits[f"longest_{run}"], habits[run], out=habits[f"longest_{run}"])
            for name in ("changes", "repeats", "gap"):
                habits[name][broken] = 0
        if modes and self.settings.method == "adaptive":
            if state["severity"]:
                state["accepted"] = state["opened_at"]
            latest = modes[self._latest_mode(modes)]
            self._store.models.fields[latest]["renew"] = self._model(latest)["ready"]
            state["ready"] = False
        return self._resolve(key, now, "accepted")

    def relearn(self, key: str, now: int) -> list[Alert]:
        """Send a key back to its warm-up."""
        if key not in self:
            return []
        self._store.drop_models(self._store.slots.of[key])
        self._state(key)["ready"] = False
        return self._resolve(key, now, "relearned")

    def pin(self, key: str, pinned: bool) -> None:
        """Stop or resume learning. A model still finishes its warm-up."""
        if key in self:
            self._state(key)["pin"] = layouts.PINNED if pinned else layouts.UNPINNED

    def forget(self, key: str, now: int, reason: str) -> list[Alert]:
        if key not in self:
            return []
        alerts = self._resolve(key, now, reason)
        self._store.drop_key(key)
        return alerts

    def overview(self) -> Overview:
        slots = self._store.slots.of
        states, used = self._store.keys.fields, np.fromiter(slots.values(), np.intp, len(slots))
        return Overview(
            list(slots),
            self._model_state(states["ready"][used], states["pin"][used]),
            states["records"][used],
        )

    def describe(self, key: str) -> KeyDetail | None:
        if key not in self:
            return None
        state = self._state(key)
        latest, modes = state["latest"], self._store.modes[self._store.slots.of[key]]
        scored = state["records"] > 0
        return KeyDetail(
            key=key,
            state=MODEL_STATES[self._model_state(state["ready"], state["pin"])],
            mode=self._latest_mode(modes) or None,
            records=int(state["records"]),
            warmup=self.settings.warmup_for(len(self.features)),
            last_time=int(state["last_time"]) if state["has_time"] else NO_TIME,
            score=number(latest["score"]) if scored else None,
            distance=number(latest["distance"]) if scored else None,
            features=self._alerts.blames(latest, range(len(self.features))) if scored else (),
            incidents=tuple(self._alerts.as_they_stand(key, state)),
        )

    def open_incidents(self) -> list[Alert]:
        """Return them as they fired, but for their severity. `describe` has the latest blame."""
        slots = self._store.slots.find(list(self._alerts.of))
        return self._alerts.with_severities(self._store.keys.fields["severity"][slots].tolist())

    def _state(self, key: str) -> np.void:
        state: np.void = self._store.keys.fields[self._store.slots.of[key]]
        return state

    def _model(self, slot: int) -> Any:
        model = self._store.models.fields[slot]
        return model["base"] if self.settings.method == "adaptive" else model

    def _latest_mode(self, modes: dict[str, int]) -> str:
        return max(modes, key=lambda mode: self._model(modes[mode])["last_record"], default=NO_MODE)

    def _model_state(self, ready: Any, pin: Any) -> Any:
        pinned = np.where(pin, pin == layouts.PINNED, self.settings.pinned)
        return (ready * (1 + pinned)).astype(np.uint8)

    def _resolve(self, key: str, now: int, reason: str) -> list[Alert]:
        state = self._state(key)
        alerts = self._alerts.resolve_all(key, state["severity"], now, reason)
        for name in (
            "severity",
            "evidence",
            "burden",
            "open_for",
            "open_for_records",
            "broken",
            "fault",
            "good_run",
        ):
            state[name] = 0
        return alerts


def _plain(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """Return a contiguous, writable array: numba would compile the kernel again for any other kind."""
    flags = array.flags
    return array if flags.carray and array.dtype == dtype else np.array(array, dtype, order="C")


def _recode(
    note_of_row: Codes, notes: NDArray[np.intp], texts: list[str], noted: int
) -> tuple[Codes, list[str]]:
    """Turn each row's note into an index into the distinct texts of the notes."""
    distinct = {text: code for code, text in enumerate(dict.fromkeys(filter(None, texts)))}
    if not distinct:
        return note_of_row, []
    codes = np.full(noted + 1, -1, np.int32)
    codes[notes] = [distinct.get(text, -1) for text in texts]
    return codes[note_of_row], list(distinct)
