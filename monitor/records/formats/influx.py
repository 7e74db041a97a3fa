"""Influx line protocol. Each line is a row of its fields, with `measurement`, `time` and `tags`."""

from typing import Any

from line_protocol_parser import LineFormatError, parse_line

from monitor.core.types import Messages
from monitor.records.cells import show
from monitor.records.formats.base import Format, PayloadError


class Influx(Format):
    time = "time"
    not_features = ("measurement", "tags")

    def parse(self, payload: bytes, messages: Messages, at: int) -> Any:
        rows = [_row(line) for line in map(bytes.strip, payload.split(b"\n")) if line and line[:1] != b"#"]
        return rows[0] if len(rows) == 1 else rows


def _row(line: bytes) -> dict[str, Any] | PayloadError:
    try:
        point = parse_line(line)
    except (LineFormatError, ValueError) as error:
        return PayloadError(f"{show(line.decode(errors='replace'))} is not line protocol: {error}")
    row: dict[str, Any] = point.pop("fields")
    row.update(point)
    return row


def is_line_protocol(payload: bytes) -> bool:
    try:
        return parse_line(payload.strip().partition(b"\n")[0]) is not None
    except (LineFormatError, ValueError):
        return False
