"""Text and numbers from the data, made fit to show."""

import math


def printable(text: str) -> str:
    r"""Spell out control characters, so that a key cannot break a line or steer a terminal.

    >>> print(printable("pump\n1"))
    pump\n1
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def told_apart(value: float, expected: float) -> tuple[str, str]:
    """Write two numbers to three digits, or as many as show how they differ.

    >>> told_apart(21.43, 32.0), told_apart(50.0012, 50.0043), told_apart(2.00001e-9, 2e-9)
    (('21.4', '32.0'), ('50.001', '50.004'), ('2.00001e-09', '2e-09'))
    """
    size = max(abs(value), abs(expected))
    if not 0 < size < math.inf:
        return f"{value:g}", f"{expected:g}"
    first, last = (math.floor(math.log10(each)) for each in (size, min(abs(value - expected), size) or size))
    digits = max(3, first - last + 1)
    form = f".{max(0, digits - first - 1)}f" if 1e-4 <= size < 1e12 else f".{digits + 1}g"
    return format(value, form), format(expected, form)
