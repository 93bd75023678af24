"""Keeps an edit from undoing a change that its author has not seen.

A snapshot holds what people can edit about one thing, such as a rule. Its version is a hash of it, so no version is
stored, and every way of changing the thing changes the version.
"""

import hashlib
import json
from typing import Any

from reviewer.refusals import Conflict

Snapshot = dict[str, Any]


class StaleEdit(Conflict):
    """The edit names a version that is no longer the current one."""

    def __init__(self, current: Snapshot) -> None:
        super().__init__("Someone changed this after you read it, so nothing was saved. Read it again.")
        self.current = current


def version_of(snapshot: Snapshot) -> str:
    return hashlib.sha256(json.dumps(snapshot, sort_keys=True).encode()).hexdigest()[:16]


def require_version(version: str | None, current: Snapshot) -> None:
    """Raises StaleEdit if a version is named and is not the current one. Call it with the row locked."""
    if version is not None and version != version_of(current):
        raise StaleEdit(current)
