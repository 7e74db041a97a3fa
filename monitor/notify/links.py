"""Where a notification sends its reader."""

from dataclasses import dataclass
from urllib.parse import quote

from monitor.core.types import Alert
from monitor.export.wording import is_whole_topic


@dataclass(frozen=True, slots=True)
class Links:
    page: str
    """The status page's address."""
    template: str | None = None
    """Another address, with `{key}` for the key and `{incident}` for the incident's id."""

    def to(self, alert: Alert) -> str:
        if not self.template:
            return f"{self.page}/?incident={alert.id}"
        key = "" if is_whole_topic(alert) else quote(alert.key, safe="")
        return self.template.replace("{key}", key).replace("{incident}", alert.id)

    @property
    def to_all(self) -> str:
        return (
            self.template.replace("{key}", "").replace("{incident}", "") if self.template else f"{self.page}/"
        )
