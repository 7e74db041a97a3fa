"""`score` as a whole process, against pandas with the textbook loop. Usage: score.py [ROWS] [OPTION...]

The peer's time grows in step with the rows, so it reads at most a million and the rest is extrapolated.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FEATURES, KEYS, FEW_ROWS, PEER_ROWS, BLOCK = 8, 1000, 1000, 1_000_000, 100_000
SCORE = ["-m", "monitor", "score", "--key", "unit", "--time", "ts"]


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def write(path, rows):
    import numpy as np
    import polars as pl

    rng, rows = np.random.default_rng(0), int(rows)
    mixing = rng.normal(size=(FEATURES, FEATURES))

    def block(start):
        at = np.arange(start, min(start + BLOCK, rows))
        values = (rng.normal(size=(len(at), FEATURES)) @ mixing + 50).round(4)
        keys = min(KEYS, rows // FEW_ROWS)
        frame = pl.DataFrame({"unit": at % keys, "ts": 1_700_000_000 + at // keys})
        frame = frame.with_columns(pl.format("pump-{}", "unit").alias("unit"))
        return frame.hstack(pl.DataFrame(values, [f"x{column}" for column in range(FEATURES)])).lazy()

    table = pl.concat(map(block, range(0, rows, BLOCK)))
    if path.endswith("german.csv"):
        table = table.with_columns(pl.from_epoch("ts").dt.to_string("%d.%m.%Y %H:%M:%S"))
        table.sink_csv(path, separator=";", decimal_comma=True, line_terminator="\r\n")
    else:
        sinks = {".csv": table.sink_csv, ".jsonl": table.sink_ndjson, ".parquet": table.sink_parquet}
        sinks[Path(path).suffix](path)


def peer(source, target):
    import numpy as np
    import pandas as pd
    from scipy.stats import chi2

    from tests.benchmarks.textbook import score_all

    frame = pd.read_csv(source)
    squared = score_all(frame.filter(like="x").to_numpy(), frame["unit"].tolist())
    score = squared / chi2.isf(0.001, FEATURES)
    columns = {"key": frame["unit"], "time": pd.to_datetime(frame["ts"], unit="s")}
    columns |= {"distance": np.sqrt(np.abs(squared)), "score": score, "outlier": score > 1}
    pd.DataFrame(columns).to_csv(target, index_label="row")


def measure(*arguments):
    """Run Python. This process stays small, as a child's peak memory starts from its parent's."""
    # Both sides may keep their bytecode, as they would on a user's machine.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)


def call(function, *arguments):
    code = f"import sys; from tests.benchmarks.score import {function} as f; f(*sys.argv[1:])"
    return measure("-c", code, *arguments)


def main(rows=10_000_000, *options):
    rows, tenth = int(rows), int(rows) // 10
    sizes = {"csv": (FEW_ROWS, tenth, rows), "german.csv": (tenth,), "jsonl": (tenth // 10, tenth)}
    sizes["parquet"] = (tenth, rows)
    with tempfile.TemporaryDirectory() as folder:

        def ours(kind, count):
            source, target = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
            call("write", source, count)
            cost = measure(*SCORE, source, "--output", target, *options)
            target.unlink()
            return cost

        def theirs(count):
            call("write", source := Path(folder, "in.csv"), count)
            return call("peer", source, Path(folder, "peer.csv"))

        ours("csv", FEW_ROWS), theirs(FEW_ROWS)  # to fill the caches of kernels and bytecode
        many = min(tenth, PEER_ROWS)
        fixed, grown = theirs(FEW_ROWS), theirs(many)
        print(
            "| `score` | Rows | CPU, s | Wall, s | Peak memory, MB | Peer's CPU / ours | Peer's wall / ours |"
        )
        print("|---|--:|--:|--:|--:|--:|--:|")
        for kind, counts in sizes.items():
            for count in counts:
                cost, share = ours(kind, count), (count - FEW_ROWS) / (many - FEW_ROWS)
                ratios = [(fixed[at] + (grown[at] - fixed[at]) * share) / cost[at] for at in (0, 1)]
                cells = [kind, f"{count:,}", f"{cost.cpu:.2f}", f"{cost.wall:.2f}", f"{cost.megabytes:.0f}"]
                cells += [f"{ratio:.1f}x" if kind == "csv" else "" for ratio in ratios]
                print(f"| {' | '.join(cells)} |", flush=True)
    print(
        f"\nThe peer took {fixed.cpu:.2f} CPU-seconds for {FEW_ROWS:,} rows and {grown.cpu:.2f} for "
        f"{many:,}. Its time for more rows is extrapolated from these two."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
