"""Histories for the tests, and the ways to put them through a backtest."""

import csv
import subprocess
import sys

import numpy as np

from monitor.analysis.backtest.run import Extras, History, run_backtest
from monitor.detect.settings import DetectorSettings
from monitor.pipeline import Pipeline
from monitor.records.settings import RecordsSettings
from monitor.settings import FileSettings
from monitor.types import rfc3339


def pipeline_for(batch, **detector):
    return Pipeline("monitor", RecordsSettings(features=batch.columns), DetectorSettings(**detector))


def cut(batch, rows):
    """Yield copies, because the pipeline may change what it is given."""
    return (batch.take(np.arange(at, min(at + rows, len(batch)))) for at in range(0, len(batch), rows))


def backtest_of(batch, rows=5000, budget=None, compare=False, report=False, **detector):
    history = History("a history", RecordsSettings(features=batch.columns), cut(batch, rows))
    settings = FileSettings(detector=DetectorSettings(**detector))
    return run_backtest(history, settings, Extras(budget, compare, report))


def write_columns(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        cells = (np.asarray(column).tolist() for column in columns.values())
        csv.writer(file).writerows([list(columns), *zip(*cells, strict=True)])
    return path


def write_fleet(path, batch):
    return write_columns(
        path,
        time=[rfc3339(time) for time in batch.time.tolist()],
        pump=np.array(batch.keys)[batch.key],
        **dict(zip(batch.columns, batch.values.T, strict=True)),
        fault=batch.label.astype(int),
    )


def command(*arguments, **options):
    """Run the installed command, as a user does."""
    call = [sys.executable, "-m", "monitor", *map(str, arguments)]
    return subprocess.run(call, capture_output=True, text=True, timeout=170, **options)
