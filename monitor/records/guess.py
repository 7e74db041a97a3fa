"""Recognise the usual shapes of payload, for files and for `init`. A running monitor never guesses."""

from line_protocol_parser import LineFormatError, parse_line


def is_line_protocol(payload: bytes) -> bool:
    try:
        return parse_line(payload.strip().partition(b"\n")[0]) is not None
    except (LineFormatError, ValueError):
        return False
