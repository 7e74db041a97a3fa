"""What `make`, CI and the image install and compile."""

import json
import re
import subprocess
import sys
import tomllib
from importlib.metadata import version

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.tools import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOCK = (ROOT / "requirements.lock").read_text().splitlines()
NOT_COMPILED = """
import json, runpy, sys
from numba.extending import is_jitted
runpy.run_path("deploy/precompile.py")
folders = "monitor.records.", "monitor.pipeline."
modules = [module for name, module in list(sys.modules.items()) if name.startswith(folders)]
entries = [it for module in modules for it in vars(module).values() if is_jitted(it) and it.stats.cache_path]
print(json.dumps({it.__name__: bool(it.signatures) for it in entries}))
"""


def test_the_lock_holds_only_names_and_versions():
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", line) for line in LOCK)


def test_the_lock_satisfies_every_requirement_and_is_what_is_installed():
    pins = [pin for pin in map(Requirement, LOCK) if not pin.marker or pin.marker.evaluate()]
    locked = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    extras = [each for extra in PROJECT["optional-dependencies"].values() for each in extra]
    for wanted in map(Requirement, PROJECT["dependencies"] + extras):
        if wanted.name != PROJECT["name"]:
            assert locked.get(canonicalize_name(wanted.name), "") in wanted.specifier, f"make lock: {wanted}"
    for name in (canonicalize_name(Requirement(each).name) for each in PROJECT["dependencies"]):
        assert version(name) == locked[name]


def test_the_image_has_every_extra_that_a_config_can_ask_for():
    extras = re.search(r'"/source\[(.*)\]"', (ROOT / "deploy/Dockerfile").read_text())[1]
    assert set(extras.split(",")) == PROJECT["optional-dependencies"].keys() - {"dev", "bench"}


def test_precompiling_covers_every_kernel_of_the_records_and_the_pipeline():
    printed = subprocess.check_output([sys.executable, "-c", NOT_COMPILED], cwd=ROOT, timeout=300)
    is_compiled = json.loads(printed.splitlines()[-1])
    assert "take_in" in is_compiled and all(is_compiled.values()), is_compiled
