"""`ctl`'s tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from monitor.core.text import printable, told_apart


def cell(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{name}={text}" for name, text in value.items()]
    if isinstance(value, list):
        value = ", ".join(value) or None
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else printable(str(value))


def readings(value: float | None, expected: float | None) -> tuple[str, str]:
    return (cell(value), cell(expected)) if value is None or expected is None else told_apart(value, expected)


def print_fields(fields: Mapping[str, Any]) -> None:
    for name, value in fields.items():
        print(f"{name:12} {cell(value)}")


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    lines = [list(map(printable, columns)), *(list(map(cell, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
