"""A rig whose records follow on from one another, and which can be asked about its incidents."""

import json
import time
from collections import Counter

from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.state.snapshot import unseal_partition
from tests.support.rig import readings

FAULT, REPAIR = 40, 300
"""Enough records for an incident to become critical, and to resolve."""


class Plant:
    def __init__(self, rig, keys):
        self.rig, self.keys, self._rows = rig, keys, 0

    def send(self, count, shift=0.0, keys=None, age=0, others=None):
        """Send records for the keys, with `b` shifted, dated `age` seconds ago."""
        records = readings(keys or self.keys, count, first=self._rows, shift=shift)
        self._rows += count
        start = time.time() - age
        for number, record in enumerate(records):
            record["ts"] = start + (number - len(records)) * 1e-6
            for name, offset in (others or {}).items():
                record[name] += offset
        self.rig.send(records)

    def feed(self, *arguments, **options):
        self.send(*arguments, **options)
        self.rig.wait(self.rig.is_caught_up)

    def wait_until_live(self):
        """Wait until a first start has read its history, on every partition."""

        def is_live():
            records = [value for key, value in self.rig.raw("state") if key == b"p"]
            live = [it for it in (unseal_partition(data, 0) for data in records) if not it.history_until]
            return len({tuple(it.inputs) for it in live}) == self.rig.partitions

        self.rig.wait(is_live)

    def ctl(self, *arguments):
        command = ["ctl", *map(str, arguments), "-c", str(self.rig.config)]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def incidents(self, *arguments):
        self.rig.raw("incidents")  # waits for the markers of the latest commit
        return json.loads(self.ctl("incidents", "--json", *arguments))

    def changes(self, key):
        """Return the changes that were logged of a key's incidents, but for those that come with time."""
        entries = [entry for entry in self.rig.read("incidents") if entry["key"] == key]
        return [entry["change"] for entry in entries if entry["change"] not in ("updated", "blame_changed")]


def heard(receiver, status, severity="critical"):
    """Count by key what a webhook, or a receiver behind Alertmanager, has been sent."""
    alerts = [each.get("labels", {}) | each for each in receiver.alerts if each["status"] == status]
    return Counter(each.get("key", "") for each in alerts if each["severity"] == severity)
