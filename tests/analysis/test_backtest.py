"""Each figure is checked against a slow reckoning from the pipeline's scores."""

from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import pytest

from monitor.analysis.backtest import compare, rows
from monitor.analysis.backtest.budget import Budget
from monitor.analysis.backtest.period import DAY, Period
from monitor.analysis.backtest.ranking import Ranking
from monitor.analysis.backtest.spool import Spool
from monitor.analysis.backtest.text import describe
from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, SECOND, Batch
from monitor.records.settings import RecordsSettings
from monitor.simulate import Fault, Fleet
from tests.analysis import histories
from tests.analysis.histories import backtest_of, cut, pipeline_for


@pytest.fixture(scope="module")
def fleet():
    return Fleet(pumps=4, interval=60 * SECOND).take(3000)


def average_precision(truth, score):
    return np.mean([truth[score >= each].mean() for each in score[truth]])


def spans(flags):
    runs = (list(run) for flag, run in groupby(range(len(flags)), flags.__getitem__) if flag)
    return [slice(run[0], run[-1] + 1) for run in runs]


@pytest.mark.parametrize("method", ["adaptive", "plain"])
def test_figures_are_those_of_the_scores_with_no_point_adjustment(fleet, method):
    scores = pipeline_for(fleet, method=method).process(next(cut(fleet, len(fleet)))).scores
    scored, truth = ~np.isnan(scores.score), fleet.label > 0
    precisions, delays, faults, false = [], [], 0, 0
    for key in range(4):
        own = scored & (fleet.key == key)
        faulty, incident = truth[own], scores.incident[own]
        precisions.append(average_precision(faulty, scores.score[own].astype(np.float32)))
        opens = (incident >= 0) & (incident != np.r_[-1, incident[:-1]])
        faults += len(spans(faulty))
        delays += [opens[span].argmax() for span in spans(faulty) if opens[span].any()]
        false += len(set(incident) - set(incident[faulty]) - {-1})
    flagged, truth = scores.outlier[scored], truth[scored]

    quality = backtest_of(fleet, method=method).summary.quality
    assert (quality.faults, quality.caught, quality.false_incidents) == (faults, len(delays), false)
    assert quality.caught >= 2
    assert (quality.median_delay_records, quality.median_delay_seconds) == (
        np.median(delays),
        60 * np.median(delays),
    )
    assert quality.f1 == pytest.approx(2 * (flagged & truth).sum() / (flagged.sum() + truth.sum()))
    assert quality.false_alarm_share == pytest.approx(flagged[~truth].mean())
    assert quality.missed_share == pytest.approx(1 - flagged[truth].mean())
    assert quality.average_precision == pytest.approx(np.mean(precisions))


def test_the_summary_does_not_depend_on_how_the_history_is_cut(fleet, monkeypatch):
    whole = backtest_of(fleet, rows=len(fleet))
    monkeypatch.setattr(rows, "_CHUNK_CELLS", 900)
    pieces = backtest_of(fleet, rows=37)
    assert pieces.summary == whole.summary
    assert pieces.replay.faults and len(pieces.replay.incidents) == len(whole.replay.incidents)


def test_incidents_are_counted_by_key_and_by_the_day_on_which_they_opened():
    faults = [
        Fault(0, "water_hammer", 600, 604),
        Fault(0, "water_hammer", 1500, 1504),
        Fault(1, "water_hammer", 1600, 1604),
    ]
    done = backtest_of(Fleet(pumps=3, faults=faults, interval=60 * SECOND).take(1841), sensitivity=0.3)
    summary = done.summary
    assert summary.by_day == {"2026-01-01": {"pump-01": 1}, "2026-01-02": {"pump-01": 1, "pump-02": 1}}
    assert [(each.key, each.per_day) for each in summary.keys] == [
        ("pump-01", 2),
        ("pump-02", 1),
        ("pump-03", 0),
    ]
    assert (summary.days, summary.per_day) == (1, 3)
    assert "3 process incidents (3 a day)" in describe(summary, done.replay.incidents)


def test_pages_are_counted_apart_from_warnings_and_sensor_alerts_with_the_time_in_incidents():
    faults = [Fault(0, "water_hammer", 600, 602), Fault(1, "blockage", 1600, 1841)]
    batch = Fleet(pumps=3, faults=faults, interval=60 * SECOND).take(1841)
    batch.values[(batch.key == 2) & (np.arange(len(batch)) > 3000), 0] = np.nan
    scores = pipeline_for(batch, sensitivity=0.3).process(next(cut(batch, len(batch)))).scores
    done = backtest_of(batch, sensitivity=0.3)
    summary, minutes = done.summary, np.count_nonzero(scores.incident >= 0)
    assert (summary.pages, summary.warnings, summary.sensor_incidents) == (1, 1, 1)
    assert {each.key: each.pages for each in summary.keys} == {"pump-01": 0, "pump-02": 1, "pump-03": 0}
    assert summary.pages_per_key_month == pytest.approx(30 / 3)
    assert summary.days_in_incidents == pytest.approx(minutes / 1440, abs=2 / 1440)
    assert summary.share_in_incidents == pytest.approx(summary.days_in_incidents / 3)
    text = describe(summary, done.replay.incidents)
    assert "1 page (10 a machine-month), 1 warning and 1 sensor alert" in text

    timeless = backtest_of(replace(batch, time=np.full(len(batch), NO_TIME)), sensitivity=0.3).summary
    assert (timeless.pages_per_key_month, timeless.days_in_incidents) == (None, None)
    assert timeless.share_in_incidents == pytest.approx(summary.share_in_incidents, rel=0.05)
    with pytest.raises(MonitorError, match="does not govern the 1 about sensors"):
        backtest_of(batch, budget=Budget.parse("0/day"))


def test_average_precision_treats_equal_scores_as_one_step():
    random = np.random.default_rng(1)
    key, truth = random.integers(0, 3, 600).astype(np.int32), random.random(600) < 0.2
    score = random.integers(-4, 5, 600) + 2.0 * truth
    with Spool() as spool:
        ranking = Ranking(spool)
        for part in np.array_split(np.arange(600), 4):
            ranking.add(key[part], score[part], truth[part])
        expected = np.mean([average_precision(truth[key == each], score[key == each]) for each in range(3)])
        assert ranking.average_precision() == pytest.approx(expected)


def test_a_record_from_a_reset_clock_does_not_stretch_the_period():
    period = Period()
    period.cover(np.array([0, 20_000 * DAY, NO_TIME]))
    period.cover(np.array([20_002 * DAY]))
    assert period.days == 2


def test_labels_of_minus_one_are_refused_as_ambiguous(fleet):
    with pytest.raises(MonitorError, match="Write 0 for healthy and 1 for a fault"):
        backtest_of(replace(fleet, label=1 - 2 * fleet.label))


def test_fault_records_in_the_warm_up_are_reported_and_not_graded():
    quality = backtest_of(Fleet(pumps=1, faults=[Fault(0, "leak", 10, 15)]).take(600)).summary.quality
    assert (quality.faults, quality.unscored_fault_records, quality.f1) == (0, 5, None)


@pytest.mark.parametrize("chunk", [900, 10**6])
def test_fault_records_while_a_new_mode_warms_up_count_as_missed(monkeypatch, chunk):
    monkeypatch.setattr(rows, "_CHUNK_CELLS", chunk)
    monkeypatch.setattr(
        histories, "RecordsSettings", partial(RecordsSettings, time="ts", mode={"time": "hour"})
    )
    batch = Fleet(1, faults=[Fault(0, "blockage", 500, 900)], interval=3600 * SECOND // 800).take(900)
    scores = pipeline_for(batch).process(next(cut(batch, len(batch)))).scores
    assert np.isnan(scores.score[800:]).all()
    summary = backtest_of(batch, rows=20, compare=True).summary
    quality, found = summary.quality, {each.method: each for each in summary.comparison.rivals}
    assert (quality.faults, quality.unscored_fault_records) == (1, 0)
    assert quality.missed_share == pytest.approx(1 - scores.outlier[500:].mean())
    compared = average_precision(batch.label[400:800] > 0, scores.score[400:800].astype(np.float32))
    assert found[compare.MONITOR].average_precision == pytest.approx(compared)
    assert found["Mahalanobis, fixed after warm-up"].average_precision > 0.99


@pytest.mark.parametrize(("text", "allowed"), [("2/day", 3), ("1/key/day", 7), ("5/10000records", 5)])
def test_a_budget_finds_a_sensitivity_that_meets_it_and_reports_on_that(fleet, text, allowed):
    summary = backtest_of(fleet, budget=Budget.parse(text)).summary
    tuning = summary.budget
    assert summary.incidents + summary.sensor_incidents <= tuning.allowed == allowed
    assert replace(summary, budget=None) == backtest_of(fleet, sensitivity=tuning.sensitivity).summary
    above = min((each for each in tuning.trials if not each.fits), key=lambda each: each.sensitivity)
    assert 1 < above.sensitivity / tuning.sensitivity < 1.2


def test_a_generous_budget_is_not_met_by_one_incident_that_never_ends(fleet):
    done = backtest_of(fleet, budget=Budget.parse("10000/day"))
    inside = sum(incident.records for incident in done.replay.incidents) / done.replay.scored
    assert done.summary.sensitivity > 1
    assert inside < 0.25


def test_a_budget_in_days_needs_times(fleet):
    with pytest.raises(MonitorError, match="--time"):
        backtest_of(replace(fleet, time=np.full(len(fleet), NO_TIME)), budget=Budget.parse("2/day"))


def broken_relation():
    """Two sensors that follow each other, and faults in which each stays in its range but they part."""
    random = np.random.default_rng(2)
    values = random.normal(size=(900, 1)) + random.normal(0, 0.03, (900, 2))
    label = np.zeros(900)
    label[600:630] = label[800:830] = 1
    values[label > 0] += [0.3, -0.3]
    return Batch.of(["a", "b"], values * [1, 1000] + 5, [""], np.zeros(900, np.int32), label=label)


def test_the_comparison_shows_what_the_covariance_buys():
    batch = broken_relation()
    comparison = backtest_of(batch, compare=True).summary.comparison
    found = {(each.method, each.scaling): each.average_precision for each in comparison.rivals}
    usual, later, truth = batch.values[:400], batch.values[400:], batch.label[400:] > 0
    z = (later - usual.mean(0)) / usual.std(0)
    assert found["Manhattan", "z-scored"] == pytest.approx(average_precision(truth, np.abs(z).sum(1)))
    assert found["Chebyshev", "raw"] == pytest.approx(
        average_precision(truth, np.abs(later - usual.mean(0)).max(1))
    )
    assert min(found[compare.MONITOR, ""], found["Mahalanobis, fixed after warm-up", ""]) > 0.9
    assert found["Euclidean", "z-scored"] < 0.3
    assert {"river HalfSpaceTrees", "river LODA", "cosine", "Minkowski (p=3)"} <= {name for name, _ in found}


def test_a_long_key_is_compared_around_its_first_fault(monkeypatch):
    monkeypatch.setattr(compare, "MOST_RECORDS", 200)
    comparison = backtest_of(broken_relation(), compare=True).summary.comparison
    assert comparison.records == 200
    assert comparison.rivals[0].average_precision > 0.9


def test_text_from_the_data_cannot_drive_the_terminal(fleet):
    done = backtest_of(replace(fleet, keys=["\x1b[2J", "a\nb", "c", "d"]))
    text = describe(done.summary, done.replay.incidents)
    assert "\x1b" not in text
    assert "\\x1b[2J" in text and "a\\nb" in text
