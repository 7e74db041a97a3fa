"""The examples in docstrings, in the library's page and in the tutorial."""

import doctest
import os
import re
import subprocess
import sys
import uuid
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.broker import free_port
from tests.support.rig import get, wait_for

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("monitor/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_a_modules_examples_hold(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted and not failed


def test_the_librarys_examples_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(
        "".join(blocks("library.md", "pycon")), {}, "library", "", 0
    )
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


def test_the_tutorial_leads_from_an_export_to_a_live_monitor(bootstrap, tmp_path):
    topic, port, pager_port = f"pumps-{uuid.uuid4().hex[:8]}", free_port(), free_port()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
    script = "".join(blocks("tutorial.md", "sh"))
    # The tests share a broker, so this one needs a topic and a port of its own.
    for theirs, ours in {
        "make kafka\n": "",
        "127.0.0.1:9092": bootstrap,
        "--topic pumps": f"--topic {topic}",
        ":9464": f":{port}",
        ":9000": f":{pager_port}",
        ", 9000)": f", {pager_port})",
        "python pager.py\n": "",
    }.items():
        assert theirs in script
        script = script.replace(theirs, ours)
    before, run, after = re.split(r"^(outlier-monitor run .*)", script, flags=re.MULTILINE)

    printed = subprocess.check_output(["sh", "-ec", before], timeout=300, **shell)
    assert "faults caught" in printed and "sensitivity: " in printed
    assert (tmp_path / "report.html").exists()
    written = int(re.search(r"Wrote ([\d,]+) records\.", printed)[1].replace(",", ""))

    def scored():
        assert monitor.poll() is None
        found = re.search(r'records_total\{.*outcome="scored".*\} (\S+)', get(port, "/metrics")[1])
        return found and float(found[1])

    with (
        subprocess.Popen([sys.executable, "pager.py"], stdout=subprocess.PIPE, **shell) as pager,
        subprocess.Popen(["sh", "-c", f"exec {run}"], **shell) as monitor,
    ):
        try:
            # All of them, because the baseline spares the warm-up.
            wait_for(lambda: scored() == written)
            wait_for(lambda: re.search(r"notifications_total.* [1-9]", get(port, "/metrics")[1]))
            printed = subprocess.check_output(["sh", "-ec", after], timeout=120, **shell)
        finally:
            monitor.terminate()
            pager.terminate()
        (page,) = pager.stdout.read().splitlines()
    incident = re.fullmatch(r"(\w+) firing critical pump-\d+: .*, expected .*", page)[1]
    assert re.search(rf"^{incident} .* open +critical +yes ", printed, re.MULTILINE)
    assert "<- opened" in printed and f"Confirmed {incident}" in printed
    assert "recovered" in printed
    assert "pump-12" in printed and "vibration" in printed
    assert monitor.returncode == 0
