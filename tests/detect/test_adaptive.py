"""What the default method must see, and what it must leave alone."""

import numpy as np
import pytest

from monitor.detect.settings import DetectorSettings
from tests import naive
from tests.detect.plant import SIZE, Plant, Run


@pytest.fixture(params=[0, 1, 2])
def plant(request):
    return Plant(request.param)


def with_long_fault(plant):
    values = plant.healthy(3000)
    values[1400:2000] += plant.shift(1, 12)
    return values


def wandering(plant, rows):
    values = plant.healthy(rows)
    values[:, 3] = plant.random.normal(size=rows).cumsum()
    return values


HEALTHY = {
    "gaussian": Plant.healthy,
    "heavy-tailed": lambda plant, rows: plant.random.standard_t(5, (rows, SIZE)),
    "autocorrelated": lambda plant, rows: plant.healthy(rows, 0.95, 0.95),
    "coarse": lambda plant, rows: (1.5 * plant.healthy(rows, 0.95, 0.95)).round(),
    "wandering": wandering,
    "gappy": lambda plant, rows: np.where(
        plant.random.random((rows, SIZE)) < 0.2, np.nan, plant.healthy(rows, 0.9)
    ),
}


@pytest.mark.parametrize("kind", HEALTHY)
def test_healthy_data_stays_quiet(plant, kind):
    run = Run(HEALTHY[kind](plant, 30_000))
    assert run.outlier.mean() < 0.005
    assert len(run.alerts()) <= 2
    assert run.is_open.mean() < 0.01
    assert not run.alerts(kind="sensor")


@pytest.mark.parametrize("size", [1, 2, 20, 80, 256])
def test_any_width_stays_quiet_and_recovers_from_a_gross_record(size):
    warmup = DetectorSettings().warmup_for(size)
    values = np.random.default_rng(size).normal(size=(warmup + 3000, size))
    values[-200, 0] += 100
    run = Run(values)
    assert np.isfinite(run.score[warmup:]).all()
    assert run.outlier[warmup:].mean() < 0.005
    assert run.openings() == [len(values) - 200]
    assert not run.is_open[-100:].any()


def test_the_distance_is_that_of_the_record_itself(plant):
    values = plant.healthy(20_000)
    true = [naive.distance(x, np.zeros(SIZE), plant.covariance) for x in values[-500:]]
    assert np.median(abs(Run(values).distance[-500:] / true - 1)) < 0.04


@pytest.mark.parametrize("missing", [0, 0.05])
def test_a_long_fault_is_one_incident_that_ends_with_it(plant, missing):
    values = with_long_fault(plant)
    run = Run(np.where(plant.random.random(values.shape) < missing, np.nan, values))
    assert len(run.openings()) == 1
    assert run.is_open[1410:2000].all()
    assert not run.is_open[2100:].any()
    assert [(alert.reason, alert.severity) for alert in run.alerts("resolved")] == [("recovered", "critical")]


def test_units_and_offsets_change_no_score(plant):
    values = with_long_fault(plant)
    converted = values * np.logspace(-6, 6, SIZE) + [0, 1, -40, 273, 1e8, 1e9]
    np.testing.assert_allclose(Run(converted).score, Run(values).score, rtol=1e-4)


@pytest.mark.parametrize("row", [0, 1, 7, 8, 9, 30, 100, 399, 400, 900])
@pytest.mark.parametrize("wild", [-999.0, 3.4e38])
def test_one_wild_value_does_not_blind_it(row, wild):
    values = with_long_fault(Plant(row))
    before = np.median(Run(values).score[1400:2000])
    values[row, 1] = wild
    assert np.median(Run(values).score[1400:2000]) / before == pytest.approx(1, abs=0.3)


def test_a_wild_value_does_not_blind_it_to_a_constant(plant):
    values = plant.healthy(1000)
    values[:, 2] = 4
    values[50, 2], values[900, 2] = 65535, 5
    assert Run(values).top_feature[900] == 2


def test_one_gross_record_is_a_warning_at_once_and_leaves_no_trail(plant):
    values = plant.healthy(2500, 0.9)
    values[2000] += plant.shift(0, 100)
    run = Run(values)
    assert run.openings() == [2000]
    assert run.outlier[2001:2050].sum() <= 2
    assert [alert.severity for alert in run.alerts("resolved")] == ["warning"]


def test_one_mild_outlier_opens_nothing(plant):
    values = plant.healthy(1500)
    values[1000] = plant.shift(0, 7)
    run = Run(values)
    assert run.outlier[1000]
    assert not run.alerts()


@pytest.mark.parametrize("load_persistence", [0, 0.95])
def test_a_small_lasting_shift_alerts_and_is_named(plant, load_persistence):
    values = plant.healthy(2300, load_persistence)
    values[2000:] += plant.shift(4, 2.5)
    run = Run(values)
    assert run.openings(2000)[0] < 2060
    assert run.alerts()[-1].features[0].name == "x5"


def test_slow_wear_alerts_before_it_is_learned(plant):
    values = plant.healthy(7000)
    values[5000:] += np.outer(np.arange(2000) / 200, plant.shift(2, 1))
    assert Run(values).openings(5000)[0] < 6200


def test_a_rise_in_noise_alerts_and_is_named(plant):
    values = plant.healthy(2500)
    values[2000:] += np.outer(plant.random.normal(size=500), plant.shift(5, 3))
    run = Run(values)
    assert run.openings(2000)[0] < 2200
    assert np.mean([feature == 5 for row, feature in run.top_feature.items() if row > 2000]) > 0.9


def test_a_step_on_a_slow_sensor_stays_open(plant):
    values = plant.healthy(9000)
    values[:, 0] = plant.slow(9000, 0.99)
    values[8000:8600, 0] += 12
    assert Run(values).is_open[8000:8600].mean() > 0.95


def test_a_jump_on_a_wandering_sensor_is_named_with_the_value_before_it(plant):
    values = wandering(plant, 3000)
    values[2500:, 3] += 50
    blame = Run(values).alerts()[-1].features[0]
    assert blame.name == "x4"
    assert blame.expected == pytest.approx(values[2499, 3], abs=3)


def test_a_broken_exact_relation_is_seen_well_inside_the_sensors_range(plant):
    values = plant.healthy(3000)
    values[:, 5] = values[:, 0] - values[:, 3]
    values[2500, 5] += 0.7 * values[:, 5].std()
    run = Run(values)
    assert run.outlier[2500]
    assert run.outlier.mean() < 0.01


def test_the_faulty_sensor_is_blamed_with_what_it_should_have_read(plant):
    right = 0
    for trial in range(30):
        values, sensor = plant.healthy(901), trial % SIZE
        true = values[900, sensor]
        values[900] += plant.shift(sensor, 10 * (-1) ** (trial // SIZE))
        run = Run(values)
        right += run.top_feature[900] == sensor
        assert run.scores.share[-1].sum() == pytest.approx(1)
        assert abs(run.scores.expected[-1, sensor] - true) < plant.shift(sensor, 4.5)[sensor]
    assert right >= 28


def test_the_score_grows_with_the_cube_root_of_the_sensitivity(plant):
    values = plant.healthy(3000)
    np.testing.assert_allclose(Run(values, sensitivity=0.125).score[:600], Run(values).score[:600] / 2)
    assert Run(values, sensitivity=8).outlier.sum() > 5 * Run(values).outlier.sum()


def test_a_pinned_model_does_not_follow_a_drift_that_forgetting_follows(plant):
    values = plant.healthy(20_000) + np.outer(np.arange(20_000) / 2500, plant.shift(0, 1))
    assert not Run(values, half_life=500).is_open[-1000:].any()
    pinned = Run(values, half_life=500, pinned=True)
    assert pinned.is_open[-5000:].all()
    assert "new_normal" not in [alert.reason for alert in pinned.alerts("resolved")]


def test_two_wild_records_in_a_row_leave_a_short_trail(plant):
    values = plant.healthy(2000)
    values[1000:1002, 0] = 3.4e38
    assert Run(values).outlier[1000:1300].sum() < 25


@pytest.mark.parametrize("length", [2, 5])
@pytest.mark.parametrize("row", [0, 3, 6, 8, 9, 12, 30, 100, 390])
def test_a_burst_of_wild_values_in_the_warm_up_does_not_blind_it(row, length):
    plant = Plant(row)
    values = with_long_fault(plant)
    values[row : row + length, 1] = 3.4e38
    values[200:][plant.random.random((2800, SIZE)) < 0.05] = np.nan
    run = Run(values)
    assert np.isfinite(run.score[400:]).all()
    assert run.is_open[1420:2000].all()


@pytest.mark.parametrize("every", [5, 10, 30])
def test_a_fault_on_a_sensor_that_seldom_reports_is_one_incident(plant, every):
    values = plant.healthy(12_000)
    values[9000:10_800] += plant.shift(0, 30)
    values[np.arange(12_000) % every > 0, 0] = np.nan
    run = Run(values)
    assert len(run.openings(9000)) == 1
    assert run.is_open[9000 + 10 * every : 10_800].all()
    assert not run.is_open[-1]


def test_a_sensor_that_flickers_by_one_step_is_quiet_but_watched(plant):
    values = plant.healthy(30_000)
    values[:, 0] = (20 + 0.2 * plant.random.normal(size=30_000)).round()
    values[29_000:, 0] += 4
    run = Run(values)
    assert len(run.openings()) <= 4
    assert run.openings(2000) == [pytest.approx(29_000, abs=5)]


@pytest.mark.parametrize(("size", "warmup"), [(4, 5), (64, 50)])
def test_a_warm_up_too_short_for_a_covariance_locks_nothing_out(size, warmup):
    run = Run(np.random.default_rng(0).normal(size=(5000, size)), warmup=warmup)
    assert run.outlier[500:].mean() < 0.05
    assert not run.is_open[2000:].any()
