"""`init` and `backtest` as whole processes, against `score` on the same file.

Usage: analysis.py [ROWS KEYS]
"""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.benchmarks.score import measure

ROOT = Path(__file__).parents[2]
CASES = [(10_000, 4), (1_000_000, 100), (10_000_000, 1), (10_000_000, 1000)]
CONFIG = ["--config", "monitor.yaml"]
BACKTEST = ["backtest", "in.csv", *CONFIG, "--label", "fault"]
COMMANDS = {
    "init": ["init", "in.csv"],
    "score": ["score", "in.csv", *CONFIG, "--output", os.devnull],
    "backtest": BACKTEST,
    "backtest --report": [*BACKTEST, "--report", "report.html"],
}


def write(rows, pumps):
    import polars as pl

    from monitor.simulate import Fleet

    fleet, steps = Fleet(pumps, fault_every=max(2000 // pumps, 5)), rows // pumps
    with Path("in.csv").open("wb") as file:
        while fleet.step < steps:
            batch = fleet.take(min(200_000 // pumps, steps - fleet.step))
            columns = {"ts": batch.time // 1_000_000, "pump": pl.Series(batch.keys).gather(batch.key)}
            columns |= dict(zip(batch.columns, batch.values.T, strict=True)) | {"fault": batch.label}
            pl.DataFrame(columns).write_csv(file, include_header=not file.tell())


def run(arguments):
    quietly = "import os, sys; sys.stdout = open(os.devnull, 'w'); from monitor.cli.main import main; main()"
    return measure("-c", quietly, *arguments)


def main(*case):
    print("| Command | Rows | Keys | CPU, s | Peak memory, MB | CPU over that of `score` | Report, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    os.environ["PYTHONPATH"] = str(ROOT)
    for rows, pumps in [case] if case else CASES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            measure("-c", f"from tests.benchmarks.analysis import write; write({rows}, {pumps})")
            if rows == 10_000:
                run([*BACKTEST[:2], "--report", "report.html"])  # fills the cache of kernels
            costs = {name: run(arguments) for name, arguments in COMMANDS.items()}
            for name, cost in costs.items():
                size = f"{Path('report.html').stat().st_size / 1e6:.1f}" if "report" in name else ""
                print(
                    f"| `{name}` | {rows:,} | {pumps:,} | {cost.cpu:.1f} | {cost.megabytes:.0f} "
                    f"| {cost.cpu / costs['score'].cpu:.2f}x | {size} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
