"""What a worker of the fault test runs. It is forked from a process with all imports done."""

import os
from pathlib import Path

import numpy as np

from monitor import Detector
from monitor.cli.service import run_workers
from monitor.stream.client import confluent, kafka_python  # noqa: F401
from monitor.stream.runtime import topics

Detector(warmup=50).process(np.random.default_rng(0).normal(size=(60, 3)))


def work(config, log, environment, longest_replay):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    os.environ.update(environment)
    topics._LONGEST_REPLAY = longest_replay
    run_workers(Path(config), 1, log_json=False)
