import json
from itertools import pairwise

import numpy as np
import pytest

from monitor.simulate import FAULT_KINDS, FEATURES, Fault, Fleet, json_messages


def test_records_do_not_depend_on_how_many_are_taken_at_a_time():
    whole = Fleet(pumps=4, seed=3, healthy=50, fault_every=100).take(900)
    fleet = Fleet(pumps=4, seed=3, healthy=50, fault_every=100)
    parts = [fleet.take(steps) for steps in [1, 49, 7, 0, 343, 1, 499]]
    for name in ("values", "label", "time", "position", "key"):
        np.testing.assert_array_equal(np.concatenate([getattr(p, name) for p in parts]), getattr(whole, name))


def test_another_seed_changes_over_nine_in_ten_of_the_rounded_values():
    assert (Fleet(seed=1).take(5).values != Fleet(seed=2).take(5).values).mean() > 0.9


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_fault_changes_and_labels_only_its_own_pump_from_its_start(kind):
    healthy = Fleet(pumps=2, faults=()).take(100)
    faulty = Fleet(pumps=2, faults=[Fault(1, kind, 40, 100)]).take(100)
    changed = (healthy.values != faulty.values).any(axis=1)
    assert np.flatnonzero(faulty.label).tolist() == list(range(81, 200, 2))
    assert changed[faulty.label == 1].mean() > 0.9
    assert not changed[faulty.label == 0].any()


def test_a_blockage_lowers_flow_and_raises_pressure():
    values = Fleet(pumps=1, faults=[Fault(0, "blockage", 500, 1000)]).take(1000).values
    change = dict(zip(FEATURES, values[500:].mean(axis=0) / values[:500].mean(axis=0), strict=True))
    assert change["flow"] < 0.8
    assert change["pressure"] > 1.1


def test_the_rota_has_every_kind_and_never_two_faults_on_a_pump_at_once():
    faults = Fleet(pumps=1, fault_every=10).faults(0, 5000)
    assert {fault.kind for fault in faults} == set(FAULT_KINDS)
    assert all(earlier.end < later.start for earlier, later in pairwise(faults))


def test_messages_carry_the_key_the_time_and_every_reading():
    batch = Fleet(pumps=2).take(1)
    key, payload = json_messages(batch)[1]
    assert key == b"pump-02"
    assert json.loads(payload) == {"ts": 1767225600000, **dict(zip(FEATURES, batch.values[1], strict=True))}
