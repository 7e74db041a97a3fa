"""A status registry over a real pipeline, and alerts to order, for the tests of what reads them."""

import time
import urllib.error
import urllib.request
from dataclasses import replace

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from monitor.core.entries import Entry
from monitor.core.types import Alert, Blame
from monitor.core.views import Tally
from monitor.detect.settings import DetectorSettings
from monitor.export.registry import StatusRegistry
from monitor.export.settings import HttpSettings
from monitor.pipeline.journal import Circumstances
from monitor.pipeline.pipeline import Pipeline
from monitor.records.settings import RecordsSettings
from monitor.simulate import FEATURES, START, Fleet

WARMUP = 400


class Watched:
    """Plays the loop's part: scores batches and posts them on a status registry."""

    def __init__(self, features=FEATURES, detector=None, records=None, **http):
        self.settings = HttpSettings(**{"listen": "127.0.0.1:0"} | http)
        self.registry = StatusRegistry("pumps", self.settings)
        detector = detector or DetectorSettings(warmup=WARMUP)
        self.pipeline = Pipeline(
            "pumps", RecordsSettings(features=features, **records or {}), detector, keeps_log=True
        )
        self.registry.attach(0, self.pipeline)
        self.registry.incidents.keep([])
        self.registry.vitals.consuming = True

    def feed(self, batch):
        with self.registry.lock:
            result = self.pipeline.process(batch)
            self.registry.observe(0, result, 0.002)
            now, tally = Circumstances(time.time_ns(), lambda alert: alert), Tally()
            self.registry.incidents.keep(self.pipeline.journal.write(result.scores.alerts, now))
            tally.count(result.batch, result.scores.status)
            self.registry.vitals.tally += tally
            self.registry.vitals.progress_at = time.monotonic()
        return result


def with_blockage(pumps=4, blocked=(1,), keys=None, features=FEATURES, **http):
    """Return a watched fleet in which the given pumps lost a third of their flow three records ago."""
    watched = Watched(features, **http)
    batch = Fleet(pumps, faults=()).take(605)
    batch.values.reshape(605, pumps, -1)[-3:, list(blocked), FEATURES.index("flow")] *= 0.67
    watched.feed(replace(batch, keys=keys or batch.keys, columns=features))
    return watched


def crowd(keys, **http):
    """Return a watched fleet of many keys, each with a score, made with as few records as can be."""
    watched = Watched(FEATURES[:2], DetectorSettings(method="plain", warmup=5), **http)
    batch = Fleet(keys, faults=()).take(8)
    watched.feed(replace(batch, columns=FEATURES[:2], values=np.ascontiguousarray(batch.values[:, :2])))
    return watched


def alert(key="pump-17", **changes):
    firing = Alert(f"p-{key}", "pumps", key, "process", "firing", "warning", "outlier", START, score=7.5)
    return replace(firing, **{"features": (Blame("flow", 21.4, 32.0, 0.9),)} | changes)


def resolved(firing, **changes):
    return replace(firing, **{"status": "resolved", "reason": "recovered", "ended_at": START + 1} | changes)


def entry(alert, at=START, **changes):
    """Return an entry that notifies. Unless the incident is new, receivers have heard of it."""
    is_open = alert.status == "firing"
    change = "resolved" if not is_open else "escalated" if alert.escalated else "opened"
    told = {"opened": None, "escalated": "warning", "resolved": alert.severity}[change]
    return replace(Entry(alert, change, at, at, notify=True, notified_before=told), **changes)


def get(url, **headers):
    """Return the status and the text."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Scrape:
    def __init__(self, address):
        self.text = get(f"{address}/metrics")[1]
        self.samples = [s for family in text_string_to_metric_families(self.text) for s in family.samples]

    def by(self, name, label):
        return {s.labels[label]: s.value for s in self.samples if s.name == f"outlier_monitor_{name}"}

    def value(self, name):
        return self.by(name, "monitor").popitem()[1]


def eventually(condition, seconds=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.05)
    return value
