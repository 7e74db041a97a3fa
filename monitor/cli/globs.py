"""Keys as `ctl` takes them: as they are, or as globs."""

from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from functools import cache

from monitor.core.errors import MonitorError


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def matcher(glob: str) -> Callable[[str], bool]:
    return cache(lambda key: key == glob or fnmatchcase(key, glob))


def expand(given: Sequence[str], known: Collection[str]) -> list[str]:
    """A key whose own name looks like a glob stands for itself alone.

    >>> expand(["pump-?", "tag[1]"], {"pump-1", "pump-2", "pump-10", "tag[1]", "tag1"})
    ['pump-1', 'pump-2', 'tag[1]']
    """
    keys: dict[str, None] = {}
    for text in given:
        found = [text] if text in known or not is_glob(text) else sorted(filter(matcher(text), known))
        if not found:
            raise MonitorError(f"no key matches {text!r}, so nothing was done. `ctl list` shows the keys")
        keys |= dict.fromkeys(found)
    return list(keys)
