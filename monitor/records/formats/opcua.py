"""OPC UA PubSub in JSON (Part 14), in the spellings of its versions and stacks. Each reading is a row."""

from collections.abc import Iterator
from typing import Any

from monitor.core.types import Messages
from monitor.records.cells import show, text
from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.json import Json
from monitor.records.settings import RecordsSettings

# A status code's two highest bits.
_GOOD, _UNCERTAIN, _BAD = range(3)
_DATA_VALUE = frozenset(("Value", "Status", "StatusCode", "SourceTimestamp", "ServerTimestamp"))


class Opcua(Format):
    time = "time"

    def __init__(self, settings: RecordsSettings) -> None:
        super().__init__(settings)
        self._json = Json(settings)

    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        rows: list[dict[str, Any]] = []
        for network in _objects(self._json.read(payload)):
            if network.keys().isdisjoint(("Messages", "Payload", "MessageType", "DataSetWriterId")):
                raise PayloadError("not OPC UA PubSub: it has neither Messages nor a Payload")
            # Without the network header, a data set message stands alone.
            for message in _objects(network.get("Messages", network) or []):
                rows += _readings(message if message is network else network | message)
        return rows


def _objects(node: Any) -> list[dict[str, Any]]:
    """Wherever a list of messages can stand, so can a single one."""
    members = node if isinstance(node, list) else [node]
    for member in members:
        if not isinstance(member, dict):
            raise PayloadError(f"not OPC UA PubSub: expected a message, got {show(member)}")
    return members


def _readings(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if not isinstance(payload := message.get("Payload") or {}, dict):
        raise PayloadError(f"not OPC UA PubSub: expected an object as the Payload, got {show(payload)}")
    header = {name: value for name, value in message.items() if not isinstance(value, dict | list)}
    # A writer's id is unique only within its publisher.
    writer = message.get("DataSetWriterId", message.get("DataSetWriterName"))
    header["writer"] = "/".join(filter(None, map(text, (message.get("PublisherId"), writer))))
    # In a key frame, an unchanged value keeps an old SourceTimestamp.
    time, overall = message.get("Timestamp"), _severity(message.get("Status"))
    for name, value in payload.items():
        own_time, is_good = None, overall == _GOOD
        if isinstance(value, dict) and not _DATA_VALUE.isdisjoint(value):
            is_good = overall != _BAD and _severity(value.get("Status", value.get("StatusCode"))) == _GOOD
            own_time, value = value.get("SourceTimestamp"), value.get("Value")
        if isinstance(value, dict):
            value = value.get("Body", value)
        yield header | {"name": name, "value": value if is_good else None, "time": time or own_time}


def _severity(status: Any) -> int:
    """A status is a number, a symbol, or an object with either. A good one may be left out."""
    if isinstance(status, dict):
        status = status.get("Code", status.get("Symbol"))
    if not status:
        return _GOOD
    try:
        return min(int(str(status), 0) >> 30 & 3, _BAD)
    except ValueError:
        symbol = str(status).lower()
        return _GOOD if symbol.startswith("good") else _UNCERTAIN if symbol.startswith("uncertain") else _BAD
