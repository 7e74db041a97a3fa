"""The operator's end of the commands topic."""

import getpass
import socket
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import msgspec

from monitor.config.settings import Settings
from monitor.core.command import Command, Verb
from monitor.core.errors import MonitorError
from monitor.core.types import SECOND
from monitor.state.archive import archive_of, models_in
from monitor.state.detector import DetectorState
from monitor.state.schema import Archive, PartitionRecord, Shape
from monitor.state.snapshot import unseal_partition
from monitor.state.topic import KEY_PREFIX, PARTITION_KEY, gather, key_of
from monitor.stream.client.connect import connect, first_contact
from monitor.stream.client.history import read_stretches, require_topic, stretches_of
from monitor.stream.client.port import Edge, Outgoing
from monitor.stream.client.watchdog import within
from monitor.stream.control.commands import COMMAND_KEY, LONGEST_LIFE, Reply, reply_key
from monitor.stream.incidents.log import IncidentLog

_IMPORT_BYTES = 400_000


@dataclass(frozen=True, slots=True)
class Answer:
    rows: list[dict[str, Any]]
    silent: list[int]
    """Partitions that did not answer in time, and might have had something to say."""


class Remote:
    def __init__(self, settings: Settings, seconds: float) -> None:
        self._settings, self._topics, self._seconds = settings, settings.topics, seconds
        self._client = connect(settings.kafka)
        self._admin = first_contact(self._client, settings.kafka)
        if not self._admin.describe(self._topics.commands):
            raise MonitorError(
                f"there is no topic {self._topics.commands}: {settings.name} has never run here"
            )

    def close(self) -> None:
        self._admin.close()

    def order(self, verb: Verb, keys: list[str] | None = None, **details: Any) -> Answer:
        return self._ask([self._command(verb, keys=keys, **details)])

    def incident_log(self, edge: Edge = "committed_end") -> IncidentLog:
        return IncidentLog(self._settings, self._client, self._admin, edge)

    def import_models(self, archive: Archive) -> Answer:
        parts = _in_parts(archive_of(archive.shape, models_in(archive)).keys)
        return self._ask([self._command("import", keys=list(part), models=part) for part in parts])

    def export_models(self) -> tuple[Archive, list[int]]:
        """Return the models, and the partitions whose models lack their latest records."""
        stored, records = self._read_state()
        if any(record.replay_from is not None for record in records.values()):
            silent = self.order("checkpoint").silent
            stored, records = self._read_state()
            stale = [p for p in silent if p in records and records[p].replay_from is not None]
        else:
            stale = []
        shapes = [record.shape for record in records.values()]
        if not shapes:
            raise MonitorError(f"{self._topics.state} holds no models yet")
        # Partitions differ during a rolling edit, and where a new field has turned up in only some.
        features = tuple(dict.fromkeys(name for shape in shapes for name in shape.features))
        models: dict[str, DetectorState] = {}
        for partition, record in records.items():
            own = {key_of(name): it for name, it in stored[partition].items() if name.startswith(KEY_PREFIX)}
            models |= models_in(Archive(record.shape, own))
        widest = max(shapes, key=lambda shape: len(shape.features))
        if len(features) > len(widest.features):
            widest = Shape(features, widest.method, widest.records, widest.configured)
        return archive_of(widest, models), stale

    def _read_state(self) -> tuple[dict[int, dict[bytes, bytes]], dict[int, PartitionRecord]]:
        stored: dict[int, dict[bytes, bytes]] = {}
        for messages in read_stretches(
            self._client, stretches_of(self._admin, self._topics.state, edge="end")
        ):
            gather(stored.setdefault(messages.partition, {}), messages)
        records = {
            p: unseal_partition(own[PARTITION_KEY], p) for p, own in stored.items() if PARTITION_KEY in own
        }
        return stored, records

    def _command(self, verb: Verb, **details: Any) -> Command:
        # A reset is for a monitor that has refused to start, so it waits for the next attempt.
        life = LONGEST_LIFE if verb.startswith("reset") else int(self._seconds * SECOND)
        return Command(uuid.uuid4().hex, verb, time.time_ns() + life, _operator(), **details)

    def _ask(self, commands: Sequence[Command]) -> Answer:
        deadline, tp = time.monotonic() + self._seconds, (self._topics.commands, 0)
        partitions = range(require_topic(self._admin, self._topics.input).partitions)
        awaited = {(reply_key(command), partition) for command in commands for partition in partitions}
        named = {key for command in commands for key in command.keys or ()}
        rows: list[dict[str, Any]] = []
        with closing(self._client.reader()) as reader:
            reader.follow(self._admin.offsets([tp], "end"))
            self._send([(*tp, COMMAND_KEY, msgspec.json.encode(command)) for command in commands])
            ours = {key for key, _ in awaited}
            while awaited and time.monotonic() < deadline:
                for messages in reader.poll(0.1):
                    for key, value in zip(messages.keys, messages.values, strict=True):
                        if key in ours and value:
                            reply = msgspec.json.decode(value, type=Reply)
                            rows += reply.rows
                            awaited -= {(key, reply.partition)} if reply.is_last else set()
                if named and named <= {row["key"] for row in rows}:
                    return Answer(rows, [])
        return Answer(rows, sorted({partition for _, partition in awaited}))

    def _send(self, messages: list[Outgoing]) -> None:
        def send() -> None:
            with closing(self._client.writer()) as writer:
                writer.write(messages)

        within(self._seconds, send)


def _in_parts(models: dict[str, bytes]) -> Iterator[dict[str, bytes]]:
    part: dict[str, bytes] = {}
    size = 0
    for key, model in models.items():
        if part and size + len(model) > _IMPORT_BYTES:
            yield part
            part, size = {}, 0
        part[key], size = model, size + len(model) + len(key)
    if part:
        yield part


def _operator() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # a container's user may have no name
        return socket.gethostname()
