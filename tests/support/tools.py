"""Find the outside programs that install-tools.sh fetches."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.skip import lacking

ROOT = Path(__file__).parents[2]


def tool(name):
    """Return the program's path, or skip the test."""
    places = os.pathsep.join([str(ROOT / ".cache/tools/bin"), os.environ["PATH"]])
    return shutil.which(name, path=places) or lacking(
        f"{name} is missing: run tests/support/install-tools.sh"
    )


def run_tool(name, *arguments, **options):
    """Return what the program printed, or fail the test with it."""
    done = subprocess.run([tool(name), *arguments], capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
