"""Release 0.1.0 wrote the files beside this one. Never write them again.

`format-1.expected.json.gz` holds what that release found in each file: every array by name, and the scores
and alerts with which it went on.
"""

import gzip
import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from monitor.core.types import SECOND
from monitor.pipeline.file import load_state
from monitor.state import format1
from monitor.state.archive import read_archive
from monitor.state.snapshot import unseal_partition
from tests.state.story import SECONDS, START, busy_plant, new_pipeline, play, two_pumps

HERE = Path(__file__).parent
EXPECTED = json.loads(gzip.decompress((HERE / "format-1.expected.json.gz").read_bytes()))
FILES = {
    "format-1": ("adaptive", two_pumps),
    "format-1-plain": ("plain", two_pumps),
    "format-1-busy": ("adaptive", busy_plant),
}


def restored(name):
    pipeline = new_pipeline(FILES[name][0])
    load_state(HERE / f"{name}.snapshot", pipeline)
    return pipeline


@pytest.mark.parametrize("name", FILES)
def test_the_reader_gives_every_array_the_name_that_its_writer_did(name):
    archive = read_archive(HERE / f"{name}.snapshot")
    found = {}
    for key, data in archive.keys.items():
        dump = format1.read_dump(
            msgspec.msgpack.decode(data[8:], type=format1.Key).detector, archive.shape.features
        )
        found[key] = {"key": dump.key, "modes": dump.modes}
    np.testing.assert_equal(found, EXPECTED[name]["arrays"])


def test_plain_scores_after_a_restore_are_those_of_the_release_that_stored_it():
    name = "format-1-plain"
    result, expected = play(restored(name), FILES[name][1], SECONDS, 1200), EXPECTED[name]
    assert [result.batch.keys[code] for code in result.batch.key] == expected["keys"]
    np.testing.assert_allclose(result.scores.score, expected["scores"], rtol=1e-7)
    np.testing.assert_allclose(result.scores.distance, expected["distances"], rtol=1e-7)
    assert [[it.key, it.kind, it.status, it.id] for it in result.scores.alerts] == expected["alerts"]


@pytest.mark.parametrize("name", ["format-1", "format-1-busy"])
def test_adaptive_models_go_on_scoring_from_the_mean_and_covariance_that_the_release_stored(name):
    """The method has changed, so the scores do. Each key's first distance is that of the old model,
    but for the floors under its variances."""
    result, expected = play(restored(name), FILES[name][1], SECONDS, 1200), EXPECTED[name]
    keys, distances = np.array(expected["keys"]), np.array(expected["distances"], float)
    assert [result.batch.keys[code] for code in result.batch.key] == expected["keys"]
    assert np.isfinite(result.scores.score[np.isfinite(distances)]).all()
    for key in set(keys) - {"young", "accepted", "late sensor"}:
        first = np.flatnonzero((keys == key) & np.isfinite(distances))[0]
        assert result.scores.distance[first] == pytest.approx(distances[first], rel=0.01), key
    faulty = {alert[0] for alert in expected["alerts"]}
    assert {alert.key for alert in result.scores.alerts if alert.status == "firing"} <= faulty


@pytest.mark.parametrize("name", ["format-1", "format-1-plain"])
def test_incidents_mutes_undo_and_half_built_rows_are_all_there(name):
    pipeline = restored(name)
    incidents = [(alert.key, alert.kind, alert.features[0].name) for alert in pipeline.open_incidents()]
    assert incidents == [("a", "process", "flow"), ("b", "sensor", "pressure")]
    assert [pipeline.describe(key).records for key in "ab"] == [500, 500]
    assert pipeline.mutes() == {"a": (START + 5000) * SECOND}
    silent = pipeline.judge_silence((START + 10**6) * SECOND)
    assert [alert.started_at for alert in silent] == [(START + SECONDS) * SECOND] * 2

    # The models from before know both gears.
    pipeline.undo("b", 0)
    result = play(pipeline, two_pumps, SECONDS, 1200)
    assert result.batch.weight[0] == 2
    assert np.isfinite(result.scores.score).all()
    assert np.median(result.scores.distance[result.batch.key == result.batch.keys.index("b")]) < 3


def test_a_pin_and_a_warm_up_are_still_there():
    pipeline = restored("format-1-busy")
    states = [pipeline.describe(key).state for key in ("pinned", "young", "coarse")]
    assert states == ["pinned", "warming", "ready"]


def test_a_partition_record_opens_whole():
    record = unseal_partition((HERE / "format-1.partition").read_bytes(), 3)
    assert record.shape == new_pipeline("adaptive").shape
    assert (record.topic, record.topic_id, record.route.partitions, record.key_source) == (
        "sensors",
        "id",
        4,
        "key",
    )
    assert (record.inputs, record.repartition_offset) == ({3: 2002}, 7)
    assert record.topic_heartbeat == {"records": 1, "heard_at": 2}
    assert (record.last_outage, record.commands) == ((3, 4), {"command": 5})
