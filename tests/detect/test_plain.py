import numpy as np
import pytest

from monitor import Detector
from tests import naive
from tests.detect.plant import Plant, Run


def correlated(rows, size, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, size)) @ (np.eye(size) + random.normal(size=(size, size)) / size)


@pytest.mark.parametrize("size", [1, 3, 8, 9, 33])
@pytest.mark.parametrize("half_life", [None, 200])
def test_distance_and_score_match_the_naive_twin(size, half_life):
    values = correlated(1500, size) * np.logspace(-6, 6, size) + 100
    run = Run(values, method="plain", warmup=50, half_life=half_life)
    assert np.isnan(run.score[:50]).all()
    for row in (50, 51, 77, 563, 1499):
        mean, covariance, count = naive.moments(values[:row], half_life or np.inf)
        distance = naive.distance(values[row], mean, covariance)
        assert run.distance[row] == pytest.approx(distance, rel=1e-6)
        assert run.score[row] == pytest.approx(distance**2 / naive.limit(size, count), rel=2e-3)


@pytest.mark.parametrize("half_life", [None, 5000])
def test_ten_million_updates_leave_the_distance_within_a_millionth_of_a_direct_solve(half_life):
    values = correlated(10_000_000, 4) * [1e-3, 1, 50, 1e4] + [0, 1000, -3, 1e7]
    detector = Detector(method="plain", half_life=half_life)
    for part in np.array_split(values[:-1], 20):
        detector.process(part)
    mean, covariance, _ = naive.moments(values[:-1], half_life or np.inf)
    expected = naive.distance(values[-1], mean, covariance)
    assert detector.process(values[-1:]).distance[0] == pytest.approx(expected, rel=1e-6)


def test_a_record_with_gaps_gets_the_distance_of_the_features_present():
    values = correlated(301, 5)
    values[300, [1, 4]] = np.nan
    expected = naive.distance(values[300], *naive.moments(values[:300])[:2])
    assert Run(values, method="plain", warmup=50).distance[300] == pytest.approx(expected, rel=1e-9)


def test_gaps_do_not_shrink_the_covariance():
    plant = Plant(0)
    values = plant.healthy(20_000)
    values[:19_000][plant.random.random((19_000, 6)) < 0.3] = np.nan
    assert np.mean(Run(values, method="plain").distance[19_000:] ** 2) == pytest.approx(6, rel=0.1)


def test_blame_matches_a_regression_on_the_other_features():
    values = correlated(501, 5)
    values[500, 2] += 15
    scores = Run(values, method="plain", warmup=500).scores
    expected, share = naive.blame(values[500], *naive.moments(values[:500])[:2])
    np.testing.assert_allclose(scores.expected, [expected], rtol=1e-8)
    np.testing.assert_allclose(scores.share, [share], rtol=1e-8)


def test_young_models_keep_the_false_alarm_rate():
    keys = np.tile(np.arange(3000), 70)
    scores = Detector(method="plain", warmup=20).process(correlated(len(keys), 10), keys)
    assert scores.outlier[20 * 3000 :].mean() == pytest.approx(0.001, rel=0.35)


def test_an_incident_closes_on_wide_records_too():
    values = correlated(4000, 200)
    values[3000:3003] += 30
    run = Run(values, method="plain")
    assert run.openings() == [3000]
    assert not run.is_open[3100:].any()


SINGULAR = {
    "three points on a line": np.array([[3.0, 4], [5, 6], [7, 8], [9, 10], [1, 9]]),
    "fewer records than features": correlated(12, 30),
    "a constant": np.c_[correlated(300, 2), np.full(300, 7.0)],
    "a duplicate": np.tile(correlated(300, 2), 2),
    "all constant, then not": np.r_[np.ones((50, 3)), [[1, 2, 1]]],
    "extremes": np.r_[correlated(50, 2) * 1e-60, [[1e308, -1e308]], correlated(50, 2)],
}


@pytest.mark.parametrize("method", ["plain", "adaptive"])
@pytest.mark.parametrize("warmup", [2, 3, 11])
@pytest.mark.parametrize("name", SINGULAR)
def test_singular_data_gets_finite_scores(name, warmup, method):
    run = Run(SINGULAR[name], method=method, warmup=warmup)
    assert np.isfinite(run.score[warmup:]).all()
    assert np.isfinite(run.distance[warmup:]).all()
    assert np.isfinite(run.scores.share).all()
