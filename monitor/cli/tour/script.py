"""The demo's story: a healthy past, told at once, and then one fault after another in real time."""

import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from monitor.errors import MonitorError
from monitor.export.settings import HttpSettings
from monitor.records.settings import RecordsSettings
from monitor.simulate import FAULT_KINDS, FEATURES, Fault, Fleet
from monitor.types import SECOND, Batch

RECORDS = RecordsSettings(time="ts", features=FEATURES)
HEALTHY_STEPS = 1000
FAULT_EVERY = 200
TICKS_PER_SECOND = 5


class Script:
    """Records are dated by the wall clock, so that the page and Prometheus show them as current."""

    def __init__(self, pumps: int, seed: int, keep_running: bool, listen: str | None) -> None:
        self.pumps, self._seed, self.keep_running = pumps, seed, keep_running
        # A pager and a dashboard need faults that outlast a few scrapes.
        self._steps_per_tick, self._fault_length = (1, 300) if keep_running else (25, 120)
        http = {"listen": listen or _free_address(), "history_step": "3s" if keep_running else "1s"}
        try:
            self.http = HttpSettings.model_validate(http)
        except ValueError:
            raise MonitorError(
                f"--listen: got {listen!r}, expected HOST:PORT, such as 127.0.0.1:9464"
            ) from None

    def play(self) -> Iterator[tuple[Batch, list[tuple[str, Fault]]]]:
        """Yield records when they are due, with the faults that begin in them and their pumps' keys."""
        interval = SECOND // (TICKS_PER_SECOND * self._steps_per_tick)
        clock = time.time_ns() - HEALTHY_STEPS * interval
        fleet = Fleet(
            self.pumps,
            self._seed,
            healthy=HEALTHY_STEPS,
            fault_every=FAULT_EVERY,
            fault_length=self._fault_length,
            start=0,
            interval=interval,
        )
        while fleet.step < HEALTHY_STEPS:
            batch = fleet.take(100)
            batch.time += clock
            yield batch, []
        # The present begins now, however long learning the past took.
        clock, last = time.time_ns() - HEALTHY_STEPS * interval, _after_rounds(fleet, 1)
        while self.keep_running or fleet.step < last:
            first = fleet.step
            batch = fleet.take(
                self._steps_per_tick if self.keep_running else min(self._steps_per_tick, last - first)
            )
            batch.time += clock
            time.sleep(max(0, int(batch.time[-1]) - time.time_ns()) / SECOND)
            starting = [fault for fault in fleet.faults(first, fleet.step) if first <= fault.start]
            yield batch, [(fleet.keys[fault.pump], fault) for fault in starting]


def _free_address() -> str:
    """Return the usual address or, if a real monitor or another demo has it, one with any free port."""
    usual = HttpSettings()
    for port in (usual.port, 0):
        with suppress(OSError), socket.create_server((usual.host, port)) as probe:
            return f"{usual.host}:{probe.getsockname()[1]}"
    return usual.listen


def _after_rounds(fleet: Fleet, rounds: int) -> int:
    """Return the step by which every kind of fault has had so many turns."""
    return fleet.faults(0, 100 * HEALTHY_STEPS)[rounds * len(FAULT_KINDS)].start


def write_csv(path: Path, pumps: int, seed: int) -> int:
    """Write each kind of fault twice, a record a second, labelled in `fault`. Return the number of rows."""
    import polars as pl

    fleet = Fleet(pumps, seed, healthy=2 * HEALTHY_STEPS, fault_every=FAULT_EVERY)
    batch = fleet.take(_after_rounds(fleet, 2))
    table = pl.DataFrame(
        {
            "ts": pl.Series(batch.time, dtype=pl.Datetime("ns")),
            "pump": pl.Series(batch.keys).gather(batch.key),
            **dict(zip(FEATURES, batch.values.T, strict=True)),
            "fault": pl.Series(batch.label).cast(pl.Int8),
        }
    )
    try:
        with path.open("xb") as file:
            table.write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    except OSError as error:
        raise MonitorError(f"cannot write {path}: {error.strerror or error}. Name a new file") from None
    return len(table)
