"""What the incident log costs: `ctl` over 100,000 past incidents, and the evidence that scoring keeps.

The peer for `ctl` is the same command with no index, as any consumer of the log would read it.
"""

import os
import resource
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from monitor.config.settings import load_settings
from monitor.core.entries import encode_entry
from monitor.core.types import SECOND, Batch, Blame, incident_id
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.journal import Circumstances
from monitor.pipeline.pipeline import Pipeline
from monitor.records.settings import RecordsSettings
from monitor.simulate import FEATURES, Fault, Fleet
from monitor.stream.incidents.indexer import BLOCK_OFFSETS, Indexer
from monitor.stream.incidents.log import IncidentLog
from monitor.stream.runtime.topics import prepare_topics
from tests.support.broker import Broker
from tests.support.rig import COMMAND, Rig, wait_for

INCIDENTS = 100_000


def one_incident(monitor):
    """Return the entries of a real one."""
    pipeline = Pipeline(monitor, RecordsSettings(features=FEATURES), DetectorSettings(), keeps_log=True)
    scores = pipeline.process(Fleet(1, faults=[Fault(0, "blockage", 700, 760)]).take(1400)).scores
    entries = pipeline.journal.write(scores.alerts, Circumstances(time.time_ns(), lambda alert: alert))
    return [entry for entry in entries if entry.alert.id == entries[0].alert.id]


def fill(rig):
    """Log an incident every five minutes for about a year. Return the id of one in the middle."""
    entries, random, now = one_incident(rig.name), np.random.default_rng(0), time.time_ns()
    names = [incident_id(rig.name, "", "process", "", number) for number in range(INCIDENTS)]

    def messages(number):
        start, key = now - (INCIDENTS - number) * 300 * SECOND, f"pump-{number % 1000}"
        for entry in entries:
            blames = tuple(Blame(it.name, *random.random(3).tolist()) for it in entry.alert.features)
            ended_at = None if entry.is_open else start + 100 * SECOND
            alert = replace(entry.alert, id=names[number], key=key, started_at=start, ended_at=ended_at)
            value = encode_entry(replace(entry, alert=replace(alert, features=blames)))
            yield f"{rig.name}.incidents", 0, key.encode(), value

    for first in range(0, INCIDENTS, 1000):
        rig.writer.write(each for number in range(first, first + 1000) for each in messages(number))
    return names[INCIDENTS // 2]


def seconds(rig, *arguments):
    """Return the wall time and the CPU time of the whole process."""
    began, cpu = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*COMMAND, "ctl", *arguments, "-c", rig.config], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def reading(bootstrap, folder):
    rig = Rig(bootstrap, folder)
    settings = load_settings(rig.config)
    prepare_topics(rig.admin, settings)
    log = IncidentLog(settings, rig.client, rig.admin)

    def is_indexed():
        time.sleep(2)
        offsets, blocks = log.extent()
        return len(blocks) == len(offsets) // BLOCK_OFFSETS

    try:
        name = fill(rig)
        _, unindexed = seconds(rig, "incidents")
        with Indexer(settings, rig.client, lambda: True):
            wait_for(is_indexed, 900)
        print("| `ctl` | Seconds | CPU seconds | Against no index |\n|---|--:|--:|--:|")
        for arguments in (
            ["incidents"],
            ["incidents", "--since", "24h"],
            ["incidents", "--json"],
            ["incident", name],
        ):
            wall, cpu = min(seconds(rig, *arguments) for _ in range(5))
            command = " ".join(arguments).replace(name, "ID")
            print(f"| `{command}` | {wall:.2f} | {cpu:.2f} | {unindexed / cpu:.0f}x |")
    finally:
        with rig.operator() as admin:
            admin.delete_topics([log.tp[0], log.index_tp[0]])


def recording():
    print("| Features | ns a record | With evidence | Ratio |\n|--:|--:|--:|--:|")
    for size in (8, 50):
        names, keys, rows = [f"x{i}" for i in range(size)], [str(key) for key in range(100)], 20_000
        random, times = np.random.default_rng(0), {False: [], True: []}
        records = RecordsSettings(features=names)
        pipelines = {it: Pipeline("m", records, DetectorSettings(), keeps_log=it) for it in times}
        for _ in range(20):
            values = random.normal(size=(rows, size))
            for keeps_log, pipeline in pipelines.items():
                batch = Batch.of(names, values, keys, np.arange(rows, dtype=np.int32) % len(keys))
                began = time.process_time()
                pipeline.process(batch)
                times[keeps_log].append((time.process_time() - began) / rows * 1e9)
        bare, kept = (np.median(each[-10:]) for each in times.values())
        print(f"| {size} | {bare:,.0f} | {kept:,.0f} | {kept / bare:.2f} |")


def main():
    recording()
    print()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bootstrap = os.environ.get("KAFKA_BOOTSTRAP") or stack.enter_context(Broker(folder)).bootstrap
        reading(bootstrap, folder)


if __name__ == "__main__":
    main()
