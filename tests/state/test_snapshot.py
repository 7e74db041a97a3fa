"""The files beside this one were written by the first release of their format. Never write them again."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from monitor.core.errors import MonitorError
from monitor.core.types import SECOND
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.file import load_state, save_state
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.snapshots import shape_of
from monitor.records.settings import RecordsSettings
from monitor.state.archive import read_archive
from monitor.state.snapshot import DamagedError, PartitionRecord, unseal
from tests.records.helpers import decode

HERE = Path(__file__).parent
STORED = {"adaptive": HERE / "format-1.snapshot", "plain": HERE / "format-1-plain.snapshot"}
RECORDS = RecordsSettings.model_validate(
    {
        "time": "ts",
        "features": ["flow", "pressure", "rate"],
        "derive": {"rate": "rate(litres)"},
        "mode": {"field": "gear"},
        "assemble": {"window": "2s", "aggregate": "mean"},
    }
)
START, SECONDS = 1_767_225_600, 1001
PARTITION = PartitionRecord(
    shape_of(RECORDS, "adaptive"), "sensors", "id", 4, "key", 2002, 7, [1, 2], (3, 4), {"command": 5}
)


def new_pipeline(method):
    detector = DetectorSettings(method=method, warmup=40, sensors={"pressure": {"min": 0}})
    return Pipeline("pumps", RECORDS, detector)


def play(pipeline, start, stop):
    """Two pumps in two gears. At the end `a` has a process incident, and `b` a broken sensor."""
    payloads = []
    for second in range(start, stop):
        wobble = [np.sin(second**2 * step) for step in (0.37, 0.91, 1.73)]
        healthy = {"flow": 30 + wobble[0], "pressure": 4 + wobble[1] / 9, "litres": 9 * second + wobble[2]}
        healthy |= {"ts": START + second, "gear": "high" if second // 100 % 2 else "low"}
        late = second >= SECONDS - 7
        payloads += [
            healthy | {"flow": healthy["flow"] + 99 * late},
            healthy | ({"pressure": -1} if late else {}),
        ]
    batch = decode(RECORDS, payloads, keys=[b"a", b"b"] * (stop - start), first=2 * start)
    return pipeline.process(batch, now=(START + stop) * SECOND)


def with_history(method):
    pipeline = new_pipeline(method)
    play(pipeline, 0, 500)
    pipeline.before_command["b"] = pipeline.engine.dump("b")
    play(pipeline, 500, SECONDS)
    pipeline.muted_until["a"] = (START + 5000) * SECOND
    return pipeline


@pytest.mark.parametrize("method", STORED)
def test_a_saved_pipeline_goes_on_as_if_it_had_never_stopped(method, tmp_path):
    original, restored = with_history(method), new_pipeline(method)
    save_state(tmp_path / "state", original, 2002)
    assert load_state(tmp_path / "state", restored) == 2002
    ours, theirs = (play(pipeline, SECONDS, 1300).scores for pipeline in (restored, original))
    np.testing.assert_array_equal(ours.score, theirs.score)
    assert ours.alerts == theirs.alerts


@pytest.mark.parametrize("method", STORED)
def test_format_1_opens_whole(method):
    pipeline = new_pipeline(method)
    assert load_state(STORED[method], pipeline) == 2002
    assert [(alert.key, alert.kind) for alert in pipeline.open_incidents()] == [
        ("a", "process"),
        ("b", "sensor"),
    ]
    assert [pipeline.describe(key).records for key in "ab"] == [500, 500]
    assert pipeline.mutes() == {"a": (START + 5000) * SECOND}
    assert pipeline.heartbeats.dump("a")

    # Undo brings back models of the same format. They know both gears, and the half-built row is still there.
    pipeline.engine.adopt("b", pipeline.before_command["b"], 0, "undone")
    result = play(pipeline, SECONDS, 1200)
    assert result.batch.weight[0] == 2
    assert np.isfinite(result.scores.score).all()
    assert np.median(result.scores.distance[result.batch.key == result.batch.keys.index("b")]) < 3


def test_a_partition_record_of_format_1_opens_whole():
    assert unseal((HERE / "format-1.partition").read_bytes(), PartitionRecord, "it") == PARTITION


def test_any_damage_is_noticed(tmp_path):
    whole, random = STORED["adaptive"].read_bytes(), np.random.default_rng(0)
    for place in [*range(12), *random.integers(len(whole), size=50)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        for damaged in (flipped, whole[:place]):
            (tmp_path / "state").write_bytes(damaged)
            with pytest.raises(DamagedError):
                read_archive(tmp_path / "state")


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    body = b"\x02anything"
    (tmp_path / "state").write_bytes(b"OMS" + struct.pack("<I", zlib.crc32(body)) + body)
    with pytest.raises(MonitorError, match=r"has format 2.*Upgrade"):
        read_archive(tmp_path / "state")


def test_models_for_other_settings_are_refused_by_name():
    with pytest.raises(MonitorError, match="method: was 'adaptive', is now 'plain'"):
        load_state(STORED["adaptive"], new_pipeline("plain"))
