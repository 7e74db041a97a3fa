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


def test_a_dump_of_another_method_is_refused_and_changes_nothing():
    plain, adaptive = engine_for(2, method="plain"), engine_for(2)
    feed(plain, np.ones((5, 2)))
    feed(adaptive, np.ones((5, 2)))
    before = adaptive.dump("a")
    with pytest.raises(MonitorError, match="another method"):
        adaptive.load("a", plain.dump("a"))
    assert adaptive.dump("a") == before


def test_a_key_holds_only_the_sensors_that_it_reports():
    values = Plant(0).healthy(3000)
    wide, narrow = engine_for(100), engine_for(6)
    scores = feed(wide, np.c_[np.full((3000, 94), np.nan), values])
    np.testing.assert_array_equal(scores.score, feed(narrow, values).score)
    assert wide.memory == narrow.memory
    assert [blame.name for blame in wide.describe("a").features] == [f"x{i}" for i in range(94, 100)]


def test_a_stored_key_goes_on_under_other_columns_and_a_dropped_sensors_alert_resolves():
    plant, old = Plant(0), engine_for(6)
    values = plant.healthy(6000)
    values[2900:, 5] = np.nan
    values[3200:3300] += plant.shift(0, 20)
    feed(old, values[:3000])
    new = Engine(DetectorSettings(), ["added", "x4", "x3", "x2", "x1", "x0"], "test")
    assert [(it.features[0].name, it.reason) for it in new.load("a", old.dump("a"))] == [("x5", "removed")]
    values[3000:, 5] = plant.random.normal(50, 2, 3000)
    values[5900:, 5] += 30
    scores = feed(new, values[3000:, ::-1])
    assert np.isfinite(scores.score).all()
    assert [it.features[0].name for it in scores.alerts if it.status == "firing"] == ["x0", "added"]


def test_a_key_may_have_settings_of_its_own():
    engine, values = engine_for(6), Plant(0).healthy(600).repeat(2, axis=0)
    engine.configure("b", DetectorSettings(warmup=100))
    status = feed(engine, values, np.tile(np.int32([0, 1]), 600)).status
    assert [(status[key::2] == Status.WARMING).sum() for key in (0, 1)] == [400, 100]


@pytest.mark.parametrize("shift", [2, 40, 1e6])
def test_after_accept_every_load_is_quiet_and_the_sensor_is_watched(shift):
    plant, engine = Plant(0), engine_for(6)
    values = plant.healthy(16_000) + np.outer(np.arange(16_000) // 200 % 2, 8 * plant.loads[0])
    values[8000:] += plant.shift(0, shift)
    values[15_900:] += plant.shift(0, 15)
    feed(engine, values[:8150])
    assert engine.accept("a", 0)
    scores = feed(engine, values[8150:], position=np.arange(8150, 16_000))
    assert [alert.offset for alert in scores.alerts] == [pytest.approx(15_900, abs=5)]


def test_too_many_features_are_refused():
    with pytest.raises(MonitorError, match=f"1 to {MAX_FEATURES} features"):
        engine_for(MAX_FEATURES + 1)
