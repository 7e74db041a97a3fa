"""Compare the names of fields as people write them."""

from fnmatch import fnmatchcase
from unicodedata import normalize


def fold(name: str) -> str:
    """Return what is left of a name without letter case and spacing."""
    return "_".join(normalize("NFKC", name).replace("_", " ").casefold().split())


def matching(pattern: str, names: list[str]) -> list[str]:
    """Return the names that are the pattern, lie inside it, or match its wildcards."""
    wanted = fold(pattern).replace("[", "[[]")
    return [name for name in names if fnmatchcase(fold(name), wanted) or name.startswith(f"{pattern}.")]
