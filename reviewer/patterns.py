"""Patterns for stack names, branches and addresses: `*` matches anything, `/` included, and nothing else is special."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

# Addresses are full of brackets.
_LITERAL = str.maketrans({"[": "[[]", "?": "[?]"})


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, as_glob(pattern)) for pattern in patterns)


def as_glob(pattern: str) -> str:
    return pattern.translate(_LITERAL)
