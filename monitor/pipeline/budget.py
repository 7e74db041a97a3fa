"""The memory that all keys of a process may take together."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

_ASSUMED_MEMORY = 4 << 30
_CGROUPS = Path("/sys/fs/cgroup")


class User(Protocol):
    @property
    def memory(self) -> int: ...


class MemoryBudget:
    def __init__(self, limit: int | None, workers: int = 1) -> None:
        """Without a limit, the `workers` on this machine share half of its memory."""
        self.limit = limit or available_memory() // 2 // workers
        self.users: WeakSet[User] = WeakSet()

    @property
    def used(self) -> int:
        return sum(user.memory for user in self.users)


@cache
def available_memory() -> int:
    """Return the machine's memory, or the limit of this process's container or service if that is lower."""
    limits, files = [], [_CGROUPS / "memory/memory.limit_in_bytes"]
    with suppress(AttributeError, ValueError):  # Windows has no sysconf.
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        files += [_CGROUPS / group / "memory.max" for group in (own, *own.parents)]
    for file in files:
        with suppress(OSError, ValueError):  # There may be no such file, and no limit is written as a word.
            limits.append(int(file.read_text()))
    return min(limits, default=_ASSUMED_MEMORY)
