"""The settings that apply to a key, by the groups that it is in."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, TypeVar

from monitor.config.section import Section
from monitor.core.types import Labels
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.edits import fitted
from monitor.records.groups import RecordsGroup
from monitor.records.settings import GroupNumbers, RecordsSettings
from monitor.state.detector import DetectorState

_Section = TypeVar("_Section", bound=Section)


class Group(RecordsGroup):
    """An item of the config's `groups:`."""

    detector: DetectorSettings | None = None


@dataclass(frozen=True, slots=True)
class Membership:
    groups: GroupNumbers
    sensors: frozenset[str]
    shape: dict[str, Any]
    detector: DetectorSettings


class Memberships:
    def __init__(self, records: RecordsSettings, detector: DetectorSettings) -> None:
        self._records, self._detector = records, detector
        self._known: dict[GroupNumbers, Membership] = {}
        self.in_no_group = self._of_groups(())

    def of(self, key: str, labels: Labels) -> Membership:
        groups = enumerate(self._records.groups)
        return self._of_groups(tuple(at for at, group in groups if group.matches(key, labels)))

    def best_for(self, key: str, labels: Labels, model: DetectorState) -> Membership:
        """Where labels that are still to come decide the groups, keep as much of a model as any might."""
        known = self.of(key, labels)
        undecided = [
            at
            for at, group in enumerate(self._records.groups)
            if at not in known.groups and group.may_match(key, labels)
        ]

        def kept(membership: Membership) -> int:
            state = fitted(model, membership.shape, membership.sensors)
            return len(membership.sensors.intersection(state.sensors)) + len(state.modes)

        if not undecided or kept(known) == len(model.sensors) + len(model.modes):
            return known
        pairs = combinations_with_replacement(undecided, 2)
        return max([known, *(self._of_groups(tuple(sorted({*known.groups, *it}))) for it in pairs)], key=kept)

    def _of_groups(self, numbers: GroupNumbers) -> Membership:
        if numbers not in self._known:
            records, detector = self._records.for_groups(numbers), self._detector
            for group in (self._records.groups[at] for at in numbers):
                if isinstance(group, Group) and group.detector:
                    detector = _overlaid(detector, group.detector)
            self._known[numbers] = Membership(
                numbers, frozenset(records.formulas()), records.shape(), detector
            )
        return self._known[numbers]


def _overlaid(base: _Section, over: _Section) -> _Section:
    """Take the settings that were written in `over`. Those of a sensor are taken one by one too."""
    changes = {name: getattr(over, name) for name in over.model_fields_set}
    for name, sections in changes.items():
        if isinstance(sections, dict):
            before = getattr(base, name)
            changes[name] = before | {at: _overlaid(before.get(at, it), it) for at, it in sections.items()}
    return base.model_copy(update=changes)
