"""Hand freed memory back to the system.

A restore holds every snapshot at once. They are small enough to lie on the C heap, whose holes glibc keeps
for good: as much again as half the models.
"""

import ctypes
import sys


def release_freed_memory() -> None:
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
