"""Read a time however it is written. Times are kept to the microsecond, so every spelling agrees."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import chain, repeat
from operator import floordiv, itemgetter, sub
from typing import Any
from unicodedata import normalize
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from monitor.core.types import NO_TIME, Longs
from monitor.records.cells import is_missing, show
from monitor.records.settings import RecordsSettings

# From 1966 to 2255, so that the difference of any two times fits 64 bits.
EARLIEST, LATEST = -(10**17), 9 * 10**18
_OUT_OF_RANGE = "is outside the years 1967 to 2254. Check records.time_unit and records.time_format"
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_UNITS = np.array(list(_NANOSECONDS.values()))
# Each unit's numbers from 1973 on are larger than the next coarser unit's for any year in range.
_UNIT_STARTS = np.array([1e11, 1e14, 1e17])
_EPOCH = datetime.fromtimestamp(0, UTC)
_SERIAL_START = datetime(1899, 12, 30)
_MICROSECOND = timedelta(microseconds=1)
_LONGEST = 64
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/. ])(\d\d?)\2\d\d(?:\d\d)?(?!\d)", re.ASCII)
_CLOCK_ALONE = re.compile(r"\s*\d\d?:[\d:.,]+ ?([AaPp][Mm])?\s*")
_RUN_TOGETHER = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")
_SERIAL_DATES = 32_874, 73_051
"""1990 to 2100, in the days that a spreadsheet counts."""
_DATE_THEN_CLOCK = re.compile(r"(.+?)[ T,]+(\d\d?):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AaPp][Mm])?", re.ASCII)
_REGULAR = re.compile(
    r"(?:(\d{4})([-/])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T])"
    r"\d\d?:\d\d(:\d\d)?(\.\d+)?( [AP]M)?(Z|[-+][\d:]+)?"
)
_OFFSET_IN_A_NAME = re.compile(r"(?:UTC|GMT) ?([-+−])(\d|[01]\d):?([0-5]\d)?(?!\d)", re.IGNORECASE)


class AmbiguousDateError(ValueError):
    pass


class TimeReader:
    def __init__(self, settings: RecordsSettings) -> None:
        self._is_serial = settings.time_unit == "excel"
        self.format = "45362.5" if self._is_serial else settings.time_format
        """Set where numbers and ISO 8601 are not to be taken as they look."""
        self.zone: tzinfo = UTC if settings.timezone == "UTC" else ZoneInfo(settings.timezone)
        found = _OFFSET_IN_A_NAME.search(settings.time or "")
        if found and "timezone" not in settings.model_fields_set:
            offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
            self.zone = timezone(offset if found[1] == "+" else -offset)
        self.repeated: dict[int, int] = {}
        """Local times that were read and occur twice: the first instant, and how much later the second is."""
        self._unit = _NANOSECONDS.get(settings.time_unit or "")
        self.day_first = settings.day_first

    def from_numbers(self, numbers: NDArray[Any]) -> Longs:
        """Convert times since 1970, each in the unit that its size implies. NO_TIME if out of range."""
        unit = self._unit or _implied_units(numbers)
        fits = (numbers >= EARLIEST // unit) & (numbers <= LATEST // unit)
        if numbers.dtype.kind == "f":
            fraction, whole = np.modf(np.where(fits, numbers, 0))
            times = whole.astype(np.int64) * unit + np.rint(fraction * unit / 1000).astype(np.int64) * 1000
        else:
            times = numbers * unit
        return np.where(fits, times // 1000 * 1000, NO_TIME)

    def from_iso(self, texts: Sequence[str]) -> Longs | None:
        """Convert ISO 8601 with no Python for each text. None if any needs the care that `read` takes."""
        try:
            if self.format or set(map(itemgetter(4), texts)) != {"-"}:
                return None
            instants = list(map(datetime.fromisoformat, texts))
            # To subtract a time without a zone from one with a zone is a TypeError.
            epoch = _EPOCH if instants[0].tzinfo or self.zone is not UTC else _EPOCH.replace(tzinfo=None)
            spans = map(sub, instants, repeat(epoch))
            micros = np.fromiter(map(floordiv, spans, repeat(_MICROSECOND)), np.int64, len(texts))
        except (IndexError, TypeError, ValueError):
            return None
        return micros * 1000 if micros.min() >= EARLIEST // 1000 and micros.max() <= LATEST // 1000 else None

    def read(self, cell: object) -> int:
        """Return the time in a cell, NO_TIME if it is empty, or raise ValueError."""
        try:
            instant = self._instant(cell)
        except AmbiguousDateError:
            raise
        except (ValueError, OverflowError, re.error):
            if is_missing(cell):
                return NO_TIME
            if isinstance(cell, str) and _CLOCK_ALONE.fullmatch(cell):
                advice = "If another field has the date, name both in records.time, as in '{Date} {Time}'"
                raise ValueError(f"{show(cell)} has no date. {advice}") from None
            wanted = f"like {self.format!r}" if self.format else "that is known, or set records.time_format"
            raise ValueError(f"got {show(cell)}. Use a spelling of time {wanted}") from None
        if not EARLIEST <= instant <= LATEST:
            raise ValueError(f"{show(cell)} {_OUT_OF_RANGE}")
        return instant

    def settle(self, first: Iterable[object], later: Iterable[Iterable[str]] = ()) -> None:
        """Learn from a file whether the day comes first. Raise AmbiguousDateError if doubt is left."""
        texts = [] if self.format else [str(cell).strip() for cell in first]
        numbers = [it for text in texts if not self._unit and _NUMBER.fullmatch(it := text.replace(",", "."))]
        if numbers and all(_SERIAL_DATES[0] <= float(text) <= _SERIAL_DATES[1] for text in numbers):
            advice = "Set records.time_unit (--time-unit) to s or excel"
            raise AmbiguousDateError(f"{numbers[0]} could be seconds or a spreadsheet's date. {advice}")
        if numbers and all(map(_RUN_TOGETHER.fullmatch, numbers)):
            form = "%Y%m%d%H%M%S"[: len(numbers[0]) - 2]
            advice = f"Set records.time_unit, or records.time_format to '{form}'"
            raise AmbiguousDateError(f"{numbers[0]} could be a count from 1970 or a date. {advice}")
        # A file that starts on 01/01 shows its order only later, so the first dates need not be in doubt.
        dates: list[re.Match[str]] = []
        for some in chain([texts], later):
            dates += filter(None, map(_DAY_AND_MONTH.match, some))
            orders = {int(found[1]) > 12 for found in dates if max(int(found[1]), int(found[3])) > 12}
            if self.day_first is None and len(orders) == 1:
                self.day_first = orders.pop()
            if self.day_first is not None or all(found[2] == "." for found in dates):
                return
        for found in dates:
            _is_day_first(found, None)

    def form_of(self, text: str) -> str | None:
        """Return the `strptime` format for times spelled like this one, if it agrees with `read`."""
        if self.format or not (found := _REGULAR.fullmatch(text)):
            return None
        year, dash, mark, gap, seconds, fraction, half, zone = found.groups("")
        if not year and self.day_first is None and mark != ".":
            return None
        date = ["%" + part for part in ("Ymd" if year else "mdY" if self.day_first is False else "dmY")]
        clock = ("%I" if half else "%H") + ":%M" + ":%S%.f"[: 3 * bool(seconds) + 3 * bool(fraction)]
        ending = (half and " %p") + (zone and (zone if zone == "Z" else "%#z"))
        return (dash or mark).join(date) + gap + clock + ending

    def _instant(self, cell: object) -> int:
        if self._is_serial and type(cell) in (str, int, float):
            days = float(str(cell).replace(",", "."))
            cell = _SERIAL_START + timedelta(milliseconds=round(days * 86_400_000))
        elif self.format and type(cell) in (str, int):
            cell = datetime.strptime(str(cell).strip(), self.format)
        elif isinstance(cell, str):
            cell = self._parse(normalize("NFKC", cell).strip())
        if isinstance(cell, datetime):
            zoned = cell if cell.tzinfo else cell.replace(tzinfo=self.zone)
            instant = (zoned - _EPOCH) // _MICROSECOND * 1000
            is_local = not cell.tzinfo and self.zone is not UTC
            if is_local and (second := (zoned.replace(fold=1) - _EPOCH) // _MICROSECOND * 1000) > instant:
                self.repeated[instant] = second - instant
            return instant
        if isinstance(cell, date):
            return self._instant(datetime.combine(cell, time()))
        if type(cell) in (int, float):
            return int(self.from_numbers(np.array([cell], np.int64 if type(cell) is int else float))[0])
        raise ValueError

    def _parse(self, text: str) -> datetime | float:
        if len(text) > _LONGEST or not text:
            raise ValueError
        if found := _NUMBER.fullmatch(text):
            return float(text) if found.lastindex else int(text)
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
        if not (found := _DATE_THEN_CLOCK.fullmatch(text)):
            return _parse_freely(text, self.day_first)
        # The general parser is slow, and a whole day of records shares one date.
        day, hour, rest, half = found.groups()
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        return datetime.combine(_parse_freely(day, self.day_first), time.fromisoformat(f"{hours:02}:{rest}"))


def _implied_units(numbers: NDArray[Any]) -> Longs:
    """Return each number's unit, or just one if they all share it."""
    ends = np.array([numbers.min(), numbers.max()]) if len(numbers) else numbers
    is_uniform = len(set(_UNIT_STARTS.searchsorted(ends, "right"))) == 1 and not np.isnan(ends).any()
    return _UNITS[_UNIT_STARTS.searchsorted(numbers[0] if is_uniform else numbers, "right")]


def _is_day_first(date: re.Match[str], stated: bool | None) -> bool:
    first, second = int(date[1]), int(date[3])
    if stated is None and date[2] != "." and first != second and max(first, second) <= 12:
        advice = "Set records.day_first (--day-first or --month-first)"
        raise AmbiguousDateError(f"{show(date.string)} could have the day or the month first. {advice}")
    if stated is not None and (second if stated else first) > 12:  # the parser would swap them in silence
        order = f"the {'day' if stated else 'month'} first, as the other dates or records.day_first say"
        raise AmbiguousDateError(f"{show(date.string)} does not have {order}")
    return date[2] == "." if stated is None else stated


@lru_cache(1024)
def _parse_freely(text: str, day_first: bool | None) -> datetime:
    from dateutil.parser import parse

    day_first = bool((found := _DAY_AND_MONTH.match(text)) and _is_day_first(found, day_first))
    one, other = (
        parse(text, default=default, dayfirst=day_first, tzinfos=_offset_only)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other:  # the parser filled in part of the date
        raise ValueError
    return one


def _offset_only(name: str | None, offset: int | None) -> int | None:
    """Refuse zone abbreviations, as CST and IST each name several zones."""
    if name and offset is None:
        raise ValueError
    return offset
