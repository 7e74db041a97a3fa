"""SenML in JSON (RFC 8428). Each entry is a row of `bn`, `n`, `name`, `v`, `u` and `t`, resolved."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from monitor.core.types import Messages
from monitor.records.cells import show
from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.json import Json
from monitor.records.settings import RecordsSettings

_FIRST_ABSOLUTE_TIME = 2**28


class _Entry(msgspec.Struct, gc=False):
    bn: str | None = None
    bu: str | None = None
    bt: float | None = None
    bv: float | None = None
    bs: float | None = None
    n: str | None = None
    u: str | None = None
    t: float | None = None
    v: float | UnsetType | None = UNSET
    vb: bool | UnsetType | None = UNSET
    vs: str | UnsetType | None = UNSET
    s: float | UnsetType | None = UNSET


class Senml(Format):
    time = "t"

    def __init__(self, settings: RecordsSettings) -> None:
        super().__init__(settings)
        self._json = Json(settings)

    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        """One bad entry spoils the pack, as those after it may depend on its base fields."""
        pack = self._json.read(payload)
        try:
            entries = msgspec.convert(pack, list[_Entry])
        except (ValueError, OverflowError) as error:
            raise PayloadError(f"not a SenML pack: {error}") from None
        for name in sorted(set().union(*pack)):
            if name.endswith("_"):
                raise PayloadError(f"{show(name)} is a SenML field that must be understood, and is not")
        return list(_resolved(entries, messages.timestamps_ms[at]))


def _resolved(entries: list[_Entry], arrived_ms: int) -> Iterator[dict[str, Any]]:
    """A base field holds for its own entry and for those after it, until another replaces it."""
    name, unit, start, level, total = "", None, 0.0, 0.0, 0.0
    for entry in entries:
        name = name if entry.bn is None else entry.bn
        unit = unit if entry.bu is None else entry.bu
        start = start if entry.bt is None else entry.bt
        level = level if entry.bv is None else entry.bv
        total = total if entry.bs is None else entry.bs
        value: object
        if entry.v is not UNSET:
            value = None if entry.v is None else level + entry.v
        elif entry.vb is not UNSET or entry.vs is not UNSET:
            value = entry.vs if entry.vb is UNSET else entry.vb
        elif entry.s is not UNSET:
            value = None if entry.s is None else total + entry.s
        else:
            continue
        own, time = entry.n or "", start + (entry.t or 0)
        row = {"bn": name, "n": own, "name": name + own, "v": value, "u": entry.u or unit, "t": time}
        if time < _FIRST_ABSOLUTE_TIME:
            row["t"] = time + arrived_ms / 1000 if arrived_ms >= 0 else None
        yield row
