"""Give all partitions a new route: at the first start, and whenever keys have to change partitions.

Every partition is sealed meanwhile, so nothing else writes to the state topic. A key moves within one
transaction, and the new partition records come last. An attempt that fails can therefore be made again.
"""

import logging
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass

from msgspec.structs import replace

from monitor.core.command import Command
from monitor.core.errors import DamagedError, MonitorError
from monitor.core.types import Messages
from monitor.pipeline.shape import shape_of
from monitor.records.decoder import Decoder
from monitor.records.settings import RecordsSettings
from monitor.state.schema import PartitionRecord, Route
from monitor.state.snapshot import seal, unseal_key, unseal_partition
from monitor.state.topic import DISCARDED_PREFIX, KEY_PREFIX, PARTITION_KEY, gather, key_of
from monitor.stream.client.history import Stretches, read_stretches, sample_topic
from monitor.stream.client.port import CALL_SECONDS, Admin, KafkaTrouble, Outgoing, TopicPartition, Writer
from monitor.stream.client.watchdog import within
from monitor.stream.runtime.context import WorkerContext
from monitor.stream.runtime.peers import Resharded, notice
from monitor.stream.runtime.recovery import key_source
from monitor.stream.runtime.repartition import home_of
from monitor.stream.runtime.topics import prepare_repartition

log = logging.getLogger(__name__)

_TIMEOUT = 15.0
_MOVE_BYTES = 16 << 20
_SAMPLE = 2000
_Plan = dict[int, dict[bytes, tuple[int, bytes]]]
"""By partition: records of the state topic, each with its new partition and name."""


@dataclass(frozen=True, slots=True)
class _Copy:
    """One partition's snapshot of a key."""

    partition: int
    records: int
    last_seen_in: int
    """The input partition of the key's latest record."""


class Reshard:
    """One attempt, for a thread of its own."""

    def __init__(
        self,
        context: WorkerContext,
        lease: int,
        records: RecordsSettings | None,
        commands: Collection[Command],
    ) -> None:
        """`records` holds the features for a first start."""
        self.moved_at = time.monotonic()
        self._context, self._lease, self._first_records = context, lease, records
        self._topics, self._count = context.layout.topics, context.layout.input.partitions
        self._may_drop = any(command.verb in ("reset damaged", "reset models") for command in commands)
        self._records: dict[int, PartitionRecord] = {}
        self._stretches: dict[int, Stretches] = {}
        self._copies: dict[str, list[_Copy]] = {}

    def run(self) -> bool:
        """Return False if some partition is not sealed after all."""
        client, name = self._context.client, f"{self._context.transactional_id}.reshard"
        # The writer comes first, because it aborts what an earlier attempt left open.
        with closing(client.writer(name, _TIMEOUT)) as writer, closing(client.admin()) as admin:
            if not (info := admin.describe(self._topics.state)):
                raise KafkaTrouble(f"it knows no topic {self._topics.state}")
            tps = [(self._topics.state, partition) for partition in range(info.partitions)]
            firsts, ends = admin.offsets(tps, "first"), admin.offsets(tps, "end")
            self._stretches = {tp[1]: {tp: range(firsts[tp], ends[tp])} for tp in tps}
            if not all(map(self._survey, self._stretches)) or not (self._records or self._first_records):
                return False
            records = self._next_records(admin)
            offsets = {(self._topics.input, p): at for it in records for p, at in it.inputs.items()}
            if records[0].route.is_merged:
                offsets |= {
                    (self._topics.repartition, p): it.repartition_offset for p, it in enumerate(records)
                }
            moved = 0
            for messages in self._moves(records[0].route):
                self._transact(writer, offsets, messages)
                moved += len(messages) // 2
            sealed: list[Outgoing] = [
                (self._topics.state, p, PARTITION_KEY, seal(records[p]) if p < self._count else None)
                for p in sorted({*self._records, *range(self._count)})
            ]
            self._transact(writer, offsets, sealed, [notice(self._topics.commands, Resharded())])
        if records[0].route.is_merged:
            log.info(
                "One worker merges the input, and rows reach their keys through %s.", self._topics.repartition
            )
        if moved:
            log.info("Moved %d keys to other partitions.", moved)
        return True

    def _read(self, partition: int) -> dict[bytes, bytes]:
        stored: dict[bytes, bytes] = {}
        for messages in read_stretches(self._context.client, self._stretches[partition]):
            gather(stored, messages)
            self.moved_at = time.monotonic()
        return stored

    def _survey(self, partition: int) -> bool:
        """Take note of a partition's record and keys. Return whether it stands still."""
        stored = self._read(partition)
        if not (data := stored.pop(PARTITION_KEY, None)):
            return True
        try:
            record = self._records[partition] = unseal_partition(data, partition)
        except DamagedError:
            # Without the order, the partition's owner stops the monitor and says why.
            return self._may_drop
        for name, data in stored.items():
            if not name.startswith(KEY_PREFIX):
                continue
            try:
                snapshot = unseal_key(data, key_of(name), record.shape)
                # Not the heartbeat's count, which starts again for a key that was taken for gone.
                records = int(snapshot.detector.arrays.read()["records"]) if snapshot.detector else 0
            except MonitorError:
                continue  # It stays where it is, for the partition's next owner to report.
            heartbeat = snapshot.heartbeat
            seen_in = heartbeat.get("partition", partition) if heartbeat.get("records") else partition
            self._copies.setdefault(key_of(name), []).append(_Copy(partition, records, seen_in))
        # A partition that the input no longer has cannot have an owner.
        return record.phase == "sealed" or partition >= self._count

    def _next_records(self, admin: Admin) -> list[PartitionRecord]:
        settings, old, now = self._context.settings, self._records, time.time_ns()
        first = next(iter(old.values())) if old else self._first_record(now)
        has_grown = first.route.partitions != self._count
        allow_direct = settings.allows_direct and all(record.allows_direct for record in old.values())
        is_spread = (
            allow_direct
            and self._count > 1
            and (
                has_grown
                or any(record.is_spread for record in old.values())
                or any(len(copies) > 1 for copies in self._copies.values())
                or (not old and self._sample_is_spread(admin))
            )
        )
        route = Route(secrets.randbits(62), self._count, self._count > 1 and (is_spread or not allow_direct))
        inputs = self._inputs(admin, first.route.partitions)
        waiting = self._repartition_offsets(admin) if route.is_merged else {}
        applied = {name: until for record in old.values() for name, until in record.commands.items()}
        fresh = PartitionRecord(
            *(first.shape, first.topic, first.topic_id, first.key_source, route),
            allows_direct=settings.allows_direct,
            history_until=first.history_until,
            topic_heartbeat=first.topic_heartbeat,
            last_outage=first.last_outage,
        )
        return [
            replace(
                old.get(partition, fresh),
                route=route,
                phase="running",
                inputs=(inputs if partition == 0 else {})
                if route.is_merged
                else {partition: inputs[partition]},
                repartition_offset=waiting.get(partition, 0),
                has_rows_waiting=False,
                epoch=route.id,
                replay_from=None,
                is_spread=is_spread,
                commands=applied,
            )
            for partition in range(self._count)
        ]

    def _first_record(self, now: int) -> PartitionRecord:
        settings, layout = self._context.settings, self._context.layout
        assert self._first_records
        return PartitionRecord(
            shape_of(self._first_records, settings.detector.method),
            layout.topics.input,
            layout.input.id,
            key_source(settings.records),
            Route(0, self._count, False),
            history_until=now,
        )

    def _inputs(self, admin: Admin, partitions_before: int) -> dict[int, int]:
        stored = {p: at for record in self._records.values() for p, at in record.inputs.items()}
        tps = [(self._topics.input, partition) for partition in range(self._count)]
        firsts, ends = admin.offsets(tps, "first"), admin.offsets(tps, "end")
        group = self._group_offsets(admin, [tp for tp in tps if tp[1] not in stored])
        if group and not self._records:
            log.warning(
                "The group has offsets and %s has no models. Every key starts its warm-up.",
                self._topics.state,
            )
        skips = self._context.settings.kafka.start == "latest"
        # All that is in an added partition is news.
        starts = {tp: ends[tp] if skips and tp[1] < partitions_before else firsts[tp] for tp in tps}
        return {tp[1]: stored.get(tp[1], group.get(tp, starts[tp])) for tp in tps}

    def _repartition_offsets(self, admin: Admin) -> dict[int, int]:
        prepare_repartition(admin, self._context.layout)
        tps = [(self._topics.repartition, partition) for partition in range(self._count)]
        # A sealed partition has read all of its rows. One whose record was lost may not have.
        lost = self._group_offsets(admin, [tp for tp in tps if tp[1] not in self._records])
        return {tp[1]: min(lost.get(tp, end), end) for tp, end in admin.offsets(tps, "end").items()}

    def _group_offsets(self, admin: Admin, tps: list[TopicPartition]) -> dict[TopicPartition, int]:
        deadline = time.monotonic() + 6 * CALL_SECONDS
        while (marks := admin.committed_offsets(self._context.settings.name, tps) if tps else {}) is None:
            if time.monotonic() > deadline:
                raise KafkaTrouble("the group's offsets are held by an open transaction")
            time.sleep(0.1)
        return {tp: mark.offset for tp, mark in marks.items()}

    def _sample_is_spread(self, admin: Admin) -> bool:
        """Look for a key in two partitions, so that a backlog is merged from its first record on."""
        context = self._context
        homes: dict[str, int] = {}
        assert self._first_records
        decoder = Decoder(self._first_records)
        sample: list[Messages] = []
        for newest in (False, True) if context.settings.kafka.start == "earliest" else ():
            sample += sample_topic(context.client, admin, self._topics.input, _SAMPLE, newest)
        for messages in sample:
            try:
                keys = decoder.decode(messages).keys_to_score()
            except MonitorError:
                continue  # The tasks report it, and notice a spread key by themselves.
            if any(homes.setdefault(key, messages.partition) != messages.partition for key in keys):
                return True
        return False

    def _moves(self, route: Route) -> Iterator[list[Outgoing]]:
        """Yield the messages that take keys to their partitions, a transaction at a time."""
        discards: _Plan = {}
        moves: _Plan = {}
        for key, copies in self._copies.items():
            name, best = KEY_PREFIX + key.encode(), max(copies, key=lambda copy: copy.records)
            home = home_of(key, self._count) if route.is_merged else best.last_seen_in % self._count
            if home != best.partition:
                moves.setdefault(best.partition, {})[name] = home, name
            # A key that had a second model keeps the older. The next task resolves the other's incidents.
            for partition in {copy.partition for copy in copies} - {best.partition}:
                discards.setdefault(partition, {})[name] = (
                    partition % self._count,
                    DISCARDED_PREFIX + key.encode(),
                )
        for partition, targets in (*discards.items(), *moves.items()):
            stored, size = self._read(partition), 0
            messages: list[Outgoing] = []
            for name, target in targets.items():
                messages += (
                    (self._topics.state, partition, name, None),
                    (self._topics.state, *target, stored[name]),
                )
                if (size := size + len(stored.pop(name))) >= _MOVE_BYTES:
                    yield messages
                    messages, size = [], 0
            if messages:
                yield messages

    def _transact(self, writer: Writer, offsets: dict[TopicPartition, int], *parts: list[Outgoing]) -> None:
        def write() -> None:
            writer.begin()
            for part in parts:
                writer.write(part)
            writer.commit(offsets, self._context.group.metadata_for({0: self._lease}, _TIMEOUT / 2))

        within(_TIMEOUT, write)
        self.moved_at = time.monotonic()
