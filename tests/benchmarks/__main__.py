"""Run the benchmarks that are named, or all. Each gets a process of its own, so none warms another."""

import os
import subprocess
import sys
from pathlib import Path

names = sys.argv[1:] or sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef main(" in path.read_text()
)
# After the matrix product that makes the data, idle BLAS threads would spin on the clock of what is timed.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
failures = 0
for name in names:
    print(f"\n## {name}\n", flush=True)
    failures += bool(subprocess.call([sys.executable, "-m", f"tests.benchmarks.{name}"]))
sys.exit(failures)
