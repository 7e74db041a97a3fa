"""`monitor.river`, scoring and then learning each record, against river's HalfSpaceTrees."""

import time

import numpy as np
from river.anomaly import HalfSpaceTrees

from monitor.river import Mahalanobis

ROUNDS = 3


def records(count, size):
    """Correlated readings between 0 and 1, so that the peer needs no scaler."""
    random = np.random.default_rng(0)
    values = random.normal(size=(count, size)) @ random.normal(size=(size, size))
    values = (values - values.min(0)) / np.ptp(values, axis=0)
    names = [f"x{at}" for at in range(size)]
    return [dict(zip(names, row, strict=True)) for row in values.tolist()]


def cpu_seconds(model, stream):
    start = time.process_time()
    for record in stream:
        model.score_one(record)
        model.learn_one(record)
    return time.process_time() - start


def main():
    cpu_seconds(Mahalanobis(), records(2, 2))  # loads the kernel
    print("| Features | Records | `Mahalanobis`, records/s | HalfSpaceTrees, records/s | Ratio |")
    print("|--:|--:|--:|--:|--:|")
    for size, count in ((3, 20_000), (8, 2000), (8, 50_000), (32, 20_000), (128, 10_000)):
        stream = records(count, size)
        rounds = [
            [cpu_seconds(model, stream) for model in (Mahalanobis(), HalfSpaceTrees(seed=0))]
            for _ in range(ROUNDS)
        ]
        ours, theirs = count / np.median(rounds, axis=0)
        print(f"| {size} | {count:,} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
