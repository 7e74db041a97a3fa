"""The default detector on long recordings of real machines, in the folder that DATA names.

The recordings have no labels. Run as they are, they show how often the detector would call someone.
Run with a bias added to one sensor, they show whether it keeps paging or learns the fault as normal.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from monitor import Detector

HELP = """\
Skipped: no recordings. Name their folder: make bench ONLY=field DATA=FOLDER

FOLDER, or FOLDER/field, holds any of these Parquet files. Each has a datetime column `time`, in order,
and a column of numbers for each sensor. Leave gaps and glitches in.

  wind-1.parquet, wind-2.parquet  One turbine each of ENGIE's La Haute Borne wind farm (Etalab 2.0)
  solar-array.parquet             The FHW solar thermal plant: Ohnewein, Tschopp et al., Zenodo record
                                  7741084 (CC BY-SA 4.0)
  gas-turbine.parquet             Kaya, Tüfekci and Uzun's gas turbine emissions, in the UCI repository.
                                  Number its rows an hour apart
  steel-works.parquet             Sathishkumar, Shin and Cho's steel industry energy use, also at UCI

Faults are added to these columns, so they must be there:"""

WIND = [("P_avg", 0.5), ("Ws_avg", 1.0)]
SOLAR = ["te_out", "te_out_row1", "rd_gti", "te_out_row3", "rd_ghi", "rd_dni"]
STEEL = ["Usage_kWh", "Lagging_Current_Reactive.Power_kVarh", "Lagging_Current_Power_Factor"]
TARGETS = {
    "wind-1": WIND,
    "wind-2": WIND,
    "solar-array": [(sensor, 0.5) for sensor in SOLAR],
    "gas-turbine": [("TEY", 0.5), ("CDP", 0.5), ("TIT", 0.7)],
    "steel-works": [(sensor, 0.5) for sensor in STEEL],
}
"""Faults visit these sensors in order, upwards and then downwards, by this many standard deviations."""

MONTH = 30
FIRST_ONSET = 60.3
RUNS = 4
"""The monthly faults are dealt out over this many runs, so that a model has months to get over each."""
CRITICAL = 2

STEP = 3, lambda progress: 1
WEAR = 14, lambda progress: 2 * progress
"""The days that a fault lasts, and its bias as it goes from 0 to 1."""

COLUMNS = {
    "Pages in month 1": ".1f",
    "Pages a month": ".2f",
    "Alerts a month": ".2f",
    "Time in an incident": ".1%",
    "Steps held": ".0%",
    "Wear held": ".0%",
}


@dataclass
class Recording:
    table: pl.DataFrame
    targets: list[tuple[str, float]]

    def __post_init__(self):
        self.day = (self.table["time"] - self.table["time"][0]).dt.total_seconds().to_numpy() / 86_400
        self.untouched = Detector().process(self.table, times="time")

    def burden(self):
        """Return the first month's pages, then the later months' pages, alerts and time in an incident."""
        run, is_settled = self.untouched, self.day >= MONTH
        months = self.day[-1] / MONTH - 1
        pages = openings(np.where(run.severity == CRITICAL, run.incident, -1))
        # The code for no fault, -1, picks the last entry.
        broken = np.array([len(names.split(";")) for names in run.sensor_faults] + [0])[run.sensor_fault]
        alerts = openings(run.incident).astype(int) + (np.diff(broken, prepend=0) > 0)
        has_all_readings = np.isfinite(self.table.drop("time").to_numpy()).all(axis=1)
        is_open = (run.incident >= 0) | (broken > 0)
        return (
            pages[~is_settled].sum(),
            pages[is_settled].sum() / months,
            alerts[is_settled].sum() / months,
            is_open[is_settled & has_all_readings].mean(),
        )

    def share_held(self, duration, shape):
        """A fault is held if it adds a page to at least half of the readings in its final third."""
        onsets = np.arange(FIRST_ONSET, self.day[-1] - duration, MONTH)
        paged_anyway, verdicts = self.untouched.severity == CRITICAL, []
        for run in range(RUNS):
            table, endings = self.table, []
            for fault in range(run, len(onsets), RUNS):
                lap, turn = divmod(fault, len(self.targets))
                sensor, sigmas = self.targets[turn]
                bias = (-sigmas if lap % 2 else sigmas) * self.table[sensor].std()
                progress = (self.day - onsets[fault]) / duration
                rows = np.flatnonzero((progress >= 0) & (progress < 1))
                readings = table[sensor].to_numpy().copy()
                readings[rows] += bias * shape(progress[rows])
                table = table.with_columns(pl.Series(sensor, readings))
                endings.append(rows[(progress[rows] >= 2 / 3) & np.isfinite(readings[rows])])
            paged = Detector().process(table, times="time").severity == CRITICAL
            verdicts += [paged[end].mean() - paged_anyway[end].mean() >= 0.5 for end in endings if end.size]
        return np.mean(verdicts)


def openings(incident):
    return (incident >= 0) & (np.diff(incident, prepend=-1) != 0)


def show(name, figures):
    print(f"| {name} | {' | '.join(map(format, figures, COLUMNS.values()))} |", flush=True)


def main():
    folder = Path(os.environ.get("DATA", "data"))
    if (folder / "field").is_dir():
        folder /= "field"
    if not (names := [name for name in TARGETS if (folder / f"{name}.parquet").is_file()]):
        print(HELP)
        for name, targets in TARGETS.items():
            print(f"  {name}: {', '.join(sensor for sensor, _ in targets)}")
        return
    print(f"| Recording | {' | '.join(COLUMNS)} |\n|---" + "|--:" * len(COLUMNS) + "|")
    rows = []
    for name in names:
        recording = Recording(pl.read_parquet(folder / f"{name}.parquet"), TARGETS[name])
        rows.append([*recording.burden(), recording.share_held(*STEP), recording.share_held(*WEAR)])
        show(name, rows[-1])
    show(f"Mean of {len(rows)}", np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
