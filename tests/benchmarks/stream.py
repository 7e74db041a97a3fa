"""`run` on a real broker, with the default detector and guarantees.

`python -m tests.benchmarks.stream PART...` picks among the parts that `main` lists. The part `soak` takes
30 minutes, and runs only when named.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import Producer

from monitor.config.settings import load_settings
from monitor.core.types import Batch
from monitor.pipeline.file import save_state
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.registry import ESTABLISHED_RECORDS
from tests.support.broker import Broker
from tests.support.rig import Rig, get, wait_for

CLIENTS = ("kafka-python", "confluent")
QUIX = Path(__file__).parents[2] / ".venv-quix" / "bin" / "python"


class Plant:
    """Healthy, correlated readings with four decimals, from a pool so that feeding costs little."""

    def __init__(self, keys, features, pool=50_021):
        self.keys = [f"machine-{number:05}".encode() for number in range(keys)]
        self.features = [f"f{number}" for number in range(features)]
        self.random = np.random.default_rng(keys + features)
        self.mixing = np.eye(features) + self.random.normal(size=(features, features)) / features
        self.pool = [self.payload(row) for row in self.values(pool)]

    def values(self, rows):
        return (50 + self.random.normal(size=(rows, len(self.features))) @ self.mixing).round(4)

    def payload(self, row):
        return msgspec.json.encode(dict(zip(self.features, row.tolist(), strict=True)))

    def records(self, start, stop):
        picks = self.random.integers(len(self.pool), size=stop - start).tolist()
        return [(self.keys[n % len(self.keys)], self.pool[pick]) for n, pick in zip(count(start), picks)]

    def fill(self, rig, records):
        for start in range(0, records, 100_000):
            rig.send(self.records(start, min(records, start + 100_000)))

    @contextmanager
    def backlog(self, rig, records):
        """Write records in one transaction, so that they all appear at once, when the block ends."""
        options = {"transactional.id": rig.name, "transaction.timeout.ms": 600_000}
        producer = Producer({"bootstrap.servers": rig.bootstrap, "partitioner": "murmur2_random"} | options)
        producer.init_transactions()
        producer.begin_transaction()
        for start in range(0, records, 50_000):
            for key, value in self.records(start, min(records, start + 50_000)):
                producer.produce(rig.topic, value, key)
            producer.flush()
        yield
        producer.commit_transaction()

    def warm(self, rig):
        """Leave a trained model for each key in the state topic."""
        settings, names = load_settings(rig.config), [key.decode() for key in self.keys]
        pipeline = Pipeline(settings.name, settings.records, settings.detector, settings.keys)
        rows = settings.detector.warmup_for(len(self.features)) + 100
        for start in range(0, len(names), 100):
            some = names[start : start + 100]
            codes = np.repeat(np.arange(len(some), dtype=np.int32), rows)
            pipeline.process(Batch.of(self.features, self.values(len(codes)), some, codes))
        save_state(baseline := rig.folder / "baseline", pipeline, 0)
        rig.configure(state={"baseline": str(baseline)})
        self.fill(rig, ESTABLISHED_RECORDS * len(self.keys))
        process = rig.spawn()
        wait_for(lambda: metric(process, "keys") == len(self.keys) and rig.is_caught_up(), 300)
        stop(process)
        rig.configure(state={"baseline": None})
        baseline.unlink()


@contextmanager
def rigged(bootstrap, plant, client=CLIENTS[0], partitions=4):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(
            bootstrap,
            Path(folder),
            partitions,
            kafka={"client": client, "session_timeout": None},
            records={"time": None, "features": plant.features},
            detector={"warmup": None},
            alerts={"scores_topic": None},
        )
        with closing(rig):
            yield rig
        with rig.operator() as admin:
            admin.delete_topics([topic for topic in admin.list_topics() if rig.name in topic])


def await_commit(rig, process):
    """Wait until the group has committed all of the input."""
    places = [(rig.topic, partition) for partition in range(rig.partitions)]
    ends = rig.admin.offsets(places, "end")

    def is_done():
        assert process.poll() is None, f"it ended with code {process.returncode}"
        marks = rig.admin.committed_offsets(rig.name, places) or {}
        # The last offset may be a transaction's marker.
        return all(place in marks and marks[place].offset >= end - 1 for place, end in ends.items())

    wait_for(is_done, 1200)
    if "key_pattern" in rig.sections["records"]:
        wait_for(lambda: not metric(process, "lag_records"))


def megabytes(process, field="RssAnon"):
    """By default without the pages of libraries, which the system drops and reads back as it likes."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000


def metric(process, name):
    found = re.findall(rf"^outlier_monitor_{name}(?:{{.*}})? (\S+)", get(process, "/metrics")[1], re.M)
    return sum(map(float, found))


def ready(rig, *arguments):
    process = rig.spawn(*arguments)
    wait_for(lambda: get(process, "/readyz")[0] == 200, 300)
    return process


def stop(process):
    process.terminate()
    assert process.wait() == 0


def records_per_cpu_second(bootstrap, who, sizes, **records):
    """Give a running process one backlog after another. Start-up is not counted; the last commit is."""
    plant, rates = Plant(1000, 8), []
    with rigged(bootstrap, plant, who if who in CLIENTS else CLIENTS[0]) as rig:
        rig.configure(records=records)
        plant.fill(rig, 20_000)
        if who in CLIENTS:
            process = rig.spawn()
        else:
            command = [QUIX, "-m", "tests.benchmarks.quix_peer", bootstrap, rig.topic, rig.name, rig.folder]
            rig.processes.append(process := subprocess.Popen(command))
        await_commit(rig, process)
        for size in sizes:
            with plant.backlog(rig, size):
                before = cpu_seconds(process)
            time.sleep(0.5)  # for the commit's markers
            await_commit(rig, process)
            rates.append(size / (cpu_seconds(process) - before))
    return rates


def speed(bootstrap):
    """The first backlog is mostly warm-up, and the second is all scored."""
    sizes = (500_000, 2_000_000)
    peer = records_per_cpu_second(bootstrap, "quix", sizes)
    print(
        "| 8 features, 1,000 keys | Records | Per CPU-second | Quix Streams | Ratio |\n|---|---|---|---|---|"
    )
    for client in CLIENTS:
        for size, ours, theirs in zip(
            sizes, records_per_cpu_second(bootstrap, client, sizes), peer, strict=True
        ):
            print(f"| {client} | {size:,} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}x |")


def merged(bootstrap):
    """A `key_pattern` takes the key out of the Kafka key, which calls for the merged route."""
    sizes = (500_000, 1_000_000)
    print("| Records per CPU-second | Direct | Merged | Ratio |\n|---|---|---|---|")
    for client in CLIENTS:
        direct = records_per_cpu_second(bootstrap, client, sizes)[1]
        through = records_per_cpu_second(bootstrap, client, sizes, key_pattern="(.+)")[1]
        print(f"| {client} | {direct:,.0f} | {through:,.0f} | {through / direct:.2f}x |", flush=True)
    print()
    loaded(bootstrap, 2000, 9, 2000, 60, 1, key_pattern="(.+)")


def under_load(rig, plant, rate, seconds, faults_per_second):
    """Feed at a steady rate, with gross faults. Return each fault's seconds until its alert was readable."""
    sent_at, seen_at, done = {}, {}, threading.Event()

    def listen():
        with closing(rig.client.reader()) as reader:
            reader.follow(rig.admin.offsets([(f"{rig.name}.alerts", 0)], "end"))
            while not done.is_set():
                for alert in (json.loads(value) for found in reader.poll(0.01) for value in found.values):
                    if alert["status"] == "firing" and alert["features"]:
                        seen_at[alert["features"][0]["value"]] = time.monotonic()

    (listener := threading.Thread(target=listen)).start()
    began, step = time.monotonic(), rate // 50
    for tick in range(50 * seconds):
        time.sleep(max(0, began + tick / 50 - time.monotonic()))
        records = plant.records(tick * step, tick * step + step)
        if int((tick + 1) * faults_per_second / 50) > len(sent_at):
            # Each on another key, since a key with an open incident raises no second one.
            row, mark = plant.values(1)[0], 10_000.0 + len(sent_at)
            row[0], sent_at[mark] = mark, time.monotonic()
            records.append((plant.keys[len(sent_at) % len(plant.keys)], plant.payload(row)))
        rig.send(records)
    assert time.monotonic() - began < 1.05 * seconds, "the feed itself fell behind"
    wait_for(rig.is_caught_up, 300)
    time.sleep(1)
    done.set()
    listener.join()
    return np.array([seen_at.get(mark, np.inf) - at for mark, at in sent_at.items()])


def loaded(bootstrap, keys, features, rate, seconds, faults_per_second, **records):
    plant = Plant(keys, features)
    print(
        f"| {keys:,} keys, {features} features, {rate:,} records/s, {seconds} s | Alerts "
        "| Median latency | 99% | CPU | Peak memory | State written | Ready after kill -9 |\n"
        + "|---" * 8
        + "|"
    )
    for client in CLIENTS:
        with rigged(bootstrap, plant, client) as rig:
            rig.configure(records=records)
            plant.warm(rig)
            process = ready(rig)
            before = cpu_seconds(process)
            waits = under_load(rig, plant, rate, seconds, faults_per_second)
            median, tail = np.quantile(waits, [0.5, 0.99], method="higher")
            row = (
                f"| {client} | {len(waits)} | {median:.2f} s | {tail:.2f} s "
                f"| {(cpu_seconds(process) - before) / seconds:.0%} | {megabytes(process, 'VmHWM'):,.0f} MB "
                f"| {metric(process, 'state_written_bytes_total') / seconds / 1e6:.2f} MB/s |"
            )
            assert not metric(process, "commit_failures_total")
            process.kill()
            with rig.operator() as admin:
                wait_for(lambda: not admin.describe_groups([rig.name])[rig.name]["members"])
            print(f"{row} {seconds_to_ready(rig):.1f} s |", flush=True)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def latency(bootstrap):
    loaded(bootstrap, 1000, 8, 10_000, 60, 5)


def narrow(bootstrap):
    loaded(bootstrap, 2000, 9, 2000, 60, 1)


def wide(bootstrap):
    """Long enough for the replay to reach its full length."""
    loaded(bootstrap, 5000, 50, 5000, 240, 0.2)


def seconds_to_ready(rig):
    began, process = time.monotonic(), ready(rig)
    seconds = time.monotonic() - began
    stop(process)
    return seconds


def restore(bootstrap):
    """From the start of the process. Work leaves old snapshots in the topic, until Kafka compacts it."""
    plant = Plant(10_000, 8)
    print(
        "| Seconds until ready | No keys | 10,000 keys, 8 features "
        "| The same after 60 s at 10,000 records/s, with an incident every 5 s |\n|---|---|---|---|"
    )
    for client in CLIENTS:
        with rigged(bootstrap, plant, client) as rig:
            seconds_to_ready(rig)  # creates the topics
            empty = seconds_to_ready(rig)
            plant.warm(rig)
            compact = seconds_to_ready(rig)
            process = ready(rig)
            under_load(rig, plant, 10_000, 60, 0.2)
            stop(process)
            print(f"| {client} | {empty:.1f} | {compact:.1f} | {seconds_to_ready(rig):.1f} |")


def workers(bootstrap):
    """Wall time for a backlog, from the moment that all are ready. The broker shares the same cores."""
    plant, size = Plant(1000, 8), 3_000_000
    print("| Backlog of 3,000,000 | One worker, records/s | Two | Ratio |\n|---|---|---|---|")
    for client in CLIENTS:
        rates = []
        for number in (1, 2):
            with rigged(bootstrap, plant, client) as rig:
                crew = [ready(rig) for _ in range(number)]
                plant.fill(rig, 20_000)
                wait_for(lambda crew=crew: all(metric(each, "keys") for each in crew))
                wait_for(rig.is_caught_up)
                with plant.backlog(rig, size):
                    began = time.monotonic()
                time.sleep(0.5)  # for the commit's markers
                await_commit(rig, crew[0])
                rates.append(size / (time.monotonic() - began))
        print(f"| {client} | {rates[0]:,.0f} | {rates[1]:,.0f} | {rates[1] / rates[0]:.2f}x |")


def flood(bootstrap):
    plant = Plant(100, 8)
    print("| One-off keys sent, into one partition | Models | Memory |\n|---|---|---|")
    with rigged(bootstrap, plant, partitions=1) as rig:
        plant.fill(rig, 50_000)
        process = ready(rig)
        for wave in range(1, 5):
            rig.send((f"{wave}-{number}".encode(), plant.pool[0]) for number in range(250_000))
            wait_for(rig.is_caught_up, 600)
            print(f"| {250_000 * wave:,} | {metric(process, 'models'):,.0f} | {megabytes(process):,.0f} MB |")
        scored = metric(process, "score_count")
        plant.fill(rig, 100)
        wait_for(lambda: metric(process, "score_count") == scored + 100)


def scattered_flood(bootstrap):
    plant = Plant(30_000, 50, pool=101)
    print("| 30,000 one-off keys of 50 features, on 48 partitions | Models | Peak memory |\n|---|---|---|")
    with rigged(bootstrap, plant, partitions=48) as rig:
        rig.configure(keys={"memory": "1GiB"})
        plant.fill(rig, len(plant.keys))
        for run in ("First run", "Restart"):
            process = ready(rig)
            wait_for(rig.is_caught_up, 600)
            print(f"| {run} | {metric(process, 'models'):,.0f} | {megabytes(process, 'VmHWM'):,.0f} MB |")
            stop(process)


def soak(bootstrap):
    plant = Plant(1000, 8)
    print("| Minutes at 10,000 records/s | Memory |\n|---|---|")
    with rigged(bootstrap, plant) as rig:
        plant.warm(rig)
        process = ready(rig)
        for minutes in range(5, 35, 5):
            under_load(rig, plant, 10_000, 300, 0.2)
            print(f"| {minutes} | {megabytes(process):,.0f} MB |", flush=True)


def main():
    parts = [globals()[name] for name in sys.argv[1:]] or [
        speed,
        merged,
        latency,
        narrow,
        wide,
        restore,
        workers,
        flood,
        scattered_flood,
    ]
    with ExitStack() as stack:
        if not (bootstrap := os.environ.get("KAFKA_BOOTSTRAP")):
            bootstrap = stack.enter_context(
                Broker(stack.enter_context(tempfile.TemporaryDirectory()))
            ).bootstrap
        for part in parts:
            part(bootstrap)
            print(flush=True)


if __name__ == "__main__":
    main()
