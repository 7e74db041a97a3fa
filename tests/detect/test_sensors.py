import numpy as np
import pytest

from tests.detect.plant import Plant, Run


@pytest.fixture(params=[0, 1])
def plant(request):
    return Plant(request.param)


def sensor_alerts(run, status="firing"):
    return [(alert.features[0].name, alert.reason) for alert in run.alerts(status, "sensor")]


def test_a_sensor_that_joins_late_is_no_fault_and_is_then_watched(plant):
    values = plant.healthy(4000)
    values[:1000, 4] = np.nan
    values[3500, 4] += 40
    run = Run(values)
    assert np.isfinite(run.score[400:]).all()
    assert run.openings() == [3500]
    assert run.top_feature[3500] == 4


def test_a_sensor_that_joins_late_may_wander(plant):
    values = plant.healthy(10_000)
    values[:, 4] = plant.random.normal(size=10_000).cumsum()
    values[:1000, 4] = np.nan
    assert not Run(values).alerts()


def test_a_dead_sensor_is_named_and_may_return(plant):
    values = plant.healthy(9000, 0.9)
    values[2000:7000, 4] = np.nan
    run = Run(values)
    assert (run.broken[2100:7000] == "x5").all()
    assert sensor_alerts(run) == [("x5", "missing")]
    assert sensor_alerts(run, "resolved") == [("x5", "recovered")]
    assert not run.openings(2000)


def test_a_frozen_sensor_is_named_and_left_out(plant):
    values = plant.healthy(3000)
    values[2000:, 1] = values[1999, 1]
    run = Run(values)
    assert not any(run.broken[:2000])
    assert (run.broken[2100:] == "x2").all()
    assert not run.is_open[2200:].any()


def test_a_sensor_is_reported_each_time_that_it_freezes(plant):
    values = plant.healthy(12_000)
    for start in range(1000, 12_000, 1000):
        values[start : start + 80, 1] = values[start, 1]
    assert sensor_alerts(Run(values)) == [("x2", "frozen")] * 11


def test_a_sensor_that_repeats_by_habit_is_not_frozen(plant):
    values = plant.healthy(20_000)
    values[:, 2] = plant.random.normal(size=200).repeat(100)
    assert not sensor_alerts(Run(values))


def test_a_reading_out_of_range_is_a_sensor_fault_and_no_process_incident(plant):
    values = plant.healthy(1500)
    values[1000:1100, 0] = -999
    run = Run(values, sensors={"x1": {"min": -50}})
    assert sensor_alerts(run) == [("x1", "out_of_range")]
    assert not run.alerts()
    assert not any(run.broken[1110:])


def test_a_constant_is_harmless(plant):
    values = plant.healthy(60_000)
    values[:, 3] = 0
    values[59_000, 0] += 15
    run = Run(values)
    assert run.outlier[59_000]
    assert run.outlier.mean() < 0.005
    assert not sensor_alerts(run)


def test_a_constant_that_jumps_is_named_until_it_returns(plant):
    values = plant.healthy(4000)
    values[:, 3] = 5
    values[2000:2050, 3] = 300
    run = Run(values)
    assert {run.top_feature[row] for row in range(2000, 2050)} == {3}
    assert np.isfinite(run.score[400:]).all()
    assert len(run.alerts()) == 1
    assert run.outlier[2050:].mean() < 0.005


def test_with_a_resolution_a_constants_score_grows_with_its_step(plant):
    values = plant.healthy(2000)
    values[:, 3] = 5
    values[1000:1200, 3] = 5.1
    runs = []
    for values[1400, 3] in (6, 15):
        runs.append(Run(values, sensors={"x4": {"resolution": 0.1}}))
    assert not runs[0].is_open[:1400].any()
    assert 1 < runs[0].score[1400] < runs[1].score[1400] / 50


def test_a_slow_sensor_that_joined_late_ends_up_as_sharp_as_any(plant):
    values = plant.healthy(26_000)
    values[:, 0] = plant.slow(26_000, 0.99)
    values[:3000, 0] = np.nan
    values[25_000:, 0] += 15
    run = Run(values)
    assert run.is_open[25_001:].all()
    assert np.median(run.distance[25_000:]) == pytest.approx(15, rel=0.3)


def sunny(days, random):
    """A panel's power and the grid's voltage, a record a minute, from nine in the morning."""
    sun = np.maximum(np.sin((np.arange(days * 1440) / 720 + 0.25) * np.pi), 0)
    return np.c_[(3000 * sun * random.normal(1, 0.02, len(sun))).round(), random.normal(230, 1, len(sun))]


def test_a_night_at_zero_is_no_frozen_sensor_and_does_not_delay_a_real_one(plant):
    values = sunny(9, plant.random)
    values[8 * 1440 :, 0] = values[8 * 1440, 0]
    (alert,) = Run(values).alerts(kind="sensor")
    assert (alert.reason, alert.offset) == ("frozen", pytest.approx(8 * 1440 + 50, abs=5))


def test_a_ceiling_is_no_frozen_sensor(plant):
    values = plant.healthy(20_000)
    values[:, 0] = np.minimum(95 + 6 * np.sin(np.arange(20_000) / 700) + 0.2 * values[:, 0], 100)
    assert not Run(values).alerts(kind="sensor")


def test_a_sensor_that_freezes_pages_nobody(plant):
    values = plant.healthy(3000)
    values[2000:, 1] = values[1999, 1]
    assert not Run(values).is_critical.any()


def test_an_outage_of_many_sensors_is_one_alert(plant):
    values = plant.healthy(3000)
    values[500:530, 0] = values[2000:2500, :4] = np.nan
    run = Run(values)
    (fired,), (resolved,) = run.alerts(kind="sensor"), run.alerts("resolved", "sensor")
    assert [blame.name for blame in fired.features] == ["x1", "x2", "x3", "x4"]
    assert (resolved.id, resolved.offset) == (fired.id, 2504)


def test_a_rounded_reading_that_moves_to_the_next_value_is_no_fault(plant):
    values = plant.healthy(9000)
    values[:, 0] = (20.1 + np.arange(9000) / 8000 + 0.15 * plant.random.normal(size=9000)).round()
    assert not Run(values).openings(1000)


def test_a_constants_small_step_scores_less_than_its_large_one():
    run = Run(np.array([[7.0, 4]] * 600 + [[7, 5], [7, 400]]))
    assert run.score[-2] < run.score[-1] / 100
    assert not run.is_open[-2]
