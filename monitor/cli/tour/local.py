"""Play the demo with no broker: the fleet's messages go straight into the decoder and the pipeline."""

import time
from itertools import chain

from monitor.cli.tour.narrator import Narrator
from monitor.cli.tour.script import RECORDS, Script
from monitor.export.board import Board
from monitor.export.server import serve
from monitor.pipeline import Pipeline
from monitor.records.decoder import Decoder
from monitor.settings import FileSettings
from monitor.simulate import json_messages
from monitor.types import Messages

NAME = "demo"


def play_locally(script: Script) -> None:
    narrator, board = Narrator(), Board(NAME, script.http)
    decoder, pipeline = Decoder(RECORDS), Pipeline(NAME, RECORDS, FileSettings().detector)
    board.attach(0, pipeline)
    with serve(board, script.http) as address:
        narrator.introduce(script.pumps, address)
        for batch, faults in chain(script.past(), script.present()):
            narrator.faults(faults)
            keys, payloads = zip(*json_messages(batch), strict=True)
            offsets, stamps = batch.position.tolist(), (batch.time // 1_000_000).tolist()
            with board.lock:
                began = time.perf_counter()
                messages = Messages(NAME, 0, offsets, stamps, keys, payloads)
                result = pipeline.process(decoder.decode(messages), time.time_ns())
                board.observe(0, result, time.perf_counter() - began)
                board.vitals.tally.count(result.batch, result.scores.status)
                board.vitals.consuming, board.vitals.progress_at = True, time.monotonic()
            narrator.alerts(result.scores.alerts)
    narrator.conclude(int(board.vitals.tally.records.sum()))
