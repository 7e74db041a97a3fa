"""Decide when a partition may judge by the clock: only up to a moment before which it has read everything."""

from monitor.config.settings import Settings
from monitor.core.types import SECOND, Alert
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.silence import WHOLE_TOPIC, TopicHeartbeat
from monitor.state.schema import PartitionRecord
from monitor.stream.client.port import TopicPartition
from monitor.stream.runtime.poller import EndOffsets


class WatermarkTracker:
    def __init__(self, settings: Settings, pipeline: Pipeline, record: PartitionRecord) -> None:
        self.topic = TopicHeartbeat(settings.keys, settings.name)
        self.last_outage = record.last_outage
        self._pipeline = pipeline
        self._least_outage = settings.keys.silence_after * SECOND / 2
        self._awaited: EndOffsets | None = None
        if record.topic_heartbeat:
            self.topic.load(WHOLE_TOPIC, record.topic_heartbeat)
            self._pipeline.excuse_silence(*self.last_outage)

    def note(self, end_offsets: EndOffsets) -> list[Alert]:
        """Take new end offsets. Return the whole topic's alert, if it has opened or resolved."""
        before = self.topic.active_at
        alerts = self.topic.note_size(end_offsets.size, end_offsets.at)
        if before and (outage := self.topic.active_at - before) > self._least_outage:
            self.last_outage = outage, end_offsets.at
            self._pipeline.excuse_silence(*self.last_outage)
        if end_offsets.watermark and not self._awaited:
            self._awaited = end_offsets
        return alerts + self.topic.judge(end_offsets.at)

    def watermark(self, source: TopicPartition, position: int) -> int | None:
        """Return a later time than before, once all records up to it have been read."""
        awaited = self._awaited
        if not awaited or position < awaited.ends[source]:
            return None
        self._awaited = None
        return awaited.watermark
