import numpy as np
import pytest

from monitor import Detector
from tests.detect.plant import Plant, Run

CHANGES = {
    "a shift": lambda plant, values: values + plant.shift(1, 15),
    "a huge shift": lambda plant, values: values + plant.shift(1, 1e6),
    "much more noise": lambda plant, values: values * 10,
    "a relation that turned": lambda plant, values: values * [1, 1, -1, 1, -1, 1],
}


def changed(rows, change="a shift", seed=0):
    plant = Plant(seed)
    values = plant.healthy(rows)
    values[2000:] = CHANGES[change](plant, values[2000:])
    return plant, values


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("change", CHANGES)
def test_a_lasting_change_is_one_incident_and_then_the_new_normal(change, seed):
    plant, values = changed(9000, change, seed)
    values[8500] += plant.shift(0, 2000)
    run = Run(values)
    opened, gross = run.openings()
    assert opened < 2010 and gross == 8500
    ended = run.alerts("resolved")[0]
    assert (ended.reason, ended.offset) == ("new_normal", opened + 2000)
    assert run.outlier[5000:].mean() < 0.01


@pytest.mark.parametrize("wild_row", [1, 2, 3, 50])
def test_a_wild_value_does_not_spoil_the_new_normal(wild_row):
    _, values = changed(6000, "a huge shift")
    values[4000 + wild_row, 0] = 1e30
    run = Run(values)
    assert run.openings() == [2000, 4000 + wild_row]
    assert np.median(run.distance[5000:]) == pytest.approx(2.3, abs=0.3)


def test_with_times_the_wait_is_in_record_time():
    _, values = changed(6000, "a huge shift")
    times = np.datetime64("2026-01-01") + np.arange(6000) * np.timedelta64(30, "s")
    (ended,) = Run(values, times, relearn_after="24h").alerts("resolved")
    assert ended.reason == "new_normal"
    assert ended.offset == pytest.approx(2000 + 2880, abs=1)


def test_neither_a_stray_date_nor_a_pause_makes_a_fault_normal():
    _, values = changed(3000)
    times = np.datetime64("2026-01-01") + np.arange(3000) * np.timedelta64(1, "s")
    times[2200] += np.timedelta64(400, "D")
    times[2500:] += np.timedelta64(3, "D")
    assert Run(values, times, relearn_after="1h").is_open[2010:].all()


def test_never_keeps_the_incident_open():
    assert Run(changed(9000)[1], relearn_after="never").is_open[2010:].all()


def test_wild_values_just_after_a_new_normal_blind_neither_a_sensor_nor_a_constant():
    plant, values = changed(7000, "a huge shift")
    values[:, 5] = 5
    values[[4050, 4070], 0] = values[4060, 5] = 9999
    values[6000:6100] += plant.shift(0, 20)
    values[6500:6600, 5] = 50
    assert Run(values).openings(5000) == [pytest.approx(6000, abs=3), pytest.approx(6500, abs=3)]


@pytest.mark.parametrize("faulty_modes", [[1], [0, 1]])
def test_a_fault_stays_one_incident_across_modes_and_each_takes_it_for_normal(faulty_modes):
    plant, modes = Plant(0), np.arange(15_000) // 200 % 2
    values = plant.healthy(15_000) + 10 * modes[:, None]
    values[5000:][np.isin(modes[5000:], faulty_modes)] += plant.shift(0, 15)
    alerts = Detector().process(values, modes=modes).alerts
    assert [alert.reason for alert in alerts] == ["outlier", "new_normal"]
