"""Tables and sentences for a terminal, in which text from the data cannot move the cursor."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from monitor.core.text import printable

_WIDEST_NAME = 60


def paragraphs(sections: Iterable[Iterable[str]]) -> str:
    return "\n\n".join(filter(None, ("\n".join(map(printable, lines)) for lines in sections)))


def short(name: str, most: int = _WIDEST_NAME) -> str:
    """Paths and tags mostly differ at their ends.

    >>> short("plant/north/line-4/pump-17", 16)
    'plan…e-4/pump-17'
    """
    return name if len(name) <= most else f"{name[: most // 4]}…{name[most // 4 + 1 - most :]}"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "key"), counted(1200, "record")
    ('1 key', '1,200 records')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def figure(value: float | None, digits: int = 3) -> str:
    """
    >>> figure(0.12345), figure(12345.6), figure(None)
    ('0.123', '12,346', '-')
    """
    if value is None:
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e10 else f"{value:.{digits}g}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{figure(100 * share)}%"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return aligned lines. A heading that starts with `>` has its column set to the right."""
    lines = [[heading.removeprefix(">") for heading in header], *(list(map(printable, row)) for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, width: int, heading: str) -> str:
        room = " " * (width - cell_len(cell))
        return room + cell if heading.startswith(">") else cell + room

    return ["  " + "  ".join(map(padded, line, widths, header)).rstrip() for line in lines]
