"""Words the statuses and counts in a comment."""

from reviewer.changesets.models import PLANNING, Member
from reviewer.plans.statuses import Status

_STATUSES: dict[str, str] = {
    Member.State.EXPECTED: "being planned",
    PLANNING: "being planned",
    Status.PENDING: "waiting for approval",
    Status.APPLYING: "being applied",
    Status.NO_CHANGES: "no changes",
}
_ACTIONS = {
    "delete": "**{:,} to destroy**",
    "replace": "**{:,} to replace**",
    "forget": "{:,} to forget",
    "update": "{:,} to update",
    "create": "{:,} to create",
    "import": "{:,} to import",
    "move": "{:,} to move",
}


def status_in_words(status: str) -> str:
    return _STATUSES.get(status, status)


def counts_in_words(counts: dict[str, int]) -> str:
    return ", ".join(words.format(counts[action]) for action, words in _ACTIONS.items() if counts.get(action))
