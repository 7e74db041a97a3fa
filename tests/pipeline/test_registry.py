import tracemalloc

import numpy as np

from monitor.core.types import SECOND, Batch, Status
from monitor.detect.settings import DetectorSettings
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
