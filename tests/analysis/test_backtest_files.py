"""`backtest` as a command: what it reads, what it writes and what it refuses."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from monitor.core.errors import MonitorError
from monitor.simulate import Fleet
from monitor.state.archive import models_in, read_archive
from tests.analysis.histories import command, cut, figures, pipeline_for, write_fleet

DATA = Path("fleet.csv")
COLUMNS = ["--key", "pump", "--time", "time", "--label", "fault"]


@pytest.fixture
def fleet():
    batch = Fleet(pumps=2, healthy=500).take(1000)
    write_fleet(DATA, batch)
    return batch


def test_several_files_and_a_pipe_are_one_history(fleet):
    whole = figures(DATA, *COLUMNS)
    parts = [write_fleet(Path(f"{at}.csv"), part) for at, part in enumerate(cut(fleet, 700))]
    assert whole["incidents"] > 0
    assert figures(*parts, *COLUMNS) == whole | {"source": "0.csv, 1.csv, 2.csv"}
    piped = [sys.executable, "-m", "monitor", "backtest", "-", "--json", *COLUMNS]
    assert json.loads(subprocess.check_output(piped, input=DATA.read_bytes())) == whole | {"source": "-"}


def test_the_label_is_never_a_feature(fleet):
    assert "fault" not in figures(DATA, *COLUMNS)["features"]
    with pytest.raises(MonitorError, match="label"):
        figures(DATA, *COLUMNS, "--features", "flow,fault")


def test_a_saved_baseline_spares_the_warm_up():
    fleet = Fleet(pumps=2, faults=())
    write_fleet(DATA, history := fleet.take(600))
    command("backtest", DATA, *COLUMNS, "--features", ",".join(history.columns), "--save-baseline", "models")
    later = fleet.take(20)
    warm, veteran = pipeline_for(later, models_in(read_archive(Path("models")))), pipeline_for(later)
    veteran.process(history)
    np.testing.assert_allclose(warm.process(later).scores.distance, veteran.process(later).scores.distance)


@pytest.mark.parametrize("option", ["--report", "--save-baseline"])
def test_the_input_is_never_overwritten_and_another_file_only_by_force(fleet, option):
    before, notes = DATA.read_bytes(), Path("notes.txt")
    with pytest.raises(MonitorError, match="also uses"):
        command("backtest", DATA, *COLUMNS, option, DATA, "--force")
    notes.write_bytes(b"mine")
    with pytest.raises(MonitorError, match="--force"):
        command("backtest", DATA, *COLUMNS, option, notes)
    assert (DATA.read_bytes(), notes.read_bytes()) == (before, b"mine")
    command("backtest", DATA, *COLUMNS, option, notes, "--force")
    assert notes.read_bytes() != b"mine"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_largest_float_as_a_reading_overflows_nothing(fleet):
    fleet.values[[100, 1200, 1202], 1] = np.finfo(float).max
    command("init", write_fleet(DATA, fleet))
    found = figures(
        DATA, "--config", "monitor.yaml", "--label", "fault", "--compare", "--report", "report.html"
    )
    assert found["records"]["scored"] == 1200


def test_a_report_replaces_an_earlier_one(fleet):
    for method in ("adaptive", "plain"):
        command("backtest", DATA, *COLUMNS, "--report", "report.html", "--method", method)
        assert f'"method":"{method}"' in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", [], "is empty"),
        ("a,b\n", [], "no rows"),
        ("a,b\n1.5,2.5\n", [], "no key has more than 1 record"),
        ("a,b\n1.5,2.5\n", ["--label", "fault"], "'fault'"),
        ('{"a": 1.5}\n{"a": 2}\n{"a": 1}\n', ["--label", "fault", "--warmup", "2"], "'fault'"),
        ("a,fault\n1.5,\n2,\n1,\n", ["--label", "fault", "--warmup", "2"], "'fault'"),
        ("a,b\n1.5,2.5\n", ["--budget", "few"], "such as 2/day"),
        ("a,b\n1.5,2.5\n", ["--since", "7d"], "for a topic"),
        ("a,b\n1.5,2.5\n", ["--report", "nowhere/report.html"], "folder is missing"),
    ],
)
def test_a_hopeless_request_gets_one_line_that_names_the_cause(content, options, cause):
    DATA.write_text(content)
    with pytest.raises(MonitorError, match=cause) as error:
        command("backtest", DATA, *options)
    assert "\n" not in str(error.value)


def test_a_backtest_starts_from_the_configs_baseline_if_that_suits_it(tmp_path):
    fleet, config = Fleet(pumps=2, faults=()), tmp_path / "warm.yaml"
    before, after = (write_fleet(tmp_path / f"{steps}.csv", fleet.take(steps)) for steps in (900, 500))
    config.write_text(
        f"records: {{key: pump, time: time, ignore: [fault]}}\nstate: {{baseline: {tmp_path}/b.state}}"
    )
    assert figures(before, "-c", config, "--save-baseline", "b.state")["baseline"] is None
    warm = figures(after, "-c", config, "--report", "warm.html")
    assert (warm["baseline"], warm["keys_from_baseline"], warm["records"]["scored"]) == ("b.state", 2, 1000)
    assert figures(after, "-c", config, "--features", "flow,vibration")["records"]["scored"] == 1000
    for options in (["--no-baseline"], ["--method", "plain"]):
        cold = figures(after, "-c", config, *options)
        assert cold["baseline"] is None and cold["records"]["warming"] > 0
