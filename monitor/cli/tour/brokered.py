"""Play the demo through Kafka: the fleet writes to a topic, and the alerts are read back from another."""

import logging
import threading
from concurrent.futures import wait
from contextlib import closing
from itertools import chain

from pydantic import ValidationError

from monitor.cli.service import serve_monitor
from monitor.cli.tour.narrator import Narrator
from monitor.cli.tour.script import DETECTOR, RECORDS, Scene, Script
from monitor.config.settings import Settings
from monitor.core.alert_json import decode_alert
from monitor.core.errors import MonitorError
from monitor.export.registry import StatusRegistry
from monitor.export.server import serve
from monitor.simulate import json_messages
from monitor.stream.client.connect import connect, first_contact
from monitor.stream.client.history import stretches_of
from monitor.stream.client.port import CALL_SECONDS
from monitor.stream.client.watchdog import in_background, within
from monitor.stream.runtime.topics import prepare_topics

PARTITIONS = 3


class _Stage:
    """The topic that the fleet writes to."""

    def __init__(self, script: Script, servers: str, topic: str) -> None:
        kafka = {"bootstrap_servers": servers, "topic": topic}
        try:
            self.settings = Settings.model_validate(
                {
                    "name": f"{topic}.monitor",
                    "kafka": kafka,
                    "records": RECORDS,
                    "detector": DETECTOR,
                    "http": script.http,
                }
            )
        except ValidationError as error:
            problem = error.errors()[0]
            option = "--bootstrap-servers" if "bootstrap_servers" in problem["loc"] else "--topic"
            raise MonitorError(f"{option}: {problem['msg'].removeprefix('Value error, ')}") from None
        self.narrator, self.client = Narrator(), connect(self.settings.kafka)
        self.admin = first_contact(self.client, self.settings.kafka)
        if not self.admin.describe(topic):
            self.admin.create(topic, PARTITIONS, min(3, self.admin.brokers()), {})
        self._writer, self._topic = self.client.writer(), topic
        self.written = 0

    def show(self, scene: Scene) -> None:
        batch, faults = scene
        messages = [(self._topic, None, key, payload) for key, payload in json_messages(batch)]
        self.narrator.faults(faults)
        within(3 * CALL_SECONDS, lambda: self._writer.write(messages))
        self.written += len(messages)

    def is_scored(self) -> bool:
        written = {
            place: offsets for place, offsets in stretches_of(self.admin, self._topic).items() if offsets
        }
        marks = self.admin.committed_offsets(self.settings.name, written) or {}
        return all(
            place in marks and marks[place].offset >= offsets.stop for place, offsets in written.items()
        )


def feed(script: Script, servers: str, topic: str) -> None:
    stage = _Stage(script, servers, topic)
    stage.narrator.say(f"Writing JSON to {topic}, keyed by pump, with the time in `ts`.")
    # So that a monitor started afterwards has something to page for.
    for scene in chain(script.past(), script.present(ends_in_a_fault=True)):
        stage.show(scene)
    stage.narrator.say(f"Wrote {stage.written:,} records.")


def play_through_kafka(script: Script, servers: str, topic: str) -> None:
    logging.getLogger("monitor").setLevel(logging.WARNING)
    stage = _Stage(script, servers, topic)
    settings, narrator, alerts = stage.settings, stage.narrator, stage.settings.topics.alerts
    registry, stop = StatusRegistry(settings.name, settings.http), threading.Event()
    with serve(registry, settings.http) as address, closing(stage.client.reader()) as reader:
        narrator.say(f"Records go to the topic {topic}, and alerts come back from {alerts}.")
        narrator.introduce(script.pumps, address)
        for scene in script.past():
            stage.show(scene)
        prepare_topics(stage.admin, settings)
        reader.follow({place: stretch.stop for place, stretch in stretches_of(stage.admin, alerts).items()})
        monitor = in_background(lambda: serve_monitor(settings, stop, registry))

        def listen(seconds: float) -> None:
            if monitor.done():
                monitor.result()
            for messages in reader.poll(seconds):
                narrator.alerts(decode_alert(value or b"") for value in messages.values)

        def catch_up() -> None:
            while not stage.is_scored():
                listen(0.2)
            ends = stretches_of(stage.admin, alerts)
            while any(reader.position(place) < stretch.stop for place, stretch in ends.items()):
                listen(0.1)

        try:
            catch_up()
            for scene in script.present():
                stage.show(scene)
                listen(0.05)
            catch_up()
        finally:
            stop.set()
            wait([monitor], 3 * CALL_SECONDS)
    narrator.conclude(stage.written)
