"""A fleet of centrifugal pumps with known faults, for the demo, tests and benchmarks.

Each pump follows demand with its speed, and runs where its own curve meets its pipework's:

    pump:    H = n²·H₀ - k·Q²        pipework:    H = H_static + r·Q²

with n the speed, Q the flow and H the head, each as a fraction of its rated value. Current follows the
hydraulic power, and bearing temperature lags behind it. The sensors therefore move together, and a fault
can break their relation while every one of them stays in its usual range.

The same seed gives the same records, however many are taken at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import msgspec
import numpy as np

from monitor.core.types import SECOND, Batch, Floats
from monitor.jit.compiled import entry

FEATURES = ("speed", "flow", "pressure", "current", "vibration", "temperature")
"""In rpm, m³/h, bar, A, mm/s and °C."""
_RATED = np.array([2900.0, 32.0, 4.2, 11.0, 1.8, 55.0])
_NOISE = np.array([0.001, 0.008, 0.005, 0.006, 0.04, 0.003])
_DECIMALS = (1, 2, 3, 2, 3, 2)

# How much of each slow quantity survives one step: demand, pipework resistance and ambient temperature.
_PERSISTENCE = np.array([0.9, 0.9, 0.95])
_WANDER = np.array([0.02, 0.02, 0.005])
_THERMAL_LAG = np.array([0.8])

# A duty cycle: the share of the rated speed, and the steps for which it is held.
_DUTY = np.repeat([1.0, 0.0, 0.85], [130, 60, 110])

FaultKind = Literal[
    "blockage", "bearing_wear", "leak", "frozen_sensor", "impeller_wear", "cavitation", "water_hammer"
]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
START = 1_767_225_600 * SECOND
"""2026-01-01T00:00:00Z."""


@dataclass(frozen=True, slots=True)
class Fault:
    """It affects the pump's records from step `start` to just before step `end`."""

    pump: int
    kind: FaultKind
    start: int
    end: int


@entry
def _remember(series: Floats, persistence: Floats, state: Floats) -> None:
    """Turn steps by pumps by quantities, in place, into x = persistence · previous x + input."""
    for step in range(series.shape[0]):
        for pump in range(series.shape[1]):
            for i in range(series.shape[2]):
                state[pump, i] = persistence[i] * state[pump, i] + series[step, pump, i]
                series[step, pump, i] = state[pump, i]


class Fleet:
    """In each step every pump reports once, `interval` nanoseconds after the step before.

    The first `healthy` steps have no fault. Then one starts every `fault_every` steps, on one pump after
    another and of one kind after another. Give `faults` to set your own, or `()` for none. With `duty`, the
    pumps take turns to stop, start and change load.

    >>> batch = Fleet(pumps=3, faults=[Fault(1, "leak", start=10, end=15)]).take(100)
    >>> batch.keys, batch.values.shape, int(batch.label.sum())
    (['pump-01', 'pump-02', 'pump-03'], (300, 6), 5)
    """

    def __init__(
        self,
        pumps: int = 12,
        seed: int = 0,
        *,
        faults: Sequence[Fault] | None = None,
        healthy: int = 1000,
        fault_every: int = 200,
        fault_length: int = 120,
        start: int = START,
        interval: int = SECOND,
        duty: bool = False,
    ) -> None:
        self.keys = [f"pump-{pump + 1:0{max(2, len(str(pumps)))}}" for pump in range(pumps)]
        self.step = 0
        self._given, self._healthy, self._length = faults, healthy, fault_length
        # In a small fleet, a pump gets time to recover before its turn comes again.
        self._every = max(fault_every, -(-3 * fault_length // pumps))
        self._start, self._interval = start, interval
        self._duty = _DUTY if duty else np.ones(1)
        self._random = np.random.default_rng(seed)
        self._turns = self._random.permutation(pumps)
        # A pump is the same machine under any seed and in a fleet of any size, so its model stays good.
        self._rated = _RATED * np.random.default_rng(0).uniform(0.85, 1.15, (pumps, len(FEATURES)))
        self._slow = self._random.standard_normal((pumps, len(_WANDER))) * _WANDER
        self._heat = np.ones((pumps, 1))
        self._frozen: dict[Fault, float] = {}

    def faults(self, start: int, end: int) -> list[Fault]:
        """Return the faults that affect any step from `start` to just before `end`."""
        planned = self._rota(start, end) if self._given is None else self._given
        return [fault for fault in planned if fault.start < end and fault.end > start]

    def _rota(self, start: int, end: int) -> Iterator[Fault]:
        first = max(0, (start - self._length - self._healthy) // self._every)
        for turn in range(first, (end - self._healthy) // self._every + 1):
            kind = FAULT_KINDS[turn % len(FAULT_KINDS)]
            begins = self._healthy + turn * self._every
            length = 2 if kind == "water_hammer" else self._length
            yield Fault(int(self._turns[turn % len(self.keys)]), kind, begins, begins + length)

    def take(self, steps: int) -> Batch:
        """Return the next steps' records in time order, labelled 1 in a fault and 0 otherwise."""
        pumps, first = len(self.keys), self.step
        self.step += steps
        at = np.arange(first, self.step)
        spans = [
            (fault, slice(max(fault.start - first, 0), fault.end - first))
            for fault in self.faults(first, self.step)
        ]
        strength = {kind: np.zeros((steps, pumps)) for kind in FAULT_KINDS}
        for fault, span in spans:
            growth = (at[span] - fault.start + 1) / (fault.end - fault.start)
            strength[fault.kind][span, fault.pump] = growth if fault.kind == "bearing_wear" else 1

        load = self._duty[(at[:, None] + 37 * np.arange(pumps)) % len(self._duty)]
        # A stopped pump would not show its fault.
        load[np.any(list(strength.values()), axis=0) & (load == 0)] = 1.0
        values = self._sense(load, strength) * self._rated
        for column, decimals in enumerate(_DECIMALS):
            values[..., column] = values[..., column].round(decimals)
        for fault, span in spans:
            if fault.kind == "frozen_sensor":
                readings = values[span, fault.pump, FEATURES.index("pressure")]
                readings[:] = self._frozen.setdefault(fault, readings[0])
        self._frozen = {fault: value for fault, value in self._frozen.items() if fault.end > self.step}

        return Batch.of(
            FEATURES,
            values.reshape(-1, len(FEATURES)),
            self.keys,
            np.tile(np.arange(pumps, dtype=np.int32), steps),
            time=np.repeat(self._start + at * self._interval, pumps),
            position=np.arange(first * pumps, self.step * pumps),
            label=np.any(list(strength.values()), axis=0).ravel().astype(np.float64),
        )

    def _sense(self, load: Floats, fault: dict[FaultKind, Floats]) -> Floats:
        """Return steps by pumps by features, as fractions of the rated values."""
        chance = self._random.standard_normal((*fault["leak"].shape, len(_WANDER) + len(FEATURES)))
        slow = chance[..., : len(_WANDER)] * _WANDER * np.sqrt(1 - _PERSISTENCE**2)
        _remember(slow, _PERSISTENCE, self._slow)
        demand, pipework, ambient = np.moveaxis(slow, -1, 0)

        speed = load * (1 + demand)
        resistance = 0.7 * (1 + pipework) * (1 + 1.2 * fault["blockage"] - 0.25 * fault["leak"])
        shutoff = 1.3 * speed**2 * (1 - 0.04 * fault["impeller_wear"] - 0.03 * fault["cavitation"])
        flow = np.sqrt(np.maximum(shutoff - 0.3, 0) / (0.3 + resistance))
        head = 0.3 + resistance * flow**2
        power = 0.4 * speed**3 + 0.6 * flow * speed**2 + 0.02 * fault["bearing_wear"]
        heat = ((1 - _THERMAL_LAG) * (power + 0.25 * fault["bearing_wear"]))[..., None]
        _remember(heat, _THERMAL_LAG, self._heat)
        vibration = speed**2 * (1 + 0.9 * fault["bearing_wear"] + 0.4 * fault["cavitation"])
        pressure = head + 0.9 * fault["water_hammer"]
        temperature = 0.6 + 0.4 * heat[..., 0] + ambient

        true = np.stack([speed, flow, pressure, power, vibration, temperature], axis=-1)
        turbulence = fault["cavitation"][..., None] * np.array([0, 3, 3, 2, 3, 0])
        readings: Floats = true + chance[..., len(_WANDER) :] * _NOISE * (1 + turbulence)
        return readings


def json_messages(batch: Batch) -> list[tuple[bytes, bytes]]:
    """Return each row as a Kafka key and a JSON payload, with the time as `ts` in milliseconds."""
    keys = [key.encode() for key in batch.keys]
    rows = zip(batch.key.tolist(), (batch.time // 1_000_000).tolist(), batch.values.tolist(), strict=True)
    return [
        (keys[code], msgspec.json.encode({"ts": time, **dict(zip(batch.columns, values, strict=True))}))
        for code, time, values in rows
    ]
