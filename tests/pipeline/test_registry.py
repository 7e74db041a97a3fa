import tracemalloc

import numpy as np
import pytest

from monitor.core.errors import MonitorError
from monitor.core.types import SECOND, Batch, Status
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.budget import MemoryBudget, available_memory
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.registry import KeySettings
from monitor.records.settings import RecordsSettings

NOW = 1_700_000_000 * SECOND
RANDOM = np.random.default_rng(0)


def batch_of(keys, each=1):
    codes = np.tile(np.arange(len(keys), dtype=np.int32), each)
    return Batch.of(["a", "b"], RANDOM.normal(size=(len(codes), 2)), keys, codes)


def test_a_flood_of_a_million_keys_pushes_out_none_and_holds_no_memory():
    pipeline = Pipeline(
        "m", RecordsSettings(features=["a", "b"]), DetectorSettings(warmup=20), KeySettings(max=1000)
    )
    fleet = [f"pump-{number}" for number in range(10)]
    pipeline.process(batch_of(fleet, 30), NOW)

    def flood(waves):
        results = (pipeline.process(batch_of([f"{wave}-{n}" for n in range(10_000)]), NOW) for wave in waves)
        return sum(int((result.scores.status == Status.TOO_MANY_KEYS).sum()) for result in results)

    refused = flood(range(90))
    tracemalloc.start()
    refused += flood(range(90, 100))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert refused == 1_000_000 - 990
    assert kept < 500_000
    assert len(pipeline.overview().keys) == 1000
    assert (pipeline.process(batch_of(fleet), NOW).scores.status == Status.SCORED).all()
    # A minute later the passers-by have made room again.
    expired = pipeline.expired(NOW + 61 * SECOND)
    assert len(expired) == 990
    assert not set(expired) & set(fleet)


def test_a_key_with_an_open_incident_or_a_pin_does_not_expire():
    pipeline = Pipeline(
        "m", RecordsSettings(features=["a", "b"]), DetectorSettings(warmup=50, false_alarm_rate=1e-6)
    )
    pipeline.process(batch_of(["idle", "faulty", "pinned"], 60), NOW)
    pipeline.pin("pinned", True)
    fault = batch_of(["faulty"])
    fault.values += 1000
    pipeline.process(fault, NOW)
    assert pipeline.expired(NOW + 29 * 86400 * SECOND) == []
    assert pipeline.expired(NOW + 31 * 86400 * SECOND) == ["idle"]


def with_budget(budget, **records):
    return Pipeline("m", RecordsSettings(features=["a", "b"], **records), DetectorSettings(), budget=budget)


def refused(result):
    return {
        result.batch.keys[code] for code in result.batch.key[result.scores.status == Status.TOO_MANY_KEYS]
    }


def names(prefix, count):
    return [f"{prefix}-{number}" for number in range(count)]


def test_one_budget_bounds_all_partitions_and_refuses_only_new_keys():
    budget = MemoryBudget(2 << 20)
    first, second = with_budget(budget), with_budget(budget)
    fleet = names("pump", 5000)
    held = set(fleet) - refused(first.process(batch_of(fleet, 3), NOW))
    assert 0 < len(held) < 5000
    assert refused(second.process(batch_of(["new"]), NOW)) == {"new"}
    assert not refused(first.process(batch_of(sorted(held), 600), NOW))
    assert budget.used <= budget.limit

    # What was stored loads, whatever the budget is now.
    small = with_budget(MemoryBudget(1))
    for key in held:
        small.restore(key, first.snapshot(key))
    assert not refused(small.process(batch_of(sorted(held)), NOW))

    del first
    assert not refused(second.process(batch_of(["new"]), NOW))


def test_room_for_all_modes_is_kept_only_for_keys_that_stay():
    def held(records_each):
        pipeline = with_budget(MemoryBudget(20 << 20), mode={"time": "hour"})
        for _ in range(records_each):
            batch = batch_of(names("k", 500))
            batch.time[:] = NOW
            result = pipeline.process(batch, NOW)
        return 500 - len(refused(result))

    assert held(2) == 500
    assert 0 < held(3) < 400


def test_a_key_is_charged_for_its_own_sensors_and_not_for_all_on_the_topic():
    features, keys = names("sensor", 200), names("k", 100)
    pipeline = Pipeline(
        "m", RecordsSettings(features=features), DetectorSettings(), budget=MemoryBudget(20 << 20)
    )
    codes, values = np.tile(np.arange(100, dtype=np.int32), 3), np.full((300, 200), np.nan)
    for sensor in range(2):
        values[np.arange(300), 2 * codes + sensor] = RANDOM.normal(size=300)
    assert not refused(pipeline.process(Batch.of(features, values, keys, codes), NOW))
    wide = Batch.of(features, RANDOM.normal(size=(300, 200)), names("wide", 100), codes)
    assert len(refused(pipeline.process(wide, NOW))) > 50


def test_a_file_whose_models_do_not_fit_is_refused_before_they_are_made():
    records = RecordsSettings(features=["a", "b"], mode={"time": "hour"})
    pipeline = Pipeline("m", records, DetectorSettings(), KeySettings(memory="10MiB"))
    with pytest.raises(MonitorError, match=r"10 MiB of keys\.memory.*Raise keys\.memory"):
        pipeline.process(batch_of(names("k", 1500), 3))
    assert not pipeline.overview().keys


def test_the_workers_of_one_machine_share_the_default():
    assert MemoryBudget(None, workers=4).limit == available_memory() // 8
    assert MemoryBudget(1 << 30, workers=4).limit == 1 << 30
