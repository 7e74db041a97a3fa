"""`Detector` on arrays and frames, and the snapshots that it shares with the commands."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from monitor import Detector
from monitor.core.errors import MonitorError
from monitor.simulate import FEATURES, Fault, Fleet
from tests.analysis.histories import command

INSIDE_AN_INCIDENT = 2 * 505


@pytest.fixture(scope="module")
def frame():
    batch = Fleet(pumps=2, faults=[Fault(1, "blockage", 500, 530)]).take(700)
    batch.values[900, 2] = np.nan
    columns = {"pump": np.array(batch.keys)[batch.key], "time": batch.time.view("datetime64[ns]")}
    return pl.DataFrame(columns | dict(zip(FEATURES, batch.values.T, strict=True)), nan_to_null=True)


@pytest.fixture(scope="module")
def expected(frame):
    return Detector().process(frame.select(FEATURES).to_numpy(), frame["pump"].to_list(), frame["time"])


def as_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False)).set_index(np.arange(len(frame))[::-1])


def scored_by_the_command(frame, folder, *options):
    frame.write_csv(source := folder / "in.csv")
    columns = ["--key", "pump", "--time", "time", "--features", ",".join(FEATURES)]
    command("score", source, *columns, "--output", folder / "out.parquet", *options)
    return pl.read_parquet(folder / "out.parquet")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.cast({"pump": pl.Categorical}),
        as_pandas,
        lambda frame: as_pandas(frame).convert_dtypes(),
        lambda frame: as_pandas(frame).astype({"pump": "category"}),
    ],
)
def test_a_frame_gets_the_scores_of_its_array(frame, expected, convert):
    rows, detector = convert(frame), Detector()
    assert_array_equal(detector.process(rows, "pump", "time").score, expected.score)
    assert detector.features == FEATURES
    assert_array_equal(Detector(FEATURES).process(rows, rows["pump"], rows["time"]).score, expected.score)


def test_columns_are_matched_by_name(frame, expected):
    detector = Detector()
    detector.process(frame[:1000], "pump", "time")
    shuffled = frame[1000:].select(reversed(frame.columns)).with_columns(note=pl.lit("spare"))
    assert_array_equal(detector.process(shuffled, "pump", "time").score, expected.score[1000:])


def test_the_table_is_that_of_the_score_command(frame, tmp_path):
    table = Detector().process_table(frame, "pump", "time")
    assert table["incident"].drop_nulls().len() > 0
    assert table.equals(scored_by_the_command(frame, tmp_path))

    rows = as_pandas(frame)
    zoned = rows["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    joined = rows[["pump"]].join(Detector(FEATURES).process_table(rows, "pump", zoned))
    assert_array_equal(joined["score"], table["score"].to_numpy())
    assert (joined["time"] == zoned).all()


def test_a_number_and_its_text_are_one_key():
    X = np.random.default_rng(0).normal(size=(400, 2))
    spellings = [np.full(400, 7), np.full(400, 7, np.uint8), [7, 7.0, "7", np.float32(7)] * 100]
    spellings += [pl.Series([7.0] * 400), pd.Series([7] * 400, dtype="Int64")]
    detector = Detector(warmup=400)
    detector.process(X, ["7"] * 400)
    for keys in spellings:
        assert np.isfinite(detector.process(X, keys).score).all()


def test_whole_numbers_as_keys_give_the_scores_of_their_texts():
    random = np.random.default_rng(0)
    X, keys = random.normal(size=(5000, 2)), random.choice(np.array([-100, 3, 100], np.int8), 5000)
    assert_array_equal(Detector().process(X, keys).score, Detector().process(X, keys.astype(str)).score)


def test_the_detector_goes_on_from_the_commands_state_and_the_command_from_its(frame, expected, tmp_path):
    state, (first, second) = tmp_path / "state", (INSIDE_AN_INCIDENT, INSIDE_AN_INCIDENT + 20)
    before = scored_by_the_command(frame[:first], tmp_path, "--state", state)
    detector = Detector.load(state)
    between = detector.process_table(frame[first:second], "pump", "time")
    detector.save(state)
    after = scored_by_the_command(frame[second:], tmp_path, "--state", state)
    assert_array_equal(pl.concat([before, between, after])["score"].to_numpy(), expected.score)
    assert before["incident"][-1] == between["incident"][1] == after["incident"][1] is not None


def test_a_file_gives_its_method_and_refuses_another(frame, tmp_path):
    detector = Detector(method="plain")
    detector.process(frame, "pump", "time")
    detector.save(path := tmp_path / "state")
    assert Detector.load(str(path), sensitivity=2).settings.method == "plain"
    with pytest.raises(MonitorError, match="method: was 'plain'"):
        Detector.load(path, method="adaptive")


def test_models_of_derived_features_are_not_fed_raw_ones_by_mistake(frame, tmp_path):
    (config := tmp_path / "monitor.yaml").write_text("records: {derive: {flow: log(flow)}}")
    whole = scored_by_the_command(frame, tmp_path, "--config", config)
    scored_by_the_command(frame[:1000], tmp_path, "--config", config, "--state", state := tmp_path / "state")
    with pytest.raises(ValueError, match=r"log\(flow\)"):
        Detector.load(state)
    scores = Detector.load(state, derived=True).process(
        frame[1000:].with_columns(pl.col("flow").log()), "pump", "time"
    )
    assert scores.score == pytest.approx(whole["score"][1000:].to_numpy())


def test_modes_are_shared_with_a_config_and_cannot_be_left_out(frame, tmp_path):
    frame = frame.with_columns(gear=pl.int_range(pl.len()) // 100 % 2)
    (config := tmp_path / "monitor.yaml").write_text("records: {mode: {field: gear}}\ndetector: {warmup: 50}")
    whole = scored_by_the_command(frame, tmp_path, "--config", config)
    detector = Detector(warmup=50)
    detector.process(frame[:800], "pump", "time", modes="gear")
    detector.save(state := tmp_path / "state")
    rest = scored_by_the_command(frame[800:], tmp_path, "--config", config, "--state", state)
    assert rest["score"].equals(whole["score"][800:])
    with pytest.raises(ValueError, match="learned with them"):
        Detector.load(state).process(frame, "pump")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_goes_on_by_itself(frame, expected, duplicate):
    detector = duplicate(Detector())
    detector.process(frame[:INSIDE_AN_INCIDENT], "pump", "time")
    for each in (duplicate(detector), detector):
        scores = each.process(frame[INSIDE_AN_INCIDENT:], "pump", "time")
        assert_array_equal(scores.score, expected.score[INSIDE_AN_INCIDENT:])


def test_no_rows_give_no_scores(frame):
    assert len(Detector().process_table(frame[:0], "pump", "time")) == 0
    assert len(Detector().process(np.empty((0, 3)), []).score) == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda rows: (rows.drop("flow"), "pump"), "no column 'flow'"),
        (lambda rows: (rows.cast({"flow": pl.String}), "pump"), "'flow' holds String"),
        (lambda rows: (np.ones(6),), r"rows of 6 features, got the shape \(6,\)"),
        (lambda rows: (np.ones((2, 5)),), "rows of 6 features"),
        (lambda rows: (np.ones((2, 6)), "ab"), "an array has no column 'ab'"),
        (lambda rows: (rows, ["a"]), "expected 2, one for each row, got 1"),
        (lambda rows: (rows, pl.Series(["a", None])), "keys: row 1 has none"),
        (lambda rows: (rows, pl.Series([1.0, np.nan])), "keys: row 1 has none"),
        (lambda rows: (rows, pd.Series([1.0, np.nan])), "keys: row 1 has none"),
        (lambda rows: (rows, ["a", None]), "keys: row 1 has none"),
        (lambda rows: (rows, pd.Series([1, None], dtype="Int64")), "keys: row 1 has none"),
        (lambda rows: (rows, pd.Series(["a", None], dtype="string")), "keys: row 1 has none"),
        (lambda rows: (rows, "pump", [1, 2]), "expected a column of datetimes"),
        (lambda rows: (rows, "pump", None, ["on", "on"]), "learned without them"),
    ],
)
def test_a_mistake_is_named_and_teaches_nothing(frame, expected, arguments, cause):
    detector = Detector()
    detector.process(frame[:1000], "pump", "time")
    with pytest.raises(ValueError, match=cause):
        detector.process(*arguments(frame[:2]))
    assert_array_equal(detector.process(frame[1000:], "pump", "time").score, expected.score[1000:])


def test_the_library_loads_no_client_no_server_and_no_table_library():
    code = (
        "import sys, monitor; monitor.Gaussian(1); monitor.Detector().process([[1.0]]); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"kafka", "confluent_kafka", "prometheus_client", "http.server", "river", "polars"}
