import numpy as np
import pytest
from scipy.stats import entropy as scipy_entropy

from monitor.analysis.profile import bins
from monitor.analysis.profile.information import entropy, mic, mutual_information


@pytest.fixture
def random():
    return np.random.default_rng(5)


@pytest.mark.parametrize("curve", [lambda x: x, lambda x: x**2, lambda x: np.sin(4 * np.pi * x)])
def test_mic_is_near_one_for_a_noiseless_function(curve, random):
    x = random.uniform(-1, 1, 20_000)
    assert mic(x, curve(x)) > 0.98


def test_mic_is_low_for_noise_and_falls_as_noise_grows(random):
    x, noise = random.uniform(-1, 1, 1000), random.normal(size=1000)
    weak, strong, pure = mic(x, x**2 + 0.05 * noise), mic(x, x**2 + 0.3 * noise), mic(x, noise)
    assert weak > strong > pure
    assert pure < 0.17


def test_mic_is_symmetric_and_ignores_monotone_changes_of_scale(random):
    x = random.normal(size=300)
    y = np.abs(x) + random.normal(0, 0.3, 300)
    assert mic(x, y) == pytest.approx(mic(y, x)) == pytest.approx(mic(np.exp(x), 5 * y))


def test_mic_of_a_constant_is_zero(random):
    assert mic(np.ones(200), random.normal(size=200)) == pytest.approx(0, abs=1e-9)


def test_entropy_of_few_values_is_scipys():
    values = np.repeat([1.0, 2.5, 7.0], [90, 7, 3])
    assert entropy(values) == pytest.approx(scipy_entropy([90, 7, 3], base=2))


def test_mutual_information_is_that_of_the_grid(random):
    x = random.permutation(np.linspace(-1, 1, 4000))
    whole, lasting = mutual_information(np.column_stack([x, -x, x**2, random.normal(size=4000)]))
    # Eight bins hold 3 bits. A square loses the sign, which is one of them.
    assert whole[0] == pytest.approx([3, 3, 2, 0], abs=0.1)
    assert lasting[0] == pytest.approx(whole[0], abs=0.15)


def test_what_two_random_walks_share_does_not_last(random):
    whole, lasting = mutual_information(random.normal(size=(4000, 2)).cumsum(axis=0))
    assert whole[0, 1] > 0.3
    assert lasting[0, 1] < 0.1


def test_bins_of_equal_frequency_hold_equal_shares(random):
    values = random.lognormal(size=4000)
    shares = np.bincount(np.searchsorted(bins.equal_frequency(values, 4), values)) / 4000
    assert shares == pytest.approx([0.25] * 4, abs=0.06)


def test_clustered_bins_cut_in_the_gaps_and_leave_one_cloud_whole(random):
    low, high = bins.clustered(np.repeat([0.0, 40.0, 100.0], [500, 200, 900]) + random.normal(size=1600))
    assert 5 < low < 35
    assert 45 < high < 95
    assert bins.clustered(random.normal(size=1600)) == bins.clustered(random.uniform(size=1600)) == []
