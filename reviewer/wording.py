"""Words the lists, counts and long values in messages."""

from collections.abc import Sequence


def shortened(text: str, limit: int = 120) -> str:
    """Only for text that is already scrubbed: half a secret would no longer be recognised."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(items: Sequence[str], limit: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c, d and 3 more"."""
    if len(items) > limit:
        return f"{', '.join(items[:limit])} and {len(items) - limit:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
