"""Write the incident log's entries for one pipeline, and decide which of them notify.

The latest entry of each open incident is stored with its key, in the transaction that logs it. So whichever
worker holds the key knows what receivers have been told, and tells them nothing twice.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from monitor.core.entries import RECENT, Change, Entry, Hold, Judgement, Step, decode_entry, encode_entry
from monitor.core.errors import DamagedError, MonitorError
from monitor.core.slots import Slots
from monitor.core.types import NO_TIME, SECOND, Alert, Longs, Result, rfc3339
from monitor.pipeline.evidence import Event, Recorder
from monitor.state.incidents import IncidentState

MOST_STEPS = 24
_LEAST_UPDATE, _MOST_UPDATE = 30 * SECOND, 3600 * SECOND
_UPDATES_AT_ONCE = 100


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What the worker knows at the moment that it logs."""

    now: int
    stamp: Callable[[Alert], Alert]
    """Adds what the detector does not know, such as the end of the key's mute."""
    reading_since: int = 0
    """A record that arrived earlier has waited for the worker."""
    history_until: int = 0
    """While a first start reads what the topic held, the time of that start."""


@dataclass(slots=True)
class _Open:
    entry: Entry
    first_logged_at: int
    records: int = 0
    """How many the key had at the entry."""


class Journal:
    def __init__(self, sensors: Sequence[str], slots: Slots) -> None:
        self._recorder, self._slots = Recorder(sensors, slots), slots
        self._open: dict[str, _Open] = {}
        self._ids: dict[str, list[str]] = {}
        """Of each key's open incidents."""
        self._events: list[Event] = []
        self._followed: set[tuple[str, str]] = set()
        """Alerts that are logged as events, until the caller has passed them too."""
        self._last_evidence: dict[str, Event] = {}
        """Of the incidents of forgotten keys, until they are logged as resolved."""
        self._verdicts: list[tuple[Entry, Judgement | None, str]] = []

    def follow(self, result: Result) -> None:
        self._events += self._recorder.follow(result)
        self._followed.update((it.id, it.status) for it in result.scores.alerts)

    @property
    def has_news(self) -> bool:
        return bool(self._events or self._verdicts)

    def write(self, alerts: Sequence[Alert], given: Circumstances) -> list[Entry]:
        """Return entries for all that has happened since the last call, and for these alerts."""
        events, verdicts, self._events, self._verdicts = self._events, self._verdicts, [], []
        entries = [
            self._log(entry.alert, "judged", given, before=replace(entry, verdict=verdict), by=by)
            for entry, verdict, by in verdicts
        ]
        entries += [self._log(it.alert, self._change(it.alert), given, it) for it in events]
        others = [alert for alert in alerts if (alert.id, alert.status) not in self._followed]
        self._followed.difference_update((alert.id, alert.status) for alert in alerts)
        return entries + [self._log(alert, self._change(alert), given) for alert in others]

    def review(self, mutes: Mapping[str, int], given: Circumstances, is_caught_up: bool) -> list[Entry]:
        """Return entries for the mutes that have begun or ended, and for what need be held back no longer."""
        entries = []
        for entry in [it.entry for it in self._open.values() if it.entry.held or it.entry.alert.key in mutes]:
            until = mutes.get(entry.alert.key, 0)
            if until > given.now:
                # The log has microseconds.
                if until // 1000 != (entry.alert.muted_until or 0) // 1000:
                    entries.append(self._log(entry.alert, "muted", given))
            # In a backlog, the next records may show that it ended during the mute.
            elif entry.held == "muted" and (is_caught_up or not until):
                entries.append(self._log(entry.alert, "unmuted", given))
            elif entry.held in ("history", "backlog") and is_caught_up and not given.history_until:
                entries.append(self._log(entry.alert, "caught_up", given))
        return entries

    def update(self, as_it_stands: Callable[[Alert], Alert], given: Circumstances) -> list[Entry]:
        """Return entries that bring open incidents up to date, ever less often as they age."""
        entries: list[Entry] = []
        for it in list(self._open.values()):
            pause = min(max(_LEAST_UPDATE, (it.entry.logged_at - it.first_logged_at) // 2), _MOST_UPDATE)
            if (
                given.now - it.entry.logged_at >= pause
                and self._recorder.records(it.entry.alert.key) > it.records
            ):
                entries.append(self._log(as_it_stands(it.entry.alert), "updated", given))
                if len(entries) == _UPDATES_AT_ONCE:
                    break
        return entries

    def reconcile(self, incidents: Sequence[Alert], given: Circumstances) -> tuple[list[Entry], list[Alert]]:
        """Return entries for open incidents that the log lacks, and alerts to end those that only it has."""
        pending = {event.alert.id for event in self._events}
        entries = []
        for alert in incidents:
            if alert.id not in self._open and alert.id not in pending:
                self._recorder.start(alert, has_onset=False)
                entries.append(self._log(alert, "carried_over", given))
        kept = pending.union(alert.id for alert in incidents)
        gone = [it.entry.alert for name, it in self._open.items() if name not in kept]
        return entries, [replace(it, status="resolved", reason="reset", ended_at=given.now) for it in gone]

    def last_times(self) -> Longs:
        return self._recorder.last_times()

    def latest(self, incident_id: str) -> Entry | None:
        return it.entry if (it := self._open.get(incident_id)) else None

    def judge(self, entry: Entry, verdict: Judgement | None, by: str) -> None:
        """Take a verdict on an incident, given its latest entry. None takes it back."""
        self._verdicts.append((entry, verdict, by))

    def forget(self, key: str) -> None:
        for name in self._ids.get(key, ()):
            alert = self._open[name].entry.alert
            self._last_evidence[name] = Event(alert, NO_TIME, NO_TIME, self._recorder.evidence(alert))
        self._recorder.forget(key)

    def dump(self, key: str) -> IncidentState:
        state = self._recorder.dump(key)
        state.entries = [encode_entry(self._open[name].entry) for name in self._ids.get(key, ())]
        return state

    def dump_others(self) -> list[bytes]:
        """Return the entries of open incidents that are about no key, such as the whole topic's silence."""
        others = self._ids.keys() - self._slots.of.keys()
        return sorted(encode_entry(self._open[name].entry) for key in others for name in self._ids[key])

    def load(self, key: str, state: IncidentState) -> None:
        self._recorder.load(key, state)
        try:
            self.adopt(list(map(decode_entry, state.entries)))
        except MonitorError as error:
            raise DamagedError(str(error)) from None

    def adopt(self, entries: Iterable[Entry]) -> None:
        """Go on from the latest entries of open incidents."""
        for entry in entries:
            self._keep(entry)
            if entry.evidence:
                self._last_evidence[entry.alert.id] = Event(entry.alert, NO_TIME, NO_TIME, entry.evidence)

    def _change(self, alert: Alert) -> Change:
        if alert.status == "resolved":
            return "resolved"
        if not (before := self.latest(alert.id)):
            return "opened"
        return "blame_changed" if alert.severity == before.alert.severity else "escalated"

    def _log(
        self,
        alert: Alert,
        change: Change,
        given: Circumstances,
        event: Event | None = None,
        before: Entry | None = None,
        by: str | None = None,
    ) -> Entry:
        before = before or self.latest(alert.id)
        if before and not before.is_open:
            entry = replace(before, change=change, logged_at=given.now, notify=False)
            entry = replace(entry, notified_before=before.notified)
        else:
            evidence = (event or self._last_evidence.pop(alert.id, None) or self._event_of(alert)).evidence
            alert = replace(alert, labels=before.alert.labels) if before else alert
            entry = Entry(given.stamp(alert), change, given.now, _due_at(event, given), evidence=evidence)
            entry = _decided(entry, before, given, event)
        timeline = before.timeline if before else ()
        if change != "updated":
            at = rfc3339(event.time if event else None) or str(rfc3339(given.now))
            sensor = alert.features[0].name if alert.features else None
            step = Step(change, at, alert.severity, sensor, entry.notify, entry.held, entry.verdict, by)
            timeline = _bounded([*timeline, step])
        entry = replace(entry, timeline=timeline)
        self._keep(entry)
        return entry

    def _event_of(self, alert: Alert) -> Event:
        return Event(alert, NO_TIME, NO_TIME, self._recorder.evidence(alert))

    def _keep(self, entry: Entry) -> None:
        name, key, known = entry.alert.id, entry.alert.key, self._open.get(entry.alert.id)
        if entry.is_open:
            first = known.first_logged_at if known else entry.logged_at
            self._open[name] = _Open(replace(entry, evidence=None), first, self._recorder.records(key))
            if not known:
                self._ids.setdefault(key, []).append(name)
        elif known:
            self._recorder.end(entry.alert)
            del self._open[name]
            self._ids[key].remove(name)
            if not self._ids[key]:
                del self._ids[key]


def _due_at(event: Event | None, given: Circumstances) -> int:
    """A record's own time counts only if it waited for us, so a wrong clock does not age live ones."""
    if not event or event.arrived == NO_TIME:
        return given.now
    return min(given.now, event.arrived, event.time if event.arrived < given.reading_since else given.now)


def _decided(entry: Entry, before: Entry | None, given: Circumstances, event: Event | None) -> Entry:
    """Return the entry with what receivers are to hear of it."""
    severity = entry.alert.severity
    entry = replace(entry, verdict=before.verdict if before else None)
    held = _hold(entry, before, given, event)
    told = before.notified if before else None
    if not before and entry.change != "opened":
        # An incident that the log has not seen open was told from the alerts topic, by an earlier release.
        told = severity
    if not entry.is_open:
        # One who heard that it fired hears its end, whatever else.
        notify = not held or told is not None
    else:
        is_back = before is not None and before.held in ("muted", "dismissed")
        notify = not held and (is_back or told not in (severity, "critical"))
    return replace(entry, held=held, notify=notify, notified_before=told)


def _hold(entry: Entry, before: Entry | None, given: Circumstances, event: Event | None) -> Hold | None:
    was = before.held if before else None
    # The detector keeps the like of a dismissed process incident from paging, and knows no other kind.
    if entry.verdict == "dismissed" and entry.alert.kind != "process":
        return "dismissed"
    if entry.alert.muted_until:
        return "muted"
    was_until = (before.alert.muted_until if before else None) or 0
    if was == "muted" and entry.change != "unmuted" and (entry.is_open or entry.due_at < was_until):
        return "muted"
    if given.history_until and (not event or event.arrived < given.history_until):
        return "history"
    if not entry.is_open or entry.change == "caught_up":
        return None
    # The records that follow may show that it is long over.
    return "backlog" if was in ("backlog", "history") or entry.due_at < given.now - RECENT else None


def _bounded(steps: list[Step]) -> tuple[Step, ...]:
    """Drop the oldest change of blame, or else the oldest step after the first."""
    if len(steps) > MOST_STEPS:
        del steps[next((at for at, step in enumerate(steps[:-1]) if step.change == "blame_changed"), 1)]
    return tuple(steps)
