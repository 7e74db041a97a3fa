"""`monitor.river.Mahalanobis`: the service's scores, under river's conventions."""

import copy
import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import anomaly, checks, compose, preprocessing

from monitor import Detector
from monitor.core.errors import MonitorError
from monitor.river import Mahalanobis
from monitor.simulate import FEATURES, Fault, Fleet

FAULTS = [Fault(0, "blockage", 500, 540), Fault(0, "frozen_sensor", 650, 750), Fault(0, "leak", 850, 900)]
METHODS = ["adaptive", "plain"]


@pytest.fixture
def pump():
    return Fleet(pumps=1, faults=FAULTS).take(1000)


def records_of(values):
    return [{name: v for name, v in zip(FEATURES, row, strict=True) if v == v} for row in values.tolist()]


def stream(model, records):
    scores = []
    for record in records:
        scores.append(model.score_one(record))
        model.learn_one(record)
    return np.array(scores)


def of_the_service(values, **settings):
    return np.nan_to_num(Detector(**settings).process(values).score)


@pytest.mark.parametrize("method", METHODS)
def test_scores_are_the_services_and_0_in_the_warm_up(pump, method):
    pump.values[::17, 1], pump.values[450, 0], pump.values[460] = np.nan, np.inf, np.nan
    settings = {"method": method, "warmup": 200, "sensitivity": 1.5, "half_life": 500}
    records, expected = records_of(pump.values), of_the_service(pump.values, **settings)
    assert not expected[:200].any() and expected.max() > 10
    assert_array_equal(stream(Mahalanobis(FEATURES, **settings), records), expected)
    assert_allclose(stream(Mahalanobis(**settings), records), expected, rtol=1e-6)


def late_and_named(pump, method, arrival):
    pump.values[:arrival, 1:3] = np.nan
    scores = stream(Mahalanobis(method=method, warmup=100), records_of(pump.values))
    return scores, of_the_service(pump.values, method=method, warmup=100)


@pytest.mark.parametrize("arrival", [1, 30, 80, 250])
def test_plain_scores_a_feature_that_turns_up_late_as_if_it_had_been_named(pump, arrival):
    assert_allclose(*late_and_named(pump, "plain", arrival), rtol=1e-6)


@pytest.mark.parametrize("arrival", [1, 30, 80, 250])
def test_adaptive_scores_a_late_feature_within_5_percent_of_a_named_one(pump, arrival):
    # How far the adaptive method trusts a young model depends on the number of features.
    assert_allclose(*late_and_named(pump, "adaptive", arrival), rtol=0.05, atol=0.02)


def test_scoring_learns_nothing_and_learning_needs_no_scoring(pump):
    records, curious, blind = records_of(pump.values), Mahalanobis(), Mahalanobis()
    for record in records:
        curious.score_one({"flow": 1e6, "new": 1})
        curious.learn_one(record)
        blind.learn_one(record)
    assert pickle.dumps(curious) == pickle.dumps(blind)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_goes_on_by_itself_and_a_clone_starts_afresh(pump, duplicate):
    records, model = records_of(pump.values), Mahalanobis(warmup=300)
    expected = stream(model.clone(), records)
    stream(model, records[:510])
    assert_array_equal(stream(duplicate(model), records[510:]), expected[510:])
    assert_array_equal(stream(model, records[510:]), expected[510:])
    assert_array_equal(stream(model.clone(), records), expected)


def test_it_works_in_a_pipeline_and_a_filter(pump):
    records = [record | {"pump": "p1"} for record in records_of(pump.values)]
    expected = stream(Mahalanobis(FEATURES), records)
    assert_allclose(stream(compose.Discard("pump") | Mahalanobis(), records), expected, rtol=1e-6)

    guard = anomaly.ThresholdFilter(Mahalanobis(), threshold=1)
    scores = stream(compose.Discard("pump") | preprocessing.MaxAbsScaler() | guard, records[:540])
    assert all(map(guard.classify, scores[500:]))
    assert np.mean(scores[400:500] > 1) < 0.05


def test_a_dict_that_changes_between_scoring_and_learning_is_learned_as_it_is_then(pump):
    reused, record, fresh = Mahalanobis(), {}, Mahalanobis()
    for each in records_of(pump.values):
        reused.score_one(record)
        record.update(each)
        for _ in range(2):
            reused.learn_one(record)
            fresh.learn_one(each)
    assert pickle.dumps(reused) == pickle.dumps(fresh)


def test_a_bad_record_is_named_and_changes_nothing(pump):
    model = Mahalanobis()
    stream(model, records_of(pump.values))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="'pump': expected a number, got 'p1'"):
        model.learn_one({"flow": 30.0, "pump": "p1"})
    with pytest.raises(MonitorError, match="1 to 256 features"):
        model.learn_one(dict.fromkeys(range(300), 1.0))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", METHODS)
def test_it_passes_rivers_checks_on_local_data(pump, method, monkeypatch):
    dataset = list(zip(records_of(pump.values), (pump.label > 0).tolist(), strict=True))
    monkeypatch.setattr(checks, "_yield_datasets", lambda *_, **__: [dataset])
    random.seed(0)
    model = Mahalanobis(method=method, warmup=100)
    # That one check needs scikit-learn, so the area under the ROC curve is reckoned below.
    found = [check for check in checks.yield_checks(model) if check.__name__ != "check_roc_auc"]
    assert len(found) > 20
    for check in found:
        check(model.clone())

    scores, faulty = stream(model, records_of(pump.values)), pump.label > 0
    assert np.mean(scores[faulty, None] > scores[~faulty]) > 0.5
