"""`Detector.process` against the textbook in a per-record numpy loop, and its memory for each key."""

import time
import tracemalloc

import numpy as np

from monitor import Detector
from monitor.detect.settings import default_warmup
from tests.benchmarks.textbook import score_all

ROUNDS = 5
PEER_RECORDS = 20_000
CASES = [
    # method, features, keys, records in a call
    ("plain", 8, 1000, 100_000),
    ("adaptive", 8, 1, 100_000),
    ("adaptive", 8, 1000, 100_000),
    ("adaptive", 7, 1000, 10_000),
    ("adaptive", 10, 1000, 100_000),
    ("adaptive", 32, 1, 100_000),
    ("adaptive", 32, 1000, 100_000),
    ("adaptive", 128, 1, 20_000),
    ("adaptive", 8, 100_000, 200_000),
    ("adaptive", 8, 1, 1),
]


def cpu_seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def in_calls(detector, values, keys, size):
    for start in range(0, len(values), size):
        detector.process(values[start : start + size], keys[start : start + size])


def measure(method, features, key_count, call):
    """Return records per CPU-second in the warm-up, later and for the peer, and bytes for each key."""
    random = np.random.default_rng(features)
    mix, rows = random.normal(size=(features, features)), max(call, 5000)

    def fresh():
        return random.normal(size=(rows, features)) @ mix, random.permutation(np.arange(rows) % key_count)

    # So many keys would take minutes to warm up in full.
    warmup = default_warmup(features) if key_count <= 1000 else 60
    detector, calls = Detector(method=method, warmup=warmup), -(-warmup * key_count // rows)
    tracemalloc.start()
    detector.process(np.zeros((key_count, features)) * np.nan, np.arange(key_count))
    memory = tracemalloc.get_traced_memory()[0] / key_count
    tracemalloc.stop()
    warming = sum(cpu_seconds(in_calls, detector, *fresh(), call) for _ in range(calls)) / calls

    # A young model rebuilds its inverses more often.
    for _ in range(4 * calls):
        in_calls(detector, *fresh(), call)
    ours, theirs, models = [], [], {}
    for _ in range(ROUNDS):
        values, keys = fresh()
        ours.append(rows / cpu_seconds(in_calls, detector, values, keys, call))
        part = values[:PEER_RECORDS]
        theirs.append(len(part) / cpu_seconds(score_all, part, keys[: len(part)].tolist(), models))
    return rows / warming, np.median(ours), np.median(theirs), memory


def main():
    for method in ("plain", "adaptive"):
        Detector(method=method).process(np.zeros((2, 2)))
    print("| Method | Features | Keys | Records a call | In warm-up | Later | Peer | Ratio | kB a key |")
    print("|---" + "|--:" * 8 + "|")
    for method, features, keys, call in CASES:
        warming, ours, theirs, memory = measure(method, features, keys, call)
        # One key warms up within its first call, and its memory is mostly the engine's own.
        early, size = (f"{warming / 1e3:,.0f}", f"{memory / 1e3:.1f}") if keys > 1 else ("", "")
        speeds = f"{early} | {ours / 1e3:,.0f} | {theirs / 1e3:,.0f} | {ours / theirs:.1f}x"
        print(f"| `{method}` | {features} | {keys:,} | {call:,} | {speeds} | {size} |", flush=True)
    print("\nThousands of records per CPU-second.")


if __name__ == "__main__":
    main()
