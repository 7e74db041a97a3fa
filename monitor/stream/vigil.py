"""Decide when a partition may judge by the clock: only up to a moment before which it has read everything."""

from collections.abc import Mapping

from monitor.detect.silence import WHOLE_TOPIC, TopicPulse
from monitor.pipeline import Pipeline
from monitor.settings import Settings
from monitor.state.snapshot import PartitionRecord
from monitor.stream.port import Place
from monitor.stream.survey import Sounding
from monitor.types import SECOND, Alert


class Vigil:
    def __init__(self, settings: Settings, pipeline: Pipeline, record: PartitionRecord | None) -> None:
        self.topic = TopicPulse(settings.keys, settings.name)
        self.last_outage = record.last_outage if record else (0, 0)
        self._pulses = pipeline.pulses
        self._least_outage = settings.keys.silence_after * SECOND / 2
        self._awaited: Sounding | None = None
        if record:
            self.topic.load(WHOLE_TOPIC, record.topic_pulse)
            self._pulses.excuse(*self.last_outage)

    def note(self, sounding: Sounding) -> list[Alert]:
        """Take a new sounding. Return the whole topic's alert, if it has opened or resolved."""
        before = self.topic.active_at
        alerts = self.topic.note_size(sounding.size, sounding.at)
        if before and (outage := self.topic.active_at - before) > self._least_outage:
            self.last_outage = outage, sounding.at
            self._pulses.excuse(*self.last_outage)
        if sounding.horizon and not self._awaited:
            self._awaited = sounding
        return alerts + self.topic.judge(sounding.at)

    def horizon(self, positions: Mapping[Place, int]) -> int | None:
        """Return a later time than before, once all records up to it have been read."""
        awaited = self._awaited
        if not awaited or any(position < awaited.ends[place] for place, position in positions.items()):
            return None
        self._awaited = None
        return awaited.horizon
