"""Outside servers, as processes of a test's own."""

import subprocess
from contextlib import contextmanager

import yaml

from tests.support.registries import eventually, get
from tests.support.tools import ROOT, tool


@contextmanager
def running(folder, name, address, ready, *command):
    log = folder / f"{name}.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, cwd=ROOT) as process,
    ):

        def is_ready():
            assert process.poll() is None, log.read_text()
            try:
                return get(f"http://{address}{ready}")[0] == 200
            except OSError:
                return False

        try:
            eventually(is_ready, 180)
            yield
        finally:
            process.kill()


def written(path, content):
    path.write_text(yaml.safe_dump(content))
    return path


def alertmanager(folder, address, pager, group_wait="200ms"):
    """Run the real one with the shipped route, in which both receivers post to `pager`."""
    config = yaml.safe_load((ROOT / "deploy/alertmanager/alertmanager.yaml").read_text())
    config["route"] |= {"group_wait": group_wait, "group_interval": "500ms"}
    config["route"]["group_by"].append("route")
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": pager}]
    options = [
        f"--config.file={written(folder / 'alertmanager.yaml', config)}",
        f"--storage.path={folder}/am",
    ]
    options += [f"--web.listen-address={address}", "--cluster.listen-address="]
    return running(folder, "alertmanager", address, "/-/ready", tool("prometheus-alertmanager"), *options)
