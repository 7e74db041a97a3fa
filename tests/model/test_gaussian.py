import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance as reference

from monitor import Detector, Gaussian


def cloud(rows=500, size=5, seed=0):
    random = np.random.default_rng(seed)
    mixing = np.eye(size) + 0.5 * random.normal(size=(size, size)) / size**0.5
    return random.normal(size=(rows, size)) @ mixing + random.normal(size=size) * 10


def fitted(points):
    model = Gaussian(points.shape[1])
    model.update(points)
    return model


@pytest.mark.parametrize("size", [1, 3, 8, 21])
def test_distances_agree_with_scipy(size):
    points = cloud(size=size)
    model, inverse = fitted(points), np.linalg.inv(np.atleast_2d(np.cov(points.T)))
    to_mean = [reference.mahalanobis(x, points.mean(0), inverse) for x in points]
    assert model.distance(points) == pytest.approx(to_mean, rel=1e-9)
    between = reference.mahalanobis(points[0], points[1], inverse)
    assert model.distance(points[0], points[1]) == pytest.approx(between, rel=1e-9)
    assert model.precision == pytest.approx(inverse, abs=1e-9)


def test_moments_are_numpys_however_the_points_arrive():
    points = cloud(30_000) + 1e6
    model, other = Gaussian(5), fitted(points[20:])
    for point in points[:20]:
        model.update(point)
    model.distance(points[0])
    model.merge(other)
    model.merge(Gaussian(5))
    assert (model.count, other.count) == (30_000, 29_980)
    assert model.mean == pytest.approx(points.mean(0), rel=1e-12)
    assert model.covariance == pytest.approx(np.cov(points.T), abs=1e-8)
    assert model.correlation == pytest.approx(np.corrcoef(points.T), abs=1e-8)
    assert model.distance(points[0]) == pytest.approx(fitted(points).distance(points[0]))


def test_identity_gives_euclidean_and_a_diagonal_normalised_euclidean():
    x, y, variances = [1.0, 5.0, -2.0], [0.5, 1.0, 3.0], [4.0, 0.01, 9.0]
    assert Gaussian.from_moments(y, np.eye(3)).distance(x) == pytest.approx(reference.euclidean(x, y))
    diagonal = Gaussian.from_moments([0, 0, 0], np.diag(variances))
    assert diagonal.distance(x, y) == pytest.approx(reference.seuclidean(x, y, variances))


def test_distance_is_the_one_that_the_plain_detector_reports():
    points = cloud(101)
    scores = Detector(method="plain", warmup=100).process(points)
    assert fitted(points[:100]).distance(points[100]) == pytest.approx(scores.distance[100], rel=1e-6)


def test_a_missing_feature_gives_the_distance_of_the_others():
    points = cloud()
    x = points[0].copy()
    x[2] = np.nan
    model, others = fitted(points), fitted(np.delete(points, 2, axis=1))
    assert model.distance(x) == pytest.approx(others.distance(np.delete(x, 2)))
    assert model.p_value(x) == pytest.approx(others.p_value(np.delete(x, 2)))
    assert model.contributions(x)[2] == 0
    assert np.isnan(model.distance(np.full(5, np.nan)))


def test_p_values_are_uniform_even_for_a_young_model():
    clouds = [cloud(13, seed=seed) for seed in range(400)]
    chances = [fitted(points[:12]).p_value(points[12]) for points in clouds]
    assert stats.kstest(chances, "uniform").pvalue > 0.01


def test_p_value_of_known_moments_is_chi_square():
    assert Gaussian.from_moments([0, 0], np.eye(2)).p_value([3, 1]) == pytest.approx(
        stats.chi2.sf(10, 2), 1e-4
    )


def test_contributions_name_the_feature_that_was_moved():
    model = fitted(cloud())
    shares = model.contributions(model.mean + 8 * np.eye(5))
    assert shares.argmax(1).tolist() == [0, 1, 2, 3, 4]
    assert shares.sum(1) == pytest.approx(1)


def test_whitened_points_have_identity_covariance_and_keep_their_distance():
    points = cloud()
    model = fitted(points)
    white = model.whiten(points)
    assert np.cov(white.T) == pytest.approx(np.eye(5), abs=1e-9)
    assert np.linalg.norm(white, axis=1) == pytest.approx(model.distance(points))


def test_components_split_a_point_into_t2_and_q():
    points = cloud()
    model = fitted(points)
    left, spread, _ = np.linalg.svd(stats.zscore(points, ddof=1), full_matrices=False)
    two = model.components(2)
    assert two.explained == pytest.approx(spread[:2] ** 2 / (spread**2).sum())
    assert two.t2(points) == pytest.approx((left[:, :2] ** 2).sum(1) * 499)
    assert two.q(points) == pytest.approx(((left * spread)[:, 2:] ** 2).sum(1))
    assert model.components(5, standardize=False).t2(points) == pytest.approx(model.distance(points) ** 2)


@pytest.mark.parametrize(
    "points",
    [np.empty((0, 3)), cloud(1, 3), cloud(2, 3), np.outer(np.arange(50), [1, 2, 3]), np.full((50, 3), 0.1)],
    ids=["none", "one", "two", "collinear", "constant"],
)
def test_too_few_or_collinear_points_give_finite_answers(points):
    model, x = fitted(points), [1.0, -7.0, 2.0]
    parts = model.components(2)
    answers = [model.distance(x), model.p_value(x), model.contributions(x), model.whiten(x)]
    answers += [model.precision, model.correlation, parts.t2(x), parts.q(x), parts.explained]
    assert all(np.isfinite(answer).all() for answer in answers)
    assert model.distance(x) > 3


def test_a_pickled_model_measures_the_same():
    points = cloud()
    model = fitted(points)
    before = model.distance(points)
    assert (pickle.loads(pickle.dumps(model)).distance(points) == before).all()


def test_bad_input_is_refused_and_changes_nothing():
    model = fitted(cloud(size=2))
    with pytest.raises(ValueError, match="row 1 has a missing value"):
        model.update([[1, 2], [np.nan, 2]])
    with pytest.raises(ValueError, match="2 features"):
        model.distance([1, 2, 3])
    with pytest.raises(ValueError, match="positive semidefinite"):
        Gaussian.from_moments([0, 0], [[1, 2], [2, 1]])
    assert model.count == 500
