"""Failures that the user can act on. The command line prints their message and no traceback."""


class MonitorError(Exception):
    """The message names the cause and, where there is one, the way out."""


class UnavailableError(MonitorError):
    """A service that we depend on did not answer. Nothing was lost, and the same call may work later."""


class DamagedError(MonitorError):
    """Stored bytes are not a snapshot, or not one that fits where it was found."""
