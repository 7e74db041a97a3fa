"""A write that fails or is interrupted leaves no half file, and no traceback."""

import os
import resource
import signal
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "monitor"]
ROWS = "a,b\n" + "".join(f"{at * 7 % 11}.5,{at * 5 % 13}.5\n" for at in range(400))


def _full_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize(
    "words",
    ["init in.csv -o new", "score in.csv -o old", "score in.csv -o new.parquet", "score in.csv",
     "backtest in.csv --force --report old"],
)  # fmt: skip
def test_a_full_disk_leaves_everything_as_it_was(tmp_path, words):
    (tmp_path / "in.csv").write_text(ROWS)
    (tmp_path / "old").write_text("old")
    with (tmp_path / "printed").open("w") as printed:
        done = subprocess.run(
            [*COMMAND, *words.split()], cwd=tmp_path, stdout=printed, stderr=subprocess.PIPE, text=True,
            preexec_fn=_full_disk,
        )  # fmt: skip
    assert (done.returncode, done.stderr.splitlines()[-1][:6]) == (1, "error:")
    assert "Traceback" not in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "old", "printed"]
    assert (tmp_path / "old").read_text() == "old"


def test_a_terminal_that_lacks_a_letter_gets_an_escape(tmp_path):
    (tmp_path / "in.csv").write_text(ROWS.replace("a", "ä"), encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"\\xe4" in subprocess.check_output([*COMMAND, "init", "in.csv"], cwd=tmp_path, env=environment)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_output(tmp_path, number):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "score", "-", "-o", "new"], cwd=tmp_path, text=True, **pipes) as process:
        while not any(path.stat().st_size for path in tmp_path.rglob("new")):
            process.stdin.write(ROWS)
            process.stdin.flush()
        process.send_signal(number)
        assert process.wait() == 128 + number
        assert "Traceback" not in process.stderr.read()
    assert not list(tmp_path.iterdir())
