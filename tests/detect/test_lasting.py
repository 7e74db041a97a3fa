"""Weeks of a machine's life, a record a minute: what pages, for how long, and what becomes normal."""

import numpy as np
import pytest

from monitor.core.types import Batch, Verdict
from monitor.detect.engine import Engine
from monitor.detect.settings import DetectorSettings
from tests.detect.plant import Run

DAY = 1440
FLOW, POWER, BEARING = range(3)


@pytest.fixture(params=[0, 1])
def random(request):
    return np.random.default_rng(request.param)


def days(count):
    return np.arange(count * DAY) / DAY


def times(day):
    return np.datetime64("2026-01-05") + (day * 86400).round().astype("timedelta64[s]")


def fan(random, day, runs=True):
    """Its load follows the day. The bearing's temperature has a noise of 0.2, given the others."""
    load = runs * (0.75 + 0.2 * np.sin(2 * np.pi * day) + random.normal(0, 0.02, len(day)))
    true = np.c_[900 * load, 40 * load**3, 20 + 25 * load]
    return true + random.normal(size=true.shape) * [3, 0.2, 0.2]


def during(day, start, stop):
    return (day >= start) & (day < stop)


def pages(run, day, since=0):
    return sorted({run.scores.incident[row] for row in np.flatnonzero(run.is_critical & (day >= since))})


def test_a_fault_is_one_page_until_its_repair_which_raises_nothing(random):
    values = fan(random, day := days(30))
    values[during(day, 20, 26), BEARING] += 2
    run = Run(values, times(day))
    assert run.is_critical[during(day, 20.02, 26)].all()
    assert len(run.openings(7 * DAY)) == 1
    assert not run.is_open[day > 26.1].any()
    blame = run.alerts("resolved")[-1].features[0]
    assert (blame.name, blame.value - blame.expected) == ("x3", pytest.approx(2.5, abs=0.7))


def test_a_gross_fault_pages_at_its_third_record_and_two_such_records_only_warn(random):
    values = fan(random, day := days(4))
    values[3000:3002, POWER] += 500
    values[5000:, BEARING] += 500
    run = Run(values, times(day))
    assert run.is_open[3000] and not run.is_critical[2500:5002].any() and run.is_critical[5002:].all()


@pytest.mark.parametrize("seconds", [60, 15])
def test_wear_pages_early_and_is_never_taken_for_normal_while_it_grows(random, seconds):
    day = np.arange(0, 70, seconds / 86400)
    values = fan(random, day)
    values[:, BEARING] += np.maximum(day - 20, 0) / 8
    run = Run(values, times(day))
    assert run.is_critical[day > 26].all()
    assert not run.is_critical[during(day, 4, 20)].any()


def test_a_fault_that_paged_pages_each_time_that_it_returns(random):
    values = fan(random, day := days(45))
    values[(day > 15) & (day % 6 < 0.2), BEARING] += 2
    assert len(pages(Run(values, times(day)), day, 15)) == 5


def test_a_fault_that_shows_only_while_it_runs_stays_one_page_through_the_nights(random):
    runs = (day := days(26)) % 1 < 0.55
    values = fan(random, day, runs)
    values[runs & during(day, 18, 23), POWER] *= 1.3
    run = Run(values, times(day))
    assert run.is_critical[during(day, 18.1, 23)].all()
    assert len(pages(run, day, 7)) == 1
    assert not run.is_open[day > 23.5].any()


def test_a_second_fault_changes_the_blame_and_escalates(random):
    values = fan(random, day := days(6))
    values[5000:5002, BEARING] += 60
    values[5008:, FLOW] -= 400
    run = Run(values, times(day))
    (opened,) = [alert for alert in run.alerts() if alert.offset >= 5000]
    latest = run.scores.changes[-1]
    assert (opened.features[0].name, opened.severity) == ("x3", "warning")
    assert (latest.id, latest.features[0].name, latest.severity) == (opened.id, "x1", "critical")


def test_a_smaller_second_fault_is_named_too():
    values = np.random.default_rng(0).normal(size=(3000, 5))
    values[2000:, 1] += 25
    values[2500:, 3] -= 12
    changes = Run(values).scores.changes
    assert [[blame.name for blame in it.features if blame.share > 0.15] for it in changes] == [
        ["x2"],
        ["x2", "x4"],
    ]


@pytest.mark.parametrize("shift", [0.6, 3, 300])
def test_after_14_days_it_is_the_new_normal_and_both_normals_are_watched(random, shift):
    values = fan(random, day := days(66))
    values[during(day, 25, 60), BEARING] += shift
    values[during(day, 56, 56.2), BEARING] += 4
    values[day > 65, BEARING] -= 4
    run = Run(values, times(day))
    ended = [(it.reason, round(day[it.offset])) for it in run.alerts("resolved") if it.offset > 5 * DAY]
    assert ended == [("new_normal", 39), ("recovered", 56)]
    assert run.is_critical[[int(56.1 * DAY), -1]].all()


def test_a_young_model_takes_a_new_normal_sooner(random):
    values = fan(random, day := days(8))
    values[day > 2, BEARING] += 50
    ended = Run(values, times(day)).alerts("resolved")[-1]
    assert (ended.reason, round(day[ended.offset])) == ("new_normal", 6)


def test_a_warm_up_at_night_does_not_lock_the_day_out(random):
    day = days(16)
    run = Run(fan(random, day, day % 1 > 0.35), times(day))
    assert not run.is_open[day > 5].any()


def test_a_daily_job_is_a_regime_from_its_fourth_day(random):
    values = fan(random, day := days(30))
    values[(day > 15) & during(day % 1, 0.5, 0.52)] += [0, 30, 0]
    run = Run(values, times(day))
    assert len(pages(run, day, 15)) == 3
    assert not run.is_critical[day > 18].any()


def test_a_stop_at_weekends_becomes_a_regime(random):
    day = days(49)
    run = Run(fan(random, day, day % 7 < 5), times(day))
    assert not run.is_open[day > 22].any()


def test_a_lone_glitch_warns_once_and_the_sensor_stays_sharp(random):
    values = (random.normal(21, 0.1, (6000, 1)) * 16).round() / 16
    values[700:5000:350] = 85
    values[5500:] += 1.5
    run = Run(values)
    assert run.openings() == [700, pytest.approx(5500, abs=3)]
    assert not run.is_critical[:5500].any()


@pytest.mark.parametrize("spoil", ["boot values", "larger units", "smaller units"])
def test_neither_boot_values_nor_a_change_of_units_blind_a_sensor(random, spoil):
    values = random.normal([12, 3, 80], [1, 0.02, 2], (9000, 3))
    values[8900:, 1] -= 0.3
    if spoil == "boot values":
        values[:25, 1] = 32767
    else:
        values[:3000, 1] *= 1e5 if spoil == "larger units" else 1e-5
    run = Run(values)
    assert run.outlier[8000:8900].mean() < 0.01
    assert run.is_critical[8930:].all()


def test_a_slow_sensor_that_runs_away_alerts_on_the_way(random):
    values = 70 + np.convolve(random.normal(0, 0.5, 5000), 0.995 ** np.arange(2000))[:5000, None]
    values[4900:, 0] -= 1.5 * np.arange(100)
    assert Run(values + random.normal(0, 0.3, (5000, 1))).openings(4000)[0] < 4912


def test_an_expected_value_stays_within_what_the_sensor_has_read(random):
    load = random.uniform(0, 1, 3000)
    values = np.c_[load, 360 * load] + random.normal(size=(3000, 2)) * [0.01, 1]
    values[2900:, 0] = 3
    expected = Run(values).scores.expected
    assert expected[:, 1].max() < 365


@pytest.mark.parametrize(
    ("sensor", "shift", "is_paged"),
    [
        ({"direction": "up"}, -3, False),
        ({"direction": "up"}, 3, True),
        ({"tolerance": 2}, 1, False),
        ({"tolerance": 2}, -3, True),
        ({"tolerance": "5%"}, 1, False),
        ({"tolerance": "5%"}, 4, True),
    ],
)
def test_direction_and_tolerance_say_which_deviations_matter(random, sensor, shift, is_paged):
    values = fan(random, day := days(12))
    values[day > 10, BEARING] += shift
    run = Run(values, times(day), sensors={"x3": sensor})
    assert run.is_open[day > 10.1].mean() == is_paged


def test_sensitivity_moves_false_alarms_gently():
    values = np.random.default_rng(0).standard_t(8, (200_000, 6))
    low, usual, high = (Run(values, sensitivity=it).outlier.sum() for it in (0.5, 1, 1.5))
    assert low < usual < high < 3 * usual


def judged(random, verdict, shift, length=0.5, span=22):
    """Return the severities of a bearing fault from day 15 on, after a verdict on one that was 2 too high."""
    values = fan(random, day := days(span))
    values[during(day, 15, 15 + length), BEARING] += shift
    engine = Engine(DetectorSettings(), ["flow", "power", "bearing"], "m")
    results = []
    for rows in (day < 14, day >= 14):
        time = times(day[rows]).astype("datetime64[ns]").view(np.int64)
        results.append(
            engine.process(
                Batch.of(engine.features, values[rows], [""], np.zeros(len(time), np.int32), time=time)
            )
        )
        engine.set_verdicts("", [Verdict(verdict, {"bearing": 2.6})])
    return results[1].severity[during(day[day >= 14], 15.05, 15 + length)]


@pytest.mark.parametrize(("shift", "severity"), [(2, 1), (5, 2), (-2, 2)])
def test_a_dismissal_covers_the_like_but_nothing_larger_or_different(random, shift, severity):
    assert set(judged(random, False, shift)) == {severity}


def test_a_confirmed_fault_never_becomes_normal(random):
    assert set(judged(random, True, 2, length=30, span=45)) == {2}
