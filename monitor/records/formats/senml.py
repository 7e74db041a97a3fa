"""SenML in JSON (RFC 8428). Each entry is a row of `bn`, `n`, `name`, `v`, `u` and `t`, resolved."""

from typing import Any

from monitor.records.cells import show
from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.json import Json
from monitor.records.settings import RecordsSettings
from monitor.types import Messages

_FIRST_ABSOLUTE_TIME = 2**28
_NUMBER = (int, float)
_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("bn", "bu", "n", "u"), (str,)),
    **dict.fromkeys(("bt", "bv", "bs", "t", "v", "s"), _NUMBER),
}


class Senml(Format):
    time = "t"

    def __init__(self, settings: RecordsSettings) -> None:
        super().__init__(settings)
        self._json = Json(settings)

    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        pack = self._json.read(payload)
        if not isinstance(pack, list):
            raise PayloadError(f"expected a SenML pack, which is a list, got {show(pack)}")
        base: dict[str, Any] = {"bn": "", "bu": None, "bt": 0, "bv": 0, "bs": 0}
        rows = []
        for entry in pack:
            _check(entry)
            base |= {name: entry[name] for name in base.keys() & entry.keys() if entry[name] is not None}
            try:
                if row := _resolve(entry, base, messages.timestamps_ms[at]):
                    rows.append(row)
            except OverflowError:
                raise PayloadError("a SenML entry has a number that is too large") from None
        return rows


def _check(entry: Any) -> None:
    """One bad entry spoils the pack, as those after it may depend on its base fields."""
    if not isinstance(entry, dict):
        raise PayloadError(f"expected each SenML entry to be an object, got {show(entry)}")
    for name, value in entry.items():
        if name in _KINDS and value is not None and type(value) not in _KINDS[name]:
            raise PayloadError(
                f"{name}: expected {'a number' if _KINDS[name] is _NUMBER else 'text'}, got {show(value)}"
            )
        if name.endswith("_"):
            raise PayloadError(f"{show(name)} is a SenML field that must be understood, and is not")


def _resolve(entry: dict[str, Any], base: dict[str, Any], arrived_ms: int) -> dict[str, Any] | None:
    kind = next((name for name in ("v", "vb", "vs", "s") if name in entry), None)
    if kind is None:
        return None
    value = entry[kind]
    if kind in ("v", "s") and value is not None:
        value += base[f"b{kind}"]
    time = base["bt"] + (entry.get("t") or 0)
    if time < _FIRST_ABSOLUTE_TIME:
        time = time + arrived_ms / 1000 if arrived_ms >= 0 else None
    own = entry.get("n") or ""
    return {
        "bn": base["bn"],
        "n": own,
        "name": base["bn"] + own,
        "v": value,
        "u": entry.get("u", base["bu"]),
        "t": time,
    }
