import numpy as np
import pytest

from monitor.core.types import Batch, Status
from monitor.records.merge import END_OF_TIME, Merger


def batch_of(partition, stamps, first=0):
    rows = len(stamps)
    return Batch.of(
        ["a"],
        np.zeros((rows, 1)),
        [f"key {partition}"],
        np.zeros(rows, np.int32),
        arrived=np.array(stamps, np.int64),
        partition=np.full(rows, partition, np.int32),
        position=first + np.arange(rows),
    )


def places(batch):
    return list(zip(batch.partition.tolist(), batch.position.tolist(), strict=True)) if batch else []


@pytest.mark.parametrize("seed", range(20))
def test_the_order_does_not_depend_on_how_the_partitions_arrive(seed):
    random = np.random.default_rng(seed)
    # With ties, and with steps back in time.
    stamps = [np.cumsum(random.integers(-1, 3, 60)) for _ in range(4)]
    expected = sorted((max(own[: at + 1]), p, at) for p, own in enumerate(stamps) for at in range(60))
    merger, read, found, refused = Merger(range(4)), [0] * 4, [], []
    while min(read) < 60 or merger:
        partition, count = random.integers(4), random.integers(1, 9)
        batch = batch_of(partition, stamps[partition][read[partition] :][:count], read[partition])
        batch.reject(np.flatnonzero(batch.position % 7 == 0), Status.BAD_VALUE, "")
        merger.add(partition, batch)
        read[partition] += len(batch)
        if taken := merger.take({p: END_OF_TIME for p in range(4) if read[p] == 60}):
            found += places(taken)
            assert [taken.keys[code] for code in taken.key] == [f"key {p}" for p in taken.partition]
            assert {(it.partition, it.position) for it in taken.rejections} <= set(places(taken))
            refused += taken.rejections
    assert found == [(p, at) for _, p, at in expected]
    assert len(refused) == 4 * 9


def test_an_idle_partition_holds_rows_back_only_until_it_is_known_to_be_complete():
    merger = Merger([0, 1])
    merger.add(0, batch_of(0, [10, 20, 30]))
    assert merger.take({}) is None
    assert places(merger.take({1: merger.clock_before({0: 2, 1: 0})})) == [(0, 0), (0, 1)]
    assert merger.first_offset(0) == 2


def test_one_timestamp_in_the_future_does_no_lasting_harm():
    merger = Merger([0, 1])
    merger.add(0, batch_of(0, [10**18]))
    assert places(merger.take({1: 10**18})) == [(0, 0)]
    merger.add(0, batch_of(0, [1, 3], first=1))
    merger.add(1, batch_of(1, [2, 4]))
    assert places(merger.take({})) == [(0, 1), (1, 0), (0, 2)]
