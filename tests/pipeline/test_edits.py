"""What the models keep when the config is edited."""

import numpy as np
import pytest
import yaml

from monitor.cli.check import check
from monitor.config.settings import FileSettings
from monitor.core.errors import MonitorError
from monitor.core.types import Status
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.shape import with_stored_features
from monitor.records.decoder import Decoder
from monitor.state.snapshot import seal, unseal_key
from tests.records.helpers import T0, messages

BEFORE = {"time": "ts", "features": ["a", "b", "c", "sum"], "derive": {"sum": "a + d"}}


class Plant:
    def __init__(self, groups=(), **records):
        self.rows, self.random, self.pipeline = 0, np.random.default_rng(0), None
        self.edit(groups, **records)

    def edit(self, groups=(), **records):
        given = {name: value for name, value in (BEFORE | records).items() if value is not None}
        settings, old = FileSettings(records=given, groups=groups, detector={"warmup": 200}), self.pipeline
        records = with_stored_features(settings.records, old.shape) if old else settings.records
        self.pipeline = Pipeline("m", records, settings.detector)
        for key in old.keys if old else ():
            self.pipeline.restore(key, unseal_key(seal(old.snapshot(key)), key, old.shape))

    def run(self, count, names="abcde", key=b"k", **shifts):
        records = [
            {"ts": T0 + row, "gear": 1, "type": "pump"}
            | {name: self.random.normal(shifts.get(name, 0)) for name in names}
            | {name: value for name, value in shifts.items() if isinstance(value, str)}
            for row in range(self.rows, self.rows + count)
        ]
        batch = Decoder(self.pipeline.records).decode(messages(records, key, self.rows))
        self.rows += count
        return self.pipeline.process(batch).scores

    def blames(self, names="abcde", **shifts):
        """Return the sensor that a fault right now is blamed on."""
        alerts = [it for it in self.run(60, names, **shifts).alerts if it.kind == "process"]
        return alerts[0].features[0].name if alerts else None

    def learned(self):
        return set(self.pipeline.snapshot("k").detector.sensors)


@pytest.fixture
def plant():
    plant = Plant()
    plant.run(1500)
    return plant


@pytest.mark.parametrize(
    ("edit", "kept"),
    [
        ({"features": ["e", "c", "b", "a", "sum"]}, "a b c sum"),
        ({"features": ["b", "c", "sum"]}, "b c sum"),
        ({"derive": {"sum": "a + 99 * d + 50"}}, "a b c"),
        ({"derive": {"sum": "a+d"}, "running": {"when": "gear > 0"}}, "a b c sum"),
        ({"assemble": {"window": "1s", "aggregate": "mean", "aggregates": {"c": "max"}}}, "a b sum"),
        ({"features": None, "derive": None, "ignore": ["c"]}, "a b"),
        ({"groups": [{"match": {"key": "k"}, "records": {"ignore": ["a"]}}]}, "b c sum"),
    ],
)
def test_an_edit_keeps_what_still_holds_and_a_fault_right_after_it_is_caught(plant, edit, kept):
    plant.edit(**edit)
    assert plant.learned() == set(kept.split())
    assert plant.blames(b=50) == "b"


@pytest.mark.parametrize("edit", [{"features": ["b", "c", "e", "sum"]}, {"derive": {"sum": "99 * d + 50"}}])
def test_an_edit_raises_no_alert_and_what_is_new_is_watched_after_its_warm_up(plant, edit):
    plant.edit(**edit)
    scores = plant.run(1500)
    assert not scores.alerts and (scores.status == Status.SCORED).all()
    assert plant.blames(d=50, e=50) in ("e", "sum")


def test_a_renamed_sensor_keeps_its_history_and_its_formulas_through_a_rolling_edit(plant):
    renamed = {"features": ["x", "b", "c", "sum"], "derive": {"sum": "x + d"}, "renamed": {"x": "a"}}
    plant.edit(**renamed)
    plant.edit()
    assert plant.learned() == {"a", "b", "c", "sum"}
    plant.edit(**renamed)
    plant.edit(**renamed | {"renamed": None})
    assert plant.learned() == {"x", "b", "c", "sum"}
    assert not plant.run(20, "xbcd").alerts
    assert plant.blames("xbcd", x=50, d=-50) == "x"


def test_a_mode_keeps_its_model_while_its_bin_is_the_same():
    plant = Plant(mode={"field": "gear", "bins": [0, 2]})
    plant.run(500)
    plant.edit(mode={"field": "gear", "bins": [0, 2, 5]})
    assert plant.run(1).status.tolist() == [Status.SCORED]
    plant.edit(mode={"field": "gear", "bins": [0, 3]})
    assert plant.run(1).status.tolist() == [Status.WARMING]


def test_a_baseline_and_an_undo_from_before_an_edit_are_fitted_too(plant):
    baseline = plant.pipeline.models()
    plant.pipeline.relearn("k", 0)
    plant.edit(derive={"sum": "99 * d + 50"})
    plant.pipeline.undo("k", 0)
    assert plant.learned() == {"a", "b", "c"}
    plant.pipeline = Pipeline("m", plant.pipeline.records, plant.pipeline.detector, baseline=baseline)
    assert plant.blames(b=50) == "b"


def test_a_model_with_none_of_the_sensors_is_not_imported(plant):
    other = Plant(features=["e"], derive=None)
    with pytest.raises(MonitorError, match="none of its sensors"):
        other.pipeline.import_model("k", plant.pipeline.models()["k"], 0)


def test_a_key_that_changes_its_group_loses_the_sensors_that_it_leaves_and_their_alerts():
    plant = Plant([{"match": {"type": "fan"}, "records": {"ignore": ["c"]}}], labels=["type"])
    plant.run(1500)
    [missing] = plant.run(1000, "abd").alerts
    [ended] = plant.run(1000, "abd", type="fan").alerts
    assert (missing.kind, ended.id, ended.status, ended.labels) == (
        "sensor",
        missing.id,
        "resolved",
        missing.labels,
    )


@pytest.mark.parametrize(("kind", "kept"), [("pump", "a b c sum"), ("fan", "a b")])
def test_sensors_that_move_into_a_group_wait_for_the_keys_first_label(plant, kind, kept):
    groups = [{"match": {"type": "pump"}, "records": {name: BEFORE[name] for name in ("features", "derive")}}]
    models = plant.pipeline.models()
    for _ in range(2):
        plant.edit(groups, features=["a", "b"], derive=None, labels=["type"])
    imported = Plant(groups, features=["a", "b"], derive=None, labels=["type"])
    imported.pipeline.import_model("k", models["k"], 0)
    for each in (plant, imported):
        assert each.learned() == {"a", "b", "c", "sum"}
        each.run(1, type=kind)
        assert each.learned() == set(kept.split())


def test_groups_give_keys_their_own_detector_settings():
    groups = [
        {"match": {"key": "*"}, "detector": {"sensors": {"b": {"direction": "up"}}}},
        {"match": {"key": "k"}, "detector": {"warmup": 300, "sensors": {"b": {"max": 1000}}}},
    ]
    plant = Plant(groups)
    assert (plant.run(1500, key=b"other").status == Status.WARMING).sum() == 200
    assert (plant.run(1500).status == Status.WARMING).sum() == 300
    plant.edit(groups)
    assert plant.blames(b=-50) is None
    plant.run(500)
    assert plant.blames(b=50) == "b"


def test_check_says_beforehand_what_an_edit_keeps(tmp_path, capsys):
    def written(name, **sections):
        kafka = {"bootstrap_servers": "127.0.0.1:9092", "topic": "t"}
        (path := tmp_path / name).write_text(yaml.safe_dump({"name": "m", "kafka": kafka} | sections))
        return path

    old = written("old.yaml", records=BEFORE)
    records = {"features": ["x", "b", "e", "sum"], "renamed": {"x": "a"}, "derive": {"sum": "x - d"}}
    check(written("new.yaml", records=records), against=old)
    assert capsys.readouterr().out.splitlines()[1] == (
        "The models keep 2 of their 4 sensors. Renamed: 'a to x'. New, and warming up: 'e'. "
        "Computed differently, and warming up: 'sum'. Dropped: 'c'."
    )
    with pytest.raises(MonitorError, match="ctl reset models"):
        check(written("new.yaml", records=BEFORE, detector={"method": "plain"}), against=old)
