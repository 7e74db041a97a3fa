"""The detector of one pipeline: batches in, scores and alerts out, and what an operator may do to a key."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.core.errors import DamagedError
from monitor.core.types import NO_TIME, Alert, Batch, Scores, Verdict
from monitor.core.views import MODEL_STATES, KeyDetail, Overview
from monitor.detect import endings, kernel, layouts
from monitor.detect.alerts import Cause, OpenAlerts, blames, number
from monitor.detect.blocks import Block
from monitor.detect.rules import check_settings
from monitor.detect.scoring import Scoring
from monitor.detect.settings import DetectorSettings
from monitor.detect.store import NO_MODE, Key, Store, most_regimes, places_of, unpack_key
from monitor.jit.lanes import LANES
from monitor.state.detector import DetectorState, OpenAlert

_DISMISSED_MARGIN, _CONFIRMED_SHARE = 1.25, 0.5
"""A dismissal covers deviations up to this multiple of its own, and a confirmation those from this one on."""


class Engine:
    """A model for each key and mode, over the sensors that the key reports, and the incidents of each key.

    The numbers depend on a key's own records alone: not on how they are cut into batches, on other keys, or
    on a `dump` and `load` in between. With `explain`, scores hold the expected values of every row.
    """

    def __init__(
        self, settings: DetectorSettings, features: Sequence[str], monitor: str, explain: bool = False
    ) -> None:
        self.settings, self.features, self.explain = settings, tuple(features), explain
        check_settings(settings, self.features)
        self._store = Store(settings, self.features)
        self._alerts = OpenAlerts(monitor)
        # One more lane of cells, in which the kernel notes the size that it last used this for.
        self._scratch = layouts.Work.zeros(len(features) + LANES)

    def __contains__(self, name: str) -> bool:
        return name in self._store.keys

    def process(self, batch: Batch) -> Scores:
        """Score each row that is fit for it, before learning from it."""
        return self.scoring(batch).run()

    def scoring(self, batch: Batch) -> Scoring:
        if batch.values.shape != (len(batch), len(self.features)):
            raise ValueError(
                f"expected {len(batch)} rows of {len(self.features)} features, got {batch.values.shape}"
            )
        return Scoring(self._store, self._alerts, self._scratch, batch, self.explain)

    def configure(self, name: str, settings: DetectorSettings) -> None:
        """Give a key settings of its own, now or for when it appears. The method stays the engine's."""
        if settings.method != self.settings.method:
            raise ValueError("all keys of an engine have one method")
        check_settings(settings, self.features)
        self._store.own_settings[name] = settings
        if key := self._store.keys.get(name):
            key.rules = self._store.rules_for(name, key.sensors)
            self._store.publish(key)

    # Memory

    @property
    def memory(self) -> int:
        """The bytes in use."""
        return self._store.memory

    @property
    def memory_of_new_key(self) -> int:
        """The bytes that a key without modes can come to use outside an incident, if it has every sensor."""
        size = len(self.features)
        model = Block.bytes_for(self._store.model_layout, size, most_regimes(size, NO_MODE))
        return Block.bytes_for(layouts.Key, size) + Block.bytes_for(layouts.Mode, size) + model

    def largest_dump(self, modes: int) -> int:
        """Return the most bytes that a key with so many modes can take, with its references and an `undo`."""
        size, store = len(self.features), self._store
        regimes = most_regimes(size, "any" if modes > 1 else NO_MODE) * (self.settings.method == "adaptive")
        packed = (Block(layouts.Mode, size).pack(), Block(store.model_layout, size, regimes).pack(regimes))
        mode, model = (len(arrays.index) + len(arrays.data) for arrays in packed)
        return 2 * Block.bytes_for(layouts.Key, size) + modes * (2 * mode + (3 if regimes else 2) * model)

    def blocks(self, name: str) -> list[Block]:
        key = self._store.keys[name]
        modes = key.modes.values()
        return [key.block, *(it for mode in modes for it in (mode.block, mode.model, mode.reference) if it)]

    # Snapshots

    def dump(self, name: str) -> DetectorState:
        """Return everything about a key."""
        key = self._store.keys[name]
        return DetectorState(
            self.settings.method,
            key.sensors,
            key.block.pack(),
            {mode: it.pack() for mode, it in key.modes.items()},
            [OpenAlert.of(sensor, alert) for sensor, alert in self._alerts.of.get(name, {}).items()],
        )

    def load(self, name: str, state: DetectorState, now: int = NO_TIME) -> list[Alert]:
        """Go on from a dump, in place of anything known about the key.

        A sensor that is no longer a feature is dropped. Return the alerts that this resolves.
        """
        sensors = self._sensors_of(state)
        places = places_of(sensors, state.sensors)
        block = unpack_key(Block.unpack(layouts.Key, state.arrays, len(state.sensors), places), places)
        if bool(block.fields["incident"]["severity"]) != any(it.sensor is None for it in state.alerts):
            raise DamagedError("its incident and its alerts disagree")
        self._alerts.of.pop(name, None)
        if name in self:
            self._store.drop_key(name)
        key = self._store.add_key(name, sensors)
        key.block = block
        self._load_modes(key, state)
        for stored in state.alerts:
            alert = stored.alert(self._alerts.monitor, name)
            if stored.sensor is None and block.fields["incident"]["severity"] == layouts.CRITICAL:
                alert = replace(alert, severity="critical", escalated=True)
            self._alerts.of.setdefault(name, {})[stored.sensor] = alert
        if sensors == state.sensors:
            return []
        return [replace(it, reason="removed") for it in self._alerts.follow_sensors(name, key, Cause(now))]

    def adopt(self, name: str, state: DetectorState, now: int, reason: str) -> list[Alert]:
        """Take only the models of a dump, as they stood before any incident, and resolve what is open."""
        sensors = self._sensors_of(state)
        key = self._store.keys.get(name) or self._store.add_key(name, sensors)
        alerts = self._resolve_all(name, now, reason)
        self._store.drop_modes(key)
        self._store.set_sensors(name, sensors)
        self._load_modes(key, state)
        endings.end_incident(key, reason)
        self._store.publish(key)
        for mode in key.modes.values():
            mode.block.fields["last_record"] = 0
        if not key.block.fields["records"]:
            stored = state.arrays.read()
            key.block.fields["has_time"], key.block.fields["last_time"] = (
                stored["has_time"],
                stored["last_time"],
            )
        key.block.fields["ready"] = any(mode.block.fields["ready"] for mode in key.modes.values())
        return alerts

    def _sensors_of(self, state: DetectorState) -> tuple[str, ...]:
        if state.method != self.settings.method:
            raise DamagedError("it is for another method")
        if state.sensors == self.features:
            return self.features
        return tuple(sensor for sensor in state.sensors if sensor in self.features)

    def _load_modes(self, key: Key, state: DetectorState) -> None:
        places = places_of(key.sensors, state.sensors)
        try:
            for mode, stored in state.modes.items():
                self._store.add_mode(key, mode).unpack(
                    stored, self._store.model_layout, len(state.sensors), places
                )
        finally:
            self._store.publish(key)

    # Operators. Each call returns the alerts that it resolves.

    def accept(self, name: str, now: int) -> list[Alert]:
        """Take the present for normal."""
        if not ((key := self._store.keys.get(name)) and key.modes):
            return []
        alerts = [self._alerts.resolve(name, key, it, "accepted", Cause(now)) for it in self._open(name)]
        endings.accept(key, key.modes[_latest_mode(key)])
        return alerts + self._resolve_all(name, now, "accepted")

    def relearn(self, name: str, now: int) -> list[Alert]:
        """Send a key back to its warm-up."""
        if not (key := self._store.keys.get(name)):
            return []
        alerts = self._resolve_all(name, now, "relearned")
        self._store.drop_modes(key)
        key.block.fields["ready"] = False
        return alerts

    def resolve(self, name: str, now: int, reason: str) -> list[Alert]:
        """End the process incident alone."""
        if not self._alerts.incident_id(name):
            return []
        key = self._store.keys[name]
        alert = self._alerts.resolve(name, key, None, reason, Cause(now))
        endings.end_incident(key, reason)
        self._store.publish(key)
        return [alert]

    def set_verdicts(self, name: str, verdicts: Sequence[Verdict]) -> None:
        """Replace what operators have said of a key's incidents."""
        if not (key := self._store.keys.get(name)):
            return
        state = key.block.fields
        state["dismissed_up"] = state["dismissed_down"] = state["confirmed_up"] = state["confirmed_down"] = 0
        state["incident"]["is_confirmed"] = 0
        for verdict in verdicts:
            for i, sensor in enumerate(key.sensors):
                if deviation := verdict.deviations.get(sensor):
                    side, size = "up" if deviation > 0 else "down", abs(deviation)
                    if verdict.is_fault:
                        sizes = state[f"confirmed_{side}"]
                        sizes[i] = min(sizes[i] or np.inf, _CONFIRMED_SHARE * size)
                    else:
                        sizes = state[f"dismissed_{side}"]
                        sizes[i] = max(sizes[i], _DISMISSED_MARGIN * size)

    def pin(self, name: str, pinned: bool) -> None:
        """Stop or resume learning. A model still finishes its warm-up."""
        if key := self._store.keys.get(name):
            key.block.fields["pin"] = layouts.PINNED if pinned else layouts.UNPINNED

    def forget(self, name: str, now: int, reason: str) -> list[Alert]:
        self._store.own_settings.pop(name, None)
        if name not in self:
            return []
        alerts = self._resolve_all(name, now, reason)
        self._store.drop_key(name)
        return alerts

    def _open(self, name: str) -> list[str | None]:
        return list(self._alerts.of.get(name, ()))

    def _resolve_all(self, name: str, now: int, reason: str) -> list[Alert]:
        key = self._store.keys[name]
        alerts = [self._alerts.resolve(name, key, it, reason, Cause(now)) for it in self._open(name)]
        if key.block.fields["incident"]["severity"]:
            endings.end_incident(key, reason)
        key.block.fields["fault"] = key.block.fields["good_run"] = 0
        self._store.publish(key)
        return alerts

    # Views

    def overview(self) -> Overview:
        slots = self._store.slots.of
        return Overview(list(slots), *self._summaries(np.fromiter(slots.values(), np.int64, len(slots))))

    def _summaries(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states, records = np.empty(len(slots), np.uint8), np.empty(len(slots), np.int64)
        kernel.summarise(self._store.key_table, slots, states, records)
        return states, records

    def describe(self, name: str) -> KeyDetail | None:
        if not (key := self._store.keys.get(name)):
            return None
        state, (model_state,) = key.block.fields, self._summaries(np.array([key.slot]))[0]
        latest, scored = state["latest"], state["records"] > 0
        return KeyDetail(
            key=name,
            state=MODEL_STATES[model_state],
            mode=_latest_mode(key) or None,
            records=int(state["records"]),
            warmup=key.rules.warmup,
            last_time=int(state["last_time"]) if state["has_time"] else NO_TIME,
            score=number(latest["score"]) if scored else None,
            distance=number(latest["distance"]) if scored else None,
            features=blames(key, latest, np.argsort(key.rules.block.fields["column"]).tolist())
            if scored
            else (),
            incidents=tuple(self._alerts.as_they_stand(name, key)),
        )

    def open_incidents(self) -> list[Alert]:
        """Return them as they last changed. `describe` has the reading at its worst."""
        return [alert for alerts in self._alerts.of.values() for alert in alerts.values()]


def _latest_mode(key: Key) -> str:
    return max(key.modes, key=lambda mode: key.modes[mode].block.fields["last_record"], default=NO_MODE)
