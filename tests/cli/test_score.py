import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from monitor import Detector
from monitor.cli.main import app
from monitor.core.errors import MonitorError

COMMAND = [sys.executable, "-m", "monitor", "score"]
OPTIONS = ["--key", "unit", "--time", "ts", "--warmup", "100"]
VALUES = np.random.default_rng(0).normal(size=(1000, 3))
VALUES[801:841:2, 1] += 12
KEYS = ["=cmd()", "b"] * 500
TIMES = (1_700_000_000_000 + 250 * np.arange(1000)).astype("datetime64[ms]")
HEADER = "unit,ts,x1,x2,x3\n"
LINES = [
    f"{key},{1_700_000_000 + at / 4},{','.join(map(repr, row))}\n"
    for at, (key, row) in enumerate(zip(KEYS, VALUES.tolist(), strict=True))
]


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("monitor.cli.file_options.show_notes", lambda: None)
    (tmp_path / "in.csv").write_text(HEADER + "".join(LINES))


def score(*arguments):
    result = CliRunner().invoke(app, ["score", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_numbers_are_exactly_the_librarys_and_the_incident_is_listed():
    result = score("in.csv", *OPTIONS)
    rows, expected = rows_of(result.stdout), Detector(warmup=100).process(VALUES, KEYS, TIMES)
    for column in ("distance", "score"):
        np.testing.assert_array_equal(
            [float(row[column] or "nan") for row in rows], getattr(expected, column)
        )
    assert [row["row"] for row in rows] == list(map(str, range(1000)))
    assert [row["time"] for row in rows[:2]] == ["2023-11-14T22:13:20Z", "2023-11-14T22:13:20.250000Z"]
    assert (rows[805]["outlier"], rows[805]["top_feature"]) == ("true", "x2")
    assert "1,000 records of 2 keys: 800 scored, 200 warming" in result.stderr
    assert "incident: x2 was" in result.stderr


def test_every_output_format_holds_the_same_rows_and_only_csv_guards_text():
    for name in ("o.csv.gz", "o.jsonl", "o.parquet"):
        score("in.csv", *OPTIONS, "--output", name)
    text, lines, parquet = (
        pl.read_csv("o.csv.gz", infer_schema_length=None),
        pl.read_ndjson("o.jsonl", infer_schema_length=None),
        pl.read_parquet("o.parquet"),
    )
    assert text["score"].to_list() == lines["score"].to_list() == parquet["score"].to_list()
    assert [each["key"][0] for each in (text, lines, parquet)] == ["'=cmd()", "=cmd()", "=cmd()"]
    assert parquet["time"][0] == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)


def test_a_rejected_row_keeps_its_place_and_is_explained(tmp_path):
    (tmp_path / "in.csv").write_text(HEADER + "".join([*LINES[:2], "b,1700000000,,oops,\n", *LINES[2:5]]))
    result = score("in.csv", *OPTIONS)
    assert [row["status"] for row in rows_of(result.stdout)][1:4] == ["warming", "bad_value", "warming"]
    assert "row 2: x2: expected a number, got 'oops'" in result.stderr


def test_a_word_in_one_field_is_counted_and_its_row_goes_on(tmp_path):
    (tmp_path / "in.csv").write_text(HEADER + "".join([*LINES[:2], "b,1700000000,1,ERR,3\n", *LINES[2:5]]))
    result = score("in.csv", *OPTIONS)
    assert {row["status"] for row in rows_of(result.stdout)} == {"warming"}
    assert "1 row had a reading that is no number." in result.stderr


@pytest.mark.parametrize("assembled", [False, True])
def test_two_runs_with_a_state_file_equal_one(tmp_path, assembled):
    (tmp_path / "a.csv").write_text(HEADER + "".join(LINES[:809]))
    (tmp_path / "b.csv").write_text(HEADER + "".join(LINES[809:]))
    (tmp_path / "c.yaml").write_text(
        "records: {assemble: {window: 1s, aggregate: mean}}" if assembled else ""
    )
    whole, first, second = (
        rows_of(score(name, *OPTIONS, "--config", "c.yaml", "--state", state).stdout)
        for name, state in (("in.csv", "one"), ("a.csv", "two"), ("b.csv", "two"))
    )
    assert second[0]["row"] == ("" if assembled else "0")
    assert [row | {"row": ""} for row in first + second] == [row | {"row": ""} for row in whole]
    assert any(row["incident"] for row in second)


@pytest.mark.parametrize(
    "options",
    [["-o", "in.csv"], ["-o", "link.csv"], ["--state", "./in.csv"], ["-o", "new", "--state", "new"]],
    ids=" ".join,
)
def test_no_input_is_overwritten(tmp_path, options):
    (tmp_path / "link.csv").hardlink_to("in.csv")
    with pytest.raises(MonitorError, match="also uses"):
        score("in.csv", *options)
    assert (tmp_path / "in.csv").read_text() == HEADER + "".join(LINES)


def test_a_failed_run_leaves_the_old_output_and_no_state(tmp_path):
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(MonitorError, match=r"other\.csv has no column"):
        score("in.csv", "other.csv", "-o", "out.csv", "--state", "state")
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "other.csv", "out.csv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "magic"], "--method: expected 'adaptive' or 'plain'"),
        (["--warmup", "1"], "--warmup: "),
        (["--features", "x1,x1"], "named twice"),
        (["--features", "unit"], "no row could be scored"),
        (["--encoding", "klingon"], "--encoding: "),
        (["-o", "nowhere/out.csv"], "cannot write"),
    ],
)
def test_a_mistake_gets_one_line(options, message):
    with pytest.raises(MonitorError, match=message):
        score("in.csv", *options)


def test_a_pipe_is_scored_while_it_is_still_open():
    with subprocess.Popen(
        [*COMMAND, "-", *OPTIONS], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        for start, stop in ((0, 30), (30, 31)):
            records = [{"unit": "a", "ts": at, "x": at % 7} for at in range(start, stop)]
            process.stdin.write("".join(f"{json.dumps(record)}\n" for record in records).encode())
            process.stdin.flush()
            lines = [process.stdout.readline() for _ in range(stop - start + (start == 0))]
            assert lines[-1].startswith(b"%d,a," % (stop - 1))
    assert process.returncode == 0


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*COMMAND, "in.csv", "-o", "out.csv"], stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal says that the other side has closed
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    assert process.returncode == 0
    assert b"100%" in shown
