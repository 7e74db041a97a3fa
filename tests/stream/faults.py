"""Workers under load, with seeded faults. `python -m tests.stream.faults 300` runs the long form.

Several monitors run side by side on one broker, because a fault is mostly waiting. Every other one has its
key in a field, and each key's records scattered over all partitions.
"""

import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.core.alert_json import encode_alert
from monitor.core.command import Command
from monitor.export.scores import json_lines, score_table
from monitor.pipeline.pipeline import Pipeline
from monitor.stream.client.history import read_stretches, stretches_of
from monitor.stream.client.port import KafkaTrouble
from monitor.stream.control.commands import COMMAND_KEY
from tests.records.helpers import decode
from tests.stream import fault_worker
from tests.support.broker import Broker
from tests.support.rig import Rig, readings, wait_for

KEYS = [f"pump-{number}" for number in range(16)]
SESSION_SECONDS = 3
KINDS = {"kill": 10, "pause": 8, "leave": 5, "join": 5, "outage": 3, "edit": 3, "grow": 2, "broker": 0.5}
PATIENCE = 300
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([fault_worker.__name__])


def persist(call):
    """Another monitor's fault may have taken the broker away."""

    def attempt():
        with suppress(KafkaTrouble):
            return [call()]

    return wait_for(attempt, PATIENCE)[0]


class Storm:
    """One monitor, its feed and its faults."""

    broker_lock = threading.Lock()

    def __init__(self, folder, broker, seed, is_scattered):
        self.broker, self.is_scattered, self.random = broker, is_scattered, random.Random(seed)
        self.rig = Rig(
            broker.bootstrap,
            folder,
            4,
            kafka={"session_timeout": f"{SESSION_SECONDS}s", "client": "${CLIENT}"},
            records={"key": "machine" if is_scattered else None},
            detector={"sensitivity": "${SENSITIVITY}"},
            keys={"silence": False},
        )
        self.sent, self.done, self.workers = [], Counter(), []
        """Each record with its partition and offset."""
        self.sensitivities, self.edited_at = [1.0], []
        self.partitions, self._grown_at = 4, None
        self._spawned, self._calm = 0, threading.Event()

    def run(self, kinds):
        feeder = threading.Thread(target=self._feed)
        feeder.start()
        try:
            self._fill_up()
            for kind in kinds:
                self._await_progress()
                time.sleep(self.random.random() * 1.5)
                getattr(self, f"_{kind}")(self.random.choice(self.workers))
                self.done[kind] += 1
            self._await_progress()
            self._calm.set()
            feeder.join()
            wait_for(lambda: self._revive() or persist(self.rig.is_caught_up), PATIENCE)
            for worker in self.workers:
                worker.terminate()
            for worker in self.workers:
                worker.join(90)
        finally:
            self._calm.set()
            self._kill_all()

    def _kill(self, worker):
        worker.kill()
        worker.join()
        self.workers.remove(worker)
        self._spawn()

    def _pause(self, worker):
        with suppress(ProcessLookupError):
            os.kill(worker.pid, signal.SIGSTOP)
            time.sleep(SESSION_SECONDS + 1 + 3 * self.random.random())
            os.kill(worker.pid, signal.SIGCONT)

    def _leave(self, worker):
        worker.terminate()
        worker.join(90)
        assert not worker.is_alive(), worker.log
        self.workers.remove(worker)
        self._fill_up()

    def _join(self, worker):
        if len(self.workers) == 3:
            self._leave(worker)
        self._spawn()

    def _outage(self, _):
        """Leave a backlog in every partition."""
        self._kill_all()
        time.sleep(2 + 4 * self.random.random())
        self._fill_up()

    def _edit(self, _):
        """Crash, and come back with other settings. All that is in the scores topic by now had the old."""
        self._kill_all()
        self.edited_at.append(
            persist(lambda: stretches_of(self.rig.admin, f"{self.rig.name}.scores", edge="end"))
        )
        self.sensitivities.append(
            self.random.choice([it for it in (0.7, 1.0, 1.5) if it != self.sensitivities[-1]])
        )
        self._fill_up()

    def _grow(self, worker):
        """Add a partition or, if that has settled, go back to the direct route. Crash while keys move."""
        rig = self.rig
        if self._grown_at and not self.is_scattered:
            wait_for(lambda: self._committed() > self._grown_at + 5 * len(KEYS), PATIENCE)
            command = Command(f"route {len(self.sent)}", "reset route", time.time_ns() + 3600 * 10**9)
            order = [(f"{rig.name}.commands", 0, COMMAND_KEY, msgspec.json.encode(command))]
            persist(lambda: rig.client.writer().write(order))
            self._grown_at = None
        else:
            with self.broker_lock:
                rig.admin.grow(rig.topic, self.partitions + 1)
                wait_for(lambda: rig.admin.describe(rig.topic).partitions > self.partitions)
            self.partitions, self._grown_at = self.partitions + 1, len(self.sent)
        time.sleep(3 * self.random.random())
        self._kill(worker)

    def _broker(self, _):
        # Not `kill -9`. A single Kafka 4.3.1 node that starts after one may record transactions as complete
        # without writing their markers, and then no read_committed reader gets past them.
        with self.broker_lock:
            self.broker.stop(cleanly=True)
            self.broker.start()

    def _kill_all(self):
        while self.workers:
            (worker := self.workers.pop()).kill()
            worker.join()

    def _fill_up(self):
        while len(self.workers) < 2:
            self._spawn()

    def _spawn(self):
        self._spawned += 1
        log = self.rig.folder / f"{self.rig.name}-{self._spawned}.log"
        environment = {
            "CLIENT": self.random.choice(["kafka-python", "confluent"]),
            "SENSITIVITY": str(self.sensitivities[-1]),
        }
        # Some write every key within seconds, and the others only after events.
        arguments = self.rig.config, log, environment, self.random.choice([5.0, 900.0])
        (worker := PROCESSES.Process(target=fault_worker.work, args=arguments)).start()
        worker.log = log
        self.workers.append(worker)

    def _feed(self):
        scatter, offsets, partitions, stamp = random.Random(0), Counter(), 0, 0
        while not self._calm.wait(0.1):
            if partitions != self.partitions:
                partitions = self.partitions
                producer = self.rig.producer()
            row, stamp = len(self.sent) // len(KEYS), max(stamp + 1, time.time_ns() // 10**6)
            for number, record in enumerate(readings(KEYS, 1, first=row)):
                record["b"] += 300 * (number % 4 > 0 and (row + 11 * number) % 170 >= 165 and row > 60)
                key = record["machine"].encode()
                where = scatter.randrange(partitions) if self.is_scattered else zlib.crc32(key) % partitions
                producer.produce(self.rig.topic, json.dumps(record), key, where, timestamp=stamp)
                self.sent.append((record, where, offsets[where]))
                offsets[where] += 1
            producer.flush()

    def _revive(self):
        for worker in [worker for worker in self.workers if not worker.is_alive()]:
            # One that starts while the broker is down says so and exits, for its supervisor to try again.
            assert "cannot reach Kafka" in (log := worker.log.read_text()[-2000:]), f"{worker.log}: {log}"
            self._kill(worker)

    def _committed(self):
        self._revive()
        tps = [(self.rig.topic, partition) for partition in range(self.partitions)]
        marks = persist(lambda: self.rig.admin.committed_offsets(self.rig.name, tps))
        return sum(mark.offset for mark in (marks or {}).values())

    def _await_progress(self):
        """Let the next fault hit workers that are at work."""
        before = wait_for(self._committed, PATIENCE)
        wait_for(lambda: self._committed() > before, PATIENCE)

    def check(self):
        """Compare the output with one undisturbed pipeline's, byte for byte. Return the counts."""
        rig, topic = self.rig, f"{self.rig.name}.scores"
        wait_for(lambda: len(rig.raw("scores")) >= len(self.sent), PATIENCE)
        scores, edits = {}, [Counter() for _ in self.edited_at]
        for messages in read_stretches(rig.client, stretches_of(rig.admin, topic)):
            for offset, key, value in zip(messages.offsets, messages.keys, messages.values, strict=True):
                scores.setdefault(key.decode(), []).append(value)
                for counts, ends in zip(edits, self.edited_at, strict=True):
                    counts[key.decode()] += offset in ends.get((topic, messages.partition), ())
        expected_scores, expected_alerts = self._undisturbed(
            [*edits, Counter(dict.fromkeys(KEYS, len(self.sent)))]
        )
        count = sum(map(len, expected_alerts.values()))
        with suppress(AssertionError):
            wait_for(lambda: len(rig.raw("alerts")) >= count, 30)
        alerts = {}
        for key, value in rig.raw("alerts"):
            alerts.setdefault(key.decode(), []).append(value)
        for key in KEYS:
            for ours, expected in ((scores, expected_scores), (alerts, expected_alerts)):
                pairs = zip([*ours.get(key, []), None], [*expected.get(key, []), None], strict=False)
                assert not (wrong := next((it for it in pairs if it[0] != it[1]), None)), (rig.name, wrong)
        assert alerts.keys() == expected_alerts.keys()
        return self.done + Counter(records=len(self.sent), alerts=count)

    def _undisturbed(self, stops):
        """`stops` says, for each of the settings, how many records of each key had been scored by its end."""
        scores, alerts, snapshots, starts = {}, {}, {}, Counter()
        for sensitivity, stop in zip(self.sensitivities, stops, strict=True):
            sections = self.rig.sections | {
                "http": {},
                "kafka": {"bootstrap_servers": "kafka:1", "topic": "t"},
            }
            sections["detector"] = sections["detector"] | {"sensitivity": sensitivity}
            settings = Settings.model_validate(sections)
            pipeline = Pipeline(settings.name, settings.records, settings.detector)
            for key, snapshot in snapshots.items():
                pipeline.restore(key, snapshot)
            for number, key in enumerate(KEYS):
                if own := self.sent[number :: len(KEYS)][starts[key] : stop[key]]:
                    records, partitions, offsets = zip(*own, strict=True)
                    batch = decode(settings.records, records, keys=[key.encode()] * len(own))
                    batch.partition, batch.position = np.array(partitions, np.int32), np.array(offsets)
                    result = pipeline.process(batch)
                    scores.setdefault(key, []).extend(json_lines(score_table(result, "kafka")))
                    for alert in result.scores.alerts:
                        alerts.setdefault(key, []).append(
                            encode_alert(replace(alert, topic=self.rig.topic), log=settings.topics.incidents)
                        )
            snapshots, starts = {key: pipeline.snapshot(key) for key in pipeline.keys}, stop
        return scores, alerts


def survive(folder, plans, seed):
    """Run one monitor for each list of faults, check its output, and return the counts."""
    with Broker(folder / "kafka") as broker, ThreadPoolExecutor(len(plans)) as pool:
        storms = [Storm(folder, broker, f"{seed} {number}", number % 2) for number in range(len(plans))]
        list(pool.map(Storm.run, storms, plans))
        return sum((storm.check() for storm in storms), Counter())


if __name__ == "__main__":
    count, seed, monitors = map(int, sys.argv[1:] + ["300", "0", "6"][len(sys.argv) - 1 :])
    kinds = random.Random(seed).choices(list(KINDS), list(KINDS.values()), k=count)
    folder, started = Path(tempfile.mkdtemp(prefix="faults-")), time.monotonic()
    print(f"The workers' logs are in {folder}.", flush=True)
    counts = survive(folder, [kinds[number::monitors] for number in range(monitors)], seed)
    print(f"All output is exact, after {time.monotonic() - started:.0f} s: {dict(counts)}")
