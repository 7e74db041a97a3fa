"""`score` as a whole process, against pandas with the textbook loop. Usage: score.py [ROWS]

The peer's time grows in step with the rows, so it reads at most a million and the rest is extrapolated.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FEATURES, KEYS, PEER_ROWS, BLOCK = 8, 1000, 1_000_000, 100_000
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
        frame = pl.DataFrame({"unit": at % min(KEYS, rows // 1000), "ts": 1_700_000_000 + at // KEYS})
        frame = frame.with_columns(pl.format("pump-{}", "unit").alias("unit"))
        return frame.hstack(pl.DataFrame(values, [f"x{column}" for column in range(FEATURES)])).lazy()

    table = pl.concat(map(block, range(0, rows, BLOCK)))
    {".csv": table.sink_csv, ".jsonl": table.sink_ndjson, ".parquet": table.sink_parquet}[Path(path).suffix](
        path
    )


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
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise SystemExit(f"{arguments} failed")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)


def call(function, *arguments):
    code = f"import sys; from tests.benchmarks.score import {function} as f; f(*sys.argv[1:])"
    return measure("-c", code, *arguments)


def main(rows=10_000_000):
    tenth = rows // 10
    cases = [("csv", 1000), ("csv", tenth), ("csv", rows), ("jsonl", tenth // 10), ("jsonl", tenth)]
    cases += [("parquet", tenth), ("parquet", rows)]
    print(
        "| `score` | Rows | CPU, s | Wall, s | Peak memory, MB | Peer's CPU over ours | Peer's wall over ours |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        peers = {}
        for count in (1000, min(tenth, PEER_ROWS)):
            call("write", source := Path(folder, "in.csv"), count)
            peers[count] = call("peer", source, Path(folder, "peer.csv"))
        (few, fixed), (many, grown) = peers.items()
        for kind, count in cases:
            source, target = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
            call("write", source, count)
            if count == 1000:
                measure(*SCORE, source, "--output", target)  # fills the cache of kernels
            ours = measure(*SCORE, source, "--output", target)
            theirs = [fixed[at] + (grown[at] - fixed[at]) * (count - few) / (many - few) for at in (0, 1)]
            ratios = " | ".join(f"{theirs[at] / ours[at]:.1f}x" if kind == "csv" else "" for at in (0, 1))
            print(
                f"| {kind} | {count:,} | {ours.cpu:.2f} | {ours.wall:.2f} | {ours.megabytes:.0f} | {ratios} |",
                flush=True,
            )
            target.unlink()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
