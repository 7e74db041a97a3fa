import numpy as np
import pytest

from monitor.core.errors import MonitorError
from monitor.core.types import Batch
from monitor.stream.runtime.repartition import home_of, pack_rows, unpack_rows
from tests.support.rig import by_key, readings

KEYS = [f"pump-{number}" for number in range(8)]


def test_a_key_in_the_payload_finds_its_model_and_is_counted_once(make_rig, client):
    rig = make_rig(3, records={"key": "machine"}, kafka={"client": client})
    records = readings(KEYS, 150, faults=range(100, 110))
    counted = 0
    # Each third comes through another partition, so every key crosses all three.
    for partition in range(3):
        rig.send(
            [*records[400 * partition : 400 * partition + 400], (None, b"{")], key=None, partition=partition
        )
        counted += rig.catch_up().vitals.tally.records.sum()

    scores = rig.read("scores")
    assert counted == len(scores) == 1203
    assert {(row["partition"], row["offset"]) for row in scores} == {
        (p, n) for p in range(3) for n in range(401)
    }
    assert by_key(row for row in scores if row["key"]) == by_key(rig.score(records))
    assert [letter["preview"] for letter in rig.read("dead-letters")] == ["{"] * 3


def test_messages_keep_each_keys_rows_in_order_and_stay_small():
    random = np.random.default_rng(0)
    columns = [f"f{number}" for number in range(200)]
    batch = Batch.of(columns, random.normal(size=(5000, 200)), KEYS, random.integers(-1, 8, 5000, np.int32))
    seen = []
    for partition, data in pack_rows(batch, 3):
        assert len(data) < 1_000_000
        part = unpack_rows(data, batch.columns, "it")
        assert np.array_equal(part.values, batch.values[part.position])
        assert [part.keys[code] for code in part.key if code >= 0] == [
            KEYS[c] for c in batch.key[part.position] if c >= 0
        ]
        assert {home_of(key, 3) for key in part.keys} <= {partition}
        seen += [(partition, position) for position in part.position]
    assert seen == sorted(seen)
    assert len(seen) == 5000


def test_rows_sent_under_other_features_are_matched_by_name():
    batch = Batch.of(["a", "b"], np.array([[1.0, 2.0]]), ["k"], np.zeros(1, np.int32))
    ((_, data),) = pack_rows(batch, 1)
    np.testing.assert_array_equal(unpack_rows(data, ("b", "new"), "it").values, [[2.0, np.nan]])
    with pytest.raises(MonitorError, match="offset 7 was not written by"):
        unpack_rows(b"junk", ("a",), "offset 7")
