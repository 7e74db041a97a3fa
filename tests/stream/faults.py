"""Workers under load, with seeded faults. `python -m tests.stream.faults 100` runs the long form."""

import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support.broker import Broker
from tests.support.rig import Rig, by_key, get, readings, wait_for

KEYS = [f"pump-{number}" for number in range(24)]
SESSION_SECONDS = 3
KINDS = {"kill": 5, "pause": 5, "leave": 3, "join": 3, "broker": 1}


class Storm:
    def __init__(self, rig, broker, seed, clients):
        self.rig, self.broker, self.clients = rig, broker, clients
        self.random = random.Random(seed)
        self.records, self.done = [], Counter()
        self.workers = [self._spawn(), self._spawn()]
        self._calm = threading.Event()

    def run(self, kinds):
        wait_for(lambda: all(get(worker, "/readyz")[0] == 200 for worker in self.workers), 300)
        feeder = threading.Thread(target=self._feed)
        feeder.start()
        try:
            for kind in kinds:
                self._await_progress()
                time.sleep(self.random.random() * 1.5)
                getattr(self, kind)(self.random.choice(self.workers))
                self.done[kind] += 1
            self._await_progress()
        finally:
            self._calm.set()
            feeder.join()
        wait_for(self.rig.is_caught_up, 180)

    def kill(self, worker):
        worker.kill()
        worker.wait()
        self.workers[self.workers.index(worker)] = self._spawn()

    def pause(self, worker):
        worker.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + 1 + 4 * self.random.random())
        worker.send_signal(signal.SIGCONT)

    def leave(self, worker):
        worker.terminate()
        worker.wait(90)
        self.workers.remove(worker)
        if len(self.workers) < 2:
            self.workers.append(self._spawn())

    def join(self, worker):
        if len(self.workers) == 3:
            self.leave(worker)
        self.workers.append(self._spawn())

    def broker_restart(self, _):
        # A single node that is killed keeps what it acknowledged, since the page cache outlives it.
        self.broker.stop(cleanly=self.random.random() < 0.5)
        self.broker.start()

    def _spawn(self):
        return self.rig.spawn(CLIENT=self.random.choice(self.clients))

    def _feed(self):
        self.rig.writer = self.rig.client.writer(timeout=180)
        while not self._calm.wait(0.05):
            row = len(self.records) // len(KEYS)
            part = readings(KEYS, 2, first=row, faults=[n for n in (row, row + 1) if n % 150 >= 145])
            self.rig.send(part)
            self.records += part

    def _await_progress(self):
        """Let the next fault hit workers that are at work, and notice one that died by itself."""

        def committed():
            for worker in [worker for worker in self.workers if worker.poll() is not None]:
                # One that starts while the broker is down says so and exits, for its supervisor to try again.
                assert "cannot reach Kafka" in (log := worker.log.read_text()[-2000:]), log
                self.kill(worker)
            marks = self.rig.admin.committed_offsets(
                self.rig.name, [(self.rig.topic, p) for p in range(self.rig.partitions)]
            )
            return sum(mark.offset for mark in (marks or {}).values())

        before = wait_for(committed, 180)
        wait_for(lambda: committed() > before, 180)


def survive(folder, kinds, seed, clients=("kafka-python", "confluent"), repartition=False):
    """Run the faults, compare the output with an undisturbed `score`, and return the counts."""
    with Broker(folder / "kafka") as broker:
        rig = Rig(
            broker.bootstrap,
            folder,
            4,
            kafka={"session_timeout": f"{SESSION_SECONDS}s", "client": "${CLIENT}"},
            records={"key": "machine" if repartition else None},
            keys={"silence": False},
        )
        try:
            storm = Storm(rig, broker, seed, clients)
            storm.run([kind.replace("broker", "broker_restart") for kind in kinds])
            # Offsets can show before the rest of their transaction, or behind a paused worker's open one.
            scores = rig.read("scores", at_least=len(storm.records))
            alerts = rig.read("alerts", at_least=sum(map(len, _incidents_in(scores).values())))
        finally:
            rig.close()
    expected = rig.score(storm.records)
    assert len({(row["partition"], row["offset"]) for row in scores}) == len(scores) == len(storm.records)
    assert by_key(scores) == by_key(expected)
    assert _incidents(alerts) == _incidents_in(expected)
    assert {alert["id"] for alert in alerts if alert["kind"] == "process"} == {
        row["incident"] for row in scores
    } - {None}
    return {"faults": dict(storm.done), "records": len(scores), "alerts": len(alerts)}


def _incidents(alerts):
    """Return the order in which each key's incidents fired and resolved."""
    stories = {}
    for alert in alerts:
        if alert["kind"] == "process":
            stories.setdefault(alert["key"], []).append(alert["status"])
    return stories


def _incidents_in(scores):
    stories, open_now = {}, {}
    for row in scores:
        before, open_now[row["key"]] = open_now.get(row["key"]), row["incident"]
        if before != row["incident"]:
            stories.setdefault(row["key"], []).extend(
                ["resolved"] * bool(before) + ["firing"] * bool(row["incident"])
            )
    return stories


if __name__ == "__main__":
    count, seed = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    kinds = random.Random(seed).choices(list(KINDS), list(KINDS.values()), k=count)
    folder = Path(tempfile.mkdtemp(prefix="faults-"))
    print(f"The workers' logs are in {folder}.", flush=True)
    print(survive(folder, kinds, seed, repartition=seed % 2))
