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
    """Another address, with `{key}` for the key."""

    def to(self, alert: Alert) -> str:
        key = "" if is_whole_topic(alert) else quote(alert.key, safe="")
        if self.template:
            return self.template.replace("{key}", key)
        return f"{self.page}/?key={key}" if key else f"{self.page}/"
