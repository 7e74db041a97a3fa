"""The demo's story: a healthy past, told at once, and then one fault after another in real time."""

import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from monitor.core.errors import MonitorError
from monitor.core.files import written_whole
from monitor.core.types import SECOND, Batch
from monitor.detect.settings import DetectorSettings
from monitor.export.settings import HttpSettings
from monitor.records.settings import RecordsSettings
from monitor.simulate import FAULT_KINDS, FEATURES, Fault, Fleet

RECORDS = RecordsSettings(time="ts", features=FEATURES)
HEALTHY_STEPS = 1000
DETECTOR = DetectorSettings(warmup=6000)
"""For pumps that stop, start and change load. Their past is the warm-up, and holds twenty such cycles."""
FAULT_EVERY = 200
TICKS_PER_SECOND = 5
_INTO_A_FAULT = 100

Scene = tuple[Batch, list[tuple[str, Fault]]]
"""Records, and the faults that begin in them with their pumps' keys."""


class Script:
    """Records are dated by the wall clock, so that the page and Prometheus show them as current."""

    def __init__(self, pumps: int, seed: int, keep_running: bool, listen: str | None, steady: bool) -> None:
        """`steady` pumps run as those of `write_csv` do, so a baseline from that file fits them."""
        self._healthy = HEALTHY_STEPS if steady else DETECTOR.warmup_for(len(FEATURES))
        self.pumps, self._keep_running = pumps, keep_running
        # A pager and a dashboard need faults that outlast a few scrapes.
        self._steps_per_tick, length = (1, 300) if keep_running else (25, 120)
        self._interval = SECOND // (TICKS_PER_SECOND * self._steps_per_tick)
        self._fleet = Fleet(
            pumps,
            seed,
            healthy=self._healthy,
            fault_every=FAULT_EVERY,
            fault_length=length,
            start=-self._healthy * self._interval,
            interval=self._interval,
            duty=not steady,
        )
        http = {"listen": listen or _free_address(), "history_step": "3s" if keep_running else "1s"}
        try:
            self.http = HttpSettings.model_validate(http)
        except ValueError:
            raise MonitorError(
                f"--listen: got {listen!r}, expected HOST:PORT, such as 127.0.0.1:9464"
            ) from None

    def past(self) -> Iterator[Scene]:
        """Yield the healthy records that lead up to now, without delay."""
        now = time.time_ns()
        while self._fleet.step < self._healthy:
            yield self._take(500, now)

    def present(self, ends_in_a_fault: bool = False) -> Iterator[Scene]:
        """Yield records as they fall due."""
        now, last = time.time_ns(), _after_rounds(self._fleet, 1) + _INTO_A_FAULT * ends_in_a_fault
        last = sys.maxsize if self._keep_running else last
        while steps := min(self._steps_per_tick, last - self._fleet.step):
            batch, faults = self._take(steps, now)
            time.sleep(max(0, int(batch.time[-1]) - time.time_ns()) / SECOND)
            yield batch, faults

    def _take(self, steps: int, epoch: int) -> Scene:
        fleet, first = self._fleet, self._fleet.step
        batch = fleet.take(steps)
        batch.time += epoch
        starting = [fault for fault in fleet.faults(first, fleet.step) if fault.start >= first]
        return batch, [(fleet.keys[fault.pump], fault) for fault in starting]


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
    with written_whole(path, may_replace=False) as file:
        table.write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return len(table)
