"""Tell the demo on a terminal: what the simulation did to a pump, and what the monitor made of it."""

import time
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from monitor.core.types import Alert
from monitor.export.wording import summary
from monitor.simulate import FEATURES, Fault, FaultKind

_STORIES: dict[FaultKind, str] = {
    "blockage": "its outlet clogs",
    "bearing_wear": "a bearing slowly wears",
    "leak": "a pipe leaks",
    "frozen_sensor": "its pressure sensor sticks",
    "impeller_wear": "its impeller loses 4% of its head",
    "cavitation": "it cavitates",
    "water_hammer": "a valve slams shut, for two records",
}
_STYLES = {"simulated": "dim", "WARNING": "bold yellow", "CRITICAL": "bold red", "resolved": "green"}


class Narrator:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._broken: set[str] = set()
        self._alerted: set[str] = set()
        self._faults = self._incidents = 0

    def say(self, text: str) -> None:
        self._console.print(text)

    def introduce(self, pumps: int, address: str) -> None:
        self.say(f"Simulating {pumps} pump{'s' * (pumps > 1)}, with sensors for {', '.join(FEATURES)}.")
        self.say(f"Status page: {address}/   Metrics: {address}/metrics")
        self.say("They stop, start and change load. Learning what is normal.\n")

    def faults(self, starting: Iterable[tuple[str, Fault]]) -> None:
        for key, fault in starting:
            self._broken.add(key)
            self._faults += 1
            self._line("simulated", f"{key}: {_STORIES[fault.kind]}")

    def alerts(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            if alert.status == "firing":
                self._alerted.add(alert.key)
                self._incidents += 1
            self._line(alert.severity.upper() if alert.status == "firing" else "resolved", summary(alert))

    def conclude(self, records: int) -> None:
        self.say(
            f"\n{records:,} records, {self._faults} simulated faults, {self._incidents} incidents. "
            f"Alerts came from {len(self._alerted & self._broken)} of {len(self._broken)} faulty pumps "
            f"and {len(self._alerted - self._broken)} healthy ones."
        )
        self.say("To watch the page for longer: outlier-monitor demo --keep-running")

    def _line(self, tag: str, text: str) -> None:
        clock, body = (time.strftime("%H:%M:%S  "), "dim"), (text, "dim" if tag == "simulated" else "")
        self._console.print(Text.assemble(clock, (f"{tag:<11}", _STYLES[tag]), body))
