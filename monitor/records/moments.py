"""A time as it is given on the command line."""

from contextlib import suppress

from monitor.config.section import parse_duration
from monitor.core.errors import MonitorError
from monitor.core.types import SECOND
from monitor.records.settings import RecordsSettings
from monitor.records.times import TimeReader


def read_time(option: str, text: str, records: RecordsSettings, now: int, sign: int) -> int:
    """Read a time in the records' time zone, or a duration before now (`sign` -1) or after it."""
    with suppress(ValueError):
        return now + sign * round(parse_duration(text) * SECOND)
    reader = TimeReader(RecordsSettings(timezone=records.timezone, day_first=records.day_first))
    # A small number is a duration that lacks its unit, and not a moment of 1970.
    with suppress(ValueError):
        if (time := reader.read(text)) > 10**8 * SECOND:
            return time
    raise MonitorError(f"{option}: got {text!r}, expected a time such as 2026-03-01T06:00, or 12h or 7d")
