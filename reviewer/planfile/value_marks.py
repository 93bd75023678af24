"""Short hashes of texts, to hold a plan's variables against another stack's outputs without storing either."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

MOST_MARKS = 500


def marks_of(value: Any, keep: Callable[[str], bool] = lambda text: True) -> set[str]:
    """A mark for each text in a value that looks like an id or an address. Plain words would match by chance."""
    named = sorted(text for text in _texts(value) if len(text) >= 6 and not text.isalpha() and keep(text))
    return {hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] for text in named[:MOST_MARKS]}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
