"""The records behind the stored files in this folder. A change here makes those files meaningless."""

import numpy as np

from monitor.detect.settings import DetectorSettings
from monitor.pipeline.pipeline import Pipeline
from monitor.records.settings import RecordsSettings
from tests.records.helpers import decode

RECORDS = {
    "time": "ts",
    "features": ["flow", "pressure", "rate"],
    "derive": {"rate": "rate(litres)"},
    "mode": {"field": "gear"},
    "assemble": {"window": "2s", "aggregate": "mean"},
}
START, SECONDS = 1_767_225_600, 1001


def new_pipeline(method):
    detector = DetectorSettings(method=method, warmup=40, sensors={"pressure": {"min": 0}})
    return Pipeline("pumps", RecordsSettings.model_validate(RECORDS), detector)


def _healthy(second):
    wobble = [np.sin(second**2 * step) for step in (0.37, 0.91, 1.73)]
    values = {"flow": 30 + wobble[0], "pressure": 4 + wobble[1] / 9, "litres": 9 * second + wobble[2]}
    return values | {"ts": START + second, "gear": "high" if second // 100 % 2 else "low"}


def two_pumps(second):
    """Two gears. From just before SECONDS on, `a` has a process incident, and `b` a broken sensor."""
    healthy, late = _healthy(second), second >= SECONDS - 7
    return {
        "a": healthy | {"flow": healthy["flow"] + 99 * late},
        "b": healthy | ({"pressure": -1} if late else {}),
    }


def busy_plant(second):
    """At SECONDS, each pump is in the middle of something else."""
    healthy = _healthy(second)
    flow, pressure = healthy["flow"], healthy["pressure"]
    return {
        "pinned": healthy | {"flow": flow + 9 * (second % 90 < 2)},
        "accepted": healthy | {"flow": flow + 40 * (second > 700)},
        "drifting": healthy | {"flow": flow + max(0, second - 850) / 40},
        "recovering": healthy | {"flow": flow + 30 * (950 < second < 993)},
        "late sensor": healthy | {"pressure": pressure if second > 960 else None},
        "coarse": healthy | {"flow": round(flow), "pressure": None if second % 37 > 30 else pressure},
        "mending": healthy | {"pressure": -1 if 930 < second < 995 else pressure},
    } | ({"young": healthy} if second > 970 else {})


def play(pipeline, story, start, stop):
    pairs = [pair for second in range(start, stop) for pair in story(second).items()]
    keys, payloads = [key.encode() for key, _ in pairs], [payload for _, payload in pairs]
    batch = decode(pipeline.records, payloads, keys=keys, first=len(story(SECONDS)) * start)
    return pipeline.process(batch, now=(START + stop) * 1_000_000_000)
