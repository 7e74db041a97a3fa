"""A key's numbers depend on its own records alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.core.errors import MonitorError
from monitor.core.types import MAX_FEATURES, Batch, Status
from monitor.detect.engine import Engine
from monitor.detect.settings import DetectorSettings
from tests.detect.plant import Plant

KEYS, ROWS = ["a", "b", "c"], 500


def engine_for(size, **options):
    return Engine(DetectorSettings(**options), [f"x{i}" for i in range(size)], "test")


def feed(engine, values, keys=None, position=None):
    keys = np.zeros(len(values), np.int32) if keys is None else keys
    given = {} if position is None else {"position": position}
    return engine.process(Batch.of(engine.features, values, KEYS, keys, **given))


def eventful(random, size):
    """Return a stream with gaps, a late sensor, a frozen one, a spike and a fault that outlasts the wait."""
    values = random.normal(size=(ROWS, size))
    values[random.random(values.shape) < 0.02] = np.nan
    values[: random.integers(100), -1] = np.nan
    values[150:230, 0] = 0.5
    values[random.integers(ROWS), 0] = 1e9
    values[300:] += 20
    return values


def outcome(parts):
    columns = [np.concatenate([getattr(p, name) for p in parts]) for name in ("status", "distance", "score")]
    incidents = np.concatenate([np.array([*part.incidents, ""])[part.incident] for part in parts])
    return columns, incidents, sorted((alert for part in parts for alert in part.alerts), key=repr)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    size=st.sampled_from([1, 3, 8, 11]),
    method=st.sampled_from(["plain", "adaptive"]),
    cuts=st.lists(st.integers(0, 3 * ROWS), max_size=40),
    restarts=st.booleans(),
)
def test_batches_interleaving_and_restarts_change_no_number(seed, size, method, cuts, restarts):
    random = np.random.default_rng(seed)
    options = {"method": method, "warmup": 60, "half_life": 300, "relearn_after": "90 records"}
    values = np.concatenate([eventful(random, size) for _ in KEYS])
    keys, position = np.arange(len(KEYS), dtype=np.int32).repeat(ROWS), np.arange(len(values))
    columns, incidents, alerts = outcome([feed(engine_for(size, **options), values, keys)])

    order = np.empty_like(position)
    order[np.argsort(random.permutation(keys), kind="stable")] = position
    engine, parts = engine_for(size, **options), []
    for rows in np.split(order, sorted(cuts)):
        parts.append(feed(engine, values[rows], keys[rows], rows))
        if restarts:
            dumps = {key: engine.dump(key) for key in engine.overview().keys}
            engine = engine_for(size, **options)
            for key, dump in dumps.items():
                engine.load(key, dump)

    mixed_columns, mixed_incidents, mixed_alerts = outcome(parts)
    for mixed, column in zip(mixed_columns, columns, strict=True):
        np.testing.assert_array_equal(mixed, column[order])
    np.testing.assert_array_equal(mixed_incidents, incidents[order])
    assert mixed_alerts == alerts != []


def test_accept_resolves_and_soon_watches_the_new_level():
    plant, engine = Plant(0), engine_for(6)
    values = plant.healthy(3000)
    values[1000:] += plant.shift(0, 40)
    values[2500] += plant.shift(3, 60)
    feed(engine, values[:1200])
    assert [alert.reason for alert in engine.accept("a", 0)] == ["accepted"]
    scores = feed(engine, values[1200:], position=np.arange(1200, 3000))
    assert np.flatnonzero(scores.status == Status.WARMING).tolist() == list(range(100))
    assert [alert.offset for alert in scores.alerts if alert.status == "firing"] == [2500]


def test_accept_makes_a_sensors_pause_a_habit():
    engine, values = engine_for(6), Plant(0).healthy(3000)
    values[1000:1200, 2] = values[2000:2200, 2] = np.nan
    feed(engine, values[:1150])
    assert [alert.kind for alert in engine.accept("a", 0)] == ["sensor"]
    assert not feed(engine, values[1150:]).alerts


def test_a_dump_of_another_shape_is_refused_and_changes_nothing():
    narrow, wide = engine_for(2), engine_for(3)
    feed(narrow, np.ones((5, 2)))
    feed(wide, np.ones((5, 3)))
    before = wide.dump("a")
    with pytest.raises(MonitorError, match="other features"):
        wide.load("a", narrow.dump("a"))
    assert wide.dump("a") == before


def test_too_many_features_are_refused():
    with pytest.raises(MonitorError, match=f"1 to {MAX_FEATURES} features"):
        engine_for(MAX_FEATURES + 1)
