"""Play the demo with no broker: the fleet's messages go straight into the decoder and the pipeline."""

import time
from itertools import chain

from monitor.cli.tour.narrator import Narrator
from monitor.cli.tour.script import DETECTOR, RECORDS, Script
from monitor.core.types import Messages
from monitor.export.registry import StatusRegistry
from monitor.export.server import serve
from monitor.pipeline.journal import Circumstances
from monitor.pipeline.pipeline import Pipeline
from monitor.records.decoder import Decoder
from monitor.simulate import json_messages

NAME = "demo"


def play_locally(script: Script) -> None:
    narrator, registry = Narrator(), StatusRegistry(NAME, script.http)
    decoder, pipeline = Decoder(RECORDS), Pipeline(NAME, RECORDS, DETECTOR, keeps_log=True)
    registry.attach(0, pipeline)
    with serve(registry, script.http) as address:
        narrator.introduce(script.pumps, address)
        for batch, faults in chain(script.past(), script.present()):
            narrator.faults(faults)
            keys, payloads = zip(*json_messages(batch), strict=True)
            offsets, stamps = batch.position.tolist(), (batch.time // 1_000_000).tolist()
            with registry.lock:
                began = time.perf_counter()
                messages = Messages(NAME, 0, offsets, stamps, keys, payloads)
                result = pipeline.process(decoder.decode(messages), time.time_ns())
                registry.observe(0, result, time.perf_counter() - began)
                now = Circumstances(time.time_ns(), lambda alert: alert)
                entries = pipeline.journal.write(result.scores.alerts, now)
                registry.incidents.keep(entries + pipeline.journal.update(pipeline.as_it_stands, now))
                registry.vitals.tally.count(result.batch, result.scores.status)
                registry.vitals.consuming, registry.vitals.progress_at = True, time.monotonic()
            narrator.alerts(result.scores.alerts)
    narrator.conclude(int(registry.vitals.tally.records.sum()))
