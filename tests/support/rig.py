"""A monitor on a real broker, with topics of its own, and what a test needs to feed and read it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import closing, contextmanager
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import yaml
from confluent_kafka import Producer
from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition

from monitor.cli.service import serve_monitor
from monitor.config.settings import load_settings
from monitor.export.registry import StatusRegistry
from monitor.stream.client.connect import connect
from monitor.stream.client.history import read_stretches, stretches_of
from monitor.stream.client.watchdog import in_background
from monitor.stream.settings import KafkaSettings
from tests.support.broker import free_port

COMMAND = [sys.executable, "-m", "monitor"]
FEATURES = ["a", "b", "c"]
START = 1_700_000_000


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


def readings(keys, count, seed=0, first=0, faults=(), shift=0.0):
    """Return `count` records for each key, interleaved. At the rows in `faults`, `b` is far off."""
    random = np.random.default_rng([seed, first])
    return [
        {"machine": key, "ts": START + row}
        | dict(
            zip(
                FEATURES,
                (random.normal([0, shift + 300 * (row in faults), 0])).tolist(),
                strict=True,
            )
        )
        for row in range(first, first + count)
        for key in keys
    ]


class Rig:
    def __init__(self, bootstrap, folder, partitions=1, **sections):
        self.name = f"t{uuid.uuid4().hex[:10]}"
        self.topic, self.folder, self.partitions = f"sensors-{self.name}", folder, partitions
        self.config = folder / f"{self.name}.yaml"
        self.sections = {
            "name": self.name,
            "kafka": {"bootstrap_servers": bootstrap, "topic": self.topic, "session_timeout": "6s"},
            "records": {"time": "ts", "features": FEATURES},
            "detector": {"warmup": 50},
            "alerts": {"scores_topic": f"{self.name}.scores"},
            "http": {"listen": "127.0.0.1:${PORT:-0}"},
        }
        self.configure(**sections)
        self.bootstrap = bootstrap
        self.client = connect(
            KafkaSettings(bootstrap_servers=bootstrap, topic=self.topic, client="confluent")
        )
        self.admin, self.writer = self.client.admin(), self.client.writer()
        self.create(self.topic, partitions)
        self.processes = []

    def configure(self, **sections):
        """Change settings. None removes one."""
        for name, section in sections.items():
            merged = self.sections.get(name, {}) | section
            self.sections[name] = {key: value for key, value in merged.items() if value is not None}
        self.config.write_text(yaml.safe_dump(self.sections))

    def create(self, topic, partitions=1, **configs):
        self.admin.create(topic, partitions, 1, {name.replace("_", "."): it for name, it in configs.items()})
        wait_for(lambda: self.admin.describe(topic))

    def send(self, records, key="machine", partition=None):
        """Send dicts as JSON, keyed by one of their fields, or pairs of bytes as they are."""
        pairs = (
            (key and record[key].encode(), json.dumps(record).encode())
            if isinstance(record, dict)
            else record
            for record in records
        )
        where = partition if callable(partition) else lambda _: partition
        self.writer.write((self.topic, where(row), *pair) for row, pair in enumerate(pairs))

    def producer(self):
        """A producer of the test's own, which can set timestamps and waits out an outage."""
        options = {"enable.idempotence": True, "linger.ms": 0, "message.timeout.ms": 0, "log_level": 0}
        return Producer({"bootstrap.servers": self.bootstrap} | options)

    def raw(self, suffix):
        """Return the committed keys and values of one of the monitor's topics."""
        if not self.admin.describe(topic := f"{self.name}.{suffix}"):
            return []
        # A commit returns just before its markers land. A transaction that stays open is not waited out.
        places, deadline = list(stretches_of(self.admin, topic)), time.monotonic() + 2
        wait_for(
            lambda: (
                self.admin.offsets(places, "committed_end") == self.admin.offsets(places, "end")
                or time.monotonic() > deadline
            )
        )
        found = read_stretches(self.client, stretches_of(self.admin, topic))
        return [pair for messages in found for pair in zip(messages.keys, messages.values, strict=True)]

    def read(self, suffix, at_least=0):
        if at_least:
            wait_for(lambda: len(self.raw(suffix)) >= at_least)
        return [json.loads(value) for _, value in self.raw(suffix)]

    def is_caught_up(self):
        for topic in filter(self.admin.describe, (self.topic, f"{self.name}.repartition")):
            ends = {place: offsets.stop for place, offsets in stretches_of(self.admin, topic).items()}
            marks = self.admin.committed_offsets(self.name, ends) or {}
            # The repartition topic has offsets only once it is used.
            unread = -1 if topic == self.topic else 0
            if any((marks[place].offset if place in marks else unread) < end for place, end in ends.items()):
                return False
        return True

    @contextmanager
    def running(self):
        """Run the monitor in this process, which spares each test the imports. Yield its status registry."""
        settings, stop = load_settings(self.config), threading.Event()
        registry = StatusRegistry(settings.name, settings.http)
        self.outcome: Future = in_background(lambda: serve_monitor(settings, stop, registry))
        try:
            yield registry
        finally:
            stop.set()
            self.outcome.result(60)

    def wait(self, condition):
        """Wait beside a monitor that is `running`, and fail at once if it does."""
        return wait_for(lambda: (self.outcome.done() and self.outcome.result()) or condition())

    def catch_up(self):
        with self.running() as registry:
            self.wait(lambda: registry.vitals.commits and self.is_caught_up())
        return registry

    def refusal(self):
        """Run the monitor, and return the message with which it stops."""
        try:
            with self.running():
                self.wait(lambda: False)
        except AssertionError:
            raise
        except Exception as error:
            return str(error)

    def spawn(self, *arguments, **environment):
        port = free_port()
        log = self.folder / f"{self.name}-{len(self.processes)}.log"
        with log.open("w") as output:
            command = [*COMMAND, "run", "--config", self.config, *arguments]
            environment = os.environ | {"PORT": str(port)} | environment
            process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        process.port, process.log = port, log
        self.processes.append(process)
        return process

    def command(self, *arguments):
        return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=180)

    def score(self, records, *options):
        """Return what `score` makes of the same records, with the same config."""
        source, target = self.folder / f"{self.name}.jsonl", self.folder / f"{self.name}.scores.jsonl"
        source.write_text("".join(json.dumps(record) + "\n" for record in records))
        done = self.command(
            "score", source, "--config", self.config, "--key", "machine", "--output", target, *options
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in target.read_text().splitlines()]

    def operator(self):
        """Kafka's own tools, for what the monitor never does."""
        return closing(KafkaAdminClient(bootstrap_servers=self.bootstrap))

    def move_offset(self, offset, partition=0):
        with self.operator() as admin:
            moved = {TopicPartition(self.topic, partition): OffsetAndMetadata(offset, "", -1)}
            wait_for(
                lambda: all(it.errno == 0 for it in admin.alter_group_offsets(self.name, moved).values())
            )

    def close(self):
        for process in self.processes:
            process.send_signal(signal.SIGKILL)
            process.wait()


def get(process, path):
    """Return the status and text of a page, or (None, "") if nobody listens."""
    try:
        with urlopen(f"http://127.0.0.1:{getattr(process, 'port', process)}{path}", timeout=10) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def by_key(scores):
    """Return each key's rows in order, without what differs between a file and a topic."""
    found = {}
    for row in scores:
        same = {name: it for name, it in row.items() if name not in ("row", "partition", "offset")}
        found.setdefault(row["key"], []).append(same | {"incident": bool(row["incident"])})
    return found
