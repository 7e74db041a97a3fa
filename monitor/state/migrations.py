"""Turn what an earlier format stored into today's structs. Each function raises ValueError for bad bytes."""

import msgspec

from monitor.state import format1
from monitor.state.format1_detector import detector_from_format_1
from monitor.state.schema import Controls, KeySnapshot, PartitionRecord, Route, Shape


def key_from_format_1(body: memoryview, shape: Shape) -> KeySnapshot:
    """Format 1 has no names, so they come from the shape that was stored beside the key."""
    old = msgspec.msgpack.decode(body, type=format1.Key)
    return KeySnapshot(
        old.fingerprint,
        detector_from_format_1(old.detector, shape.features) if old.detector else None,
        old.records,
        _heartbeat(old.pulse),
        Controls(
            muted_until=old.muted_until or 0,
            undo=detector_from_format_1(old.before_command, shape.features) if old.before_command else None,
        ),
    )


def partition_from_format_1(body: memoryview, partition: int) -> PartitionRecord:
    """Each partition passed on its own input then, so all start as stopped, to get a new route."""
    old = msgspec.msgpack.decode(body, type=format1.Partition)
    key_source = old.routing.removesuffix(", repartitioned")
    return PartitionRecord(
        shape=msgspec.convert(old.shape, Shape),
        topic=old.topic,
        topic_id=old.topic_id,
        key_source=key_source,
        route=Route(0, old.partitions, is_merged=key_source != old.routing),
        phase="stopped",
        inputs={partition: old.offset},
        repartition_offset=old.repartition_offset,
        has_rows_waiting=True,
        topic_heartbeat=_heartbeat(old.topic_pulse),
        last_outage=old.last_outage,
        commands=old.commands,
    )


def _heartbeat(pulse: list[int]) -> dict[str, int]:
    return dict(zip(format1.HEARTBEAT, pulse, strict=False))
