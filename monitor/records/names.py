"""Compare the names of fields as people write them."""

import re
from fnmatch import fnmatchcase
from unicodedata import normalize

ID_WORDS = (
    "id uid seq sequence index idx row offset partition serial unnamed version table record seqno "
    "timestamp millitm"
)
CATEGORY_WORDS = "mode state status code gear recipe step stage phase program product type"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")


def words_of(name: str) -> list[str]:
    """`tags.pumpID_2` has `pump` and `id`."""
    return [word.lower() for word in _WORD.findall(name.rpartition(".")[2])]


def fold(name: str) -> str:
    """Return what is left of a name without letter case and spacing."""
    return "_".join(normalize("NFKC", name).replace("_", " ").casefold().split())


def matching(pattern: str, names: list[str]) -> list[str]:
    """Return the names that are the pattern, lie inside it, or match its wildcards."""
    wanted = fold(pattern).replace("[", "[[]")
    return [name for name in names if fnmatchcase(fold(name), wanted) or name.startswith(f"{pattern}.")]
