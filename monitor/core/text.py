"""Text from the data, made safe to show."""


def printable(text: str) -> str:
    r"""Spell out control characters, so that a key cannot break a line or steer a terminal.

    >>> print(printable("pump\n1"))
    pump\n1
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
