"""Detection quality on labelled streams in the folder that DATA names, beside other streaming detectors.

docs/detector.md says where to get the data and how to lay it out. Each record is scored before it is learned.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from pysad.models import LODA
from river import anomaly, preprocessing
from sklearn.metrics import average_precision_score

from monitor import Detector

SETS = {
    "SKAB": ("skab/[ov]*/*.csv", 400),
    "SKAB, healthy": ("skab/anomaly-free/*.csv", 400),
    "TEP": ("tep/d*.csv*", 500),
    "TEP, healthy": ("tep/healthy.csv*", 500),
    "SMD": ("smd/*.csv*", 23_680),
}
"""The files of each set, and its warm-up."""


@dataclass
class Stream:
    values: np.ndarray
    truth: np.ndarray
    warmup: int


def read(path, warmup):
    if "skab" not in path.parts[-3]:
        table = pl.read_csv(path, infer_schema_length=None).to_numpy().astype(float)
        return Stream(table[:, :-1], table[:, -1] > 0, warmup)
    table = pl.read_csv(path, separator=";", infer_schema_length=None)
    truth = table["anomaly"].to_numpy() > 0 if "anomaly" in table else np.zeros(len(table), bool)
    return Stream(table[:, 1:9].to_numpy().astype(float), truth, warmup)


def read_sets(folder):
    sets = {
        name: [read(p, warmup) for p in sorted(folder.glob(files))] for name, (files, warmup) in SETS.items()
    }
    sets |= {path.stem: [read(path, 400)] for path in sorted(folder.glob("more/*.csv"))}
    return {name: streams for name, streams in sets.items() if streams}


def mean_average_precision(streams, scores):
    pairs = [(s.truth[s.warmup :], score[s.warmup :]) for s, score in zip(streams, scores, strict=True)]
    found = [average_precision_score(truth, np.nan_to_num(score)) for truth, score in pairs if truth.any()]
    return np.mean(found) if found else np.nan


def quality(streams, **settings):
    """Return AP, F1, false alarms, misses, faults caught, faults and false incidents."""
    runs = [Detector(warmup=stream.warmup, **settings).process(stream.values) for stream in streams]
    flags, truths, caught, faults, false_incidents = [], [], 0, 0, 0
    for stream, run in zip(streams, runs, strict=True):
        truth, incident = stream.truth[stream.warmup :], run.incident[stream.warmup :]
        flags.append(run.outlier[stream.warmup :])
        truths.append(truth)
        opens = (incident >= 0) & (np.diff(incident, prepend=-1) != 0)
        for start, stop in np.flatnonzero(np.diff(truth, prepend=False, append=False)).reshape(-1, 2):
            faults += 1
            caught += opens[start:stop].any()
        false_incidents += len(set(incident[incident >= 0]) - set(incident[truth]))
    flag, truth = np.concatenate(flags), np.concatenate(truths)
    hits, precision = (flag & truth).sum(), mean_average_precision(streams, [run.score for run in runs])
    f1, missed = 2 * hits / max(flag.sum() + truth.sum(), 1), 1 - hits / max(truth.sum(), 1)
    return precision, f1, flag[~truth].mean(), missed, caught, faults, false_incidents


def with_river(make_scaler, make_detector):
    def scores(values):
        scaler, detector, found = make_scaler(), make_detector(seed=0), []
        for row in values.tolist():
            record = dict(enumerate(row))
            scaler.learn_one(record)
            record = scaler.transform_one(record)
            found.append(detector.score_one(record))
            detector.learn_one(record)
        return np.array(found)

    return scores


def with_pysad(values):
    np.random.seed(0)
    detector = LODA().fit_partial(values[0])
    found = [0.0]
    for row in values[1:]:
        found.append(np.ravel(detector.score_partial(row))[0])
        detector.fit_partial(row)
    return np.array(found)


PEERS = {
    "river HalfSpaceTrees": with_river(preprocessing.MinMaxScaler, anomaly.HalfSpaceTrees),
    "river LODA": with_river(preprocessing.StandardScaler, anomaly.LODA),
    "PySAD LODA": with_pysad,
}


def main():
    if not (sets := read_sets(Path(os.environ.get("DATA", "data")).resolve())):
        print("No labelled data. Name its folder: make bench ONLY=accuracy DATA=FOLDER")
        return
    print(
        "| Data | AP | F1 | False alarms | Missed | Faults caught | False incidents |\n|---"
        + "|--:" * 6
        + "|"
    )
    for name, streams in sets.items():
        precision, f1, false_alarms, missed, caught, faults, false_incidents = quality(streams)
        cells = f"{precision:.3f} | {f1:.3f} | {false_alarms:.1%} | {missed:.1%} | {caught} of {faults}"
        print(f"| {name} | {cells if faults else f'| | {false_alarms:.1%} | |'} | {false_incidents} |")

    sets = {name: streams for name, streams in sets.items() if any(stream.truth.any() for stream in streams)}
    print(f"\n| Average precision | {' | '.join(sets)} |\n|---" + "|--:" * len(sets) + "|")
    for method in ("adaptive", "plain"):
        cells = [f"{quality(streams, method=method)[0]:.2f}" for streams in sets.values()]
        print(f"| `{method}` | {' | '.join(cells)} |", flush=True)
    for name, peer in PEERS.items():
        found = [
            mean_average_precision(each, [peer(stream.values) for stream in each]) for each in sets.values()
        ]
        print(f"| {name} | {' | '.join(f'{precision:.2f}' for precision in found)} |", flush=True)


if __name__ == "__main__":
    main()
