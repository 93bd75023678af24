"""Sorts what a plan would change into changes made outside the engine, and code that was never applied."""

import hashlib
from typing import Literal

from msgspec import Struct

from reviewer.analysis.analyze import Analysis
from reviewer.analysis.review import Change, DriftEntry, DriftValue
from reviewer.wording import counted, listed

MOST_ITEMS = 200
MOST_VALUES = 20

DriftStatus = Literal["clean", "drifted", "unapplied"]


class Item(Struct):
    address: str
    action: str
    summary: str
    values: list[DriftValue] = []


class Result(Struct):
    """Redacted, and stored as JSON. Each list stops at `MOST_ITEMS`; the counts do not."""

    status: DriftStatus
    headline: str
    counts: dict[str, int]
    drifted: list[Item]  # Changed outside the engine, and the plan would undo it.
    unapplied: list[Item]  # Everything else that the plan would change.
    untouched: list[Item]  # Changed outside the engine, and the plan leaves it so.


def result_of(analysis: Analysis) -> Result:
    review = analysis.review
    # A data source in a check block is read by every plan, and reading changes nothing.
    changes = {change.key: change for change in analysis.changes if change.action != "read"}
    drifted, untouched = [], []
    for entry in analysis.drift:
        if entry.reverted:
            drifted.append(_outside(entry, changes.pop(entry.key, None)))
        elif not entry.noise and entry.key not in changes:
            untouched.append(_outside(entry, None))
    unapplied = [Item(change.key, change.action, _from_code(change)) for change in changes.values()]
    unapplied += [Item(f"output.{output.name}", output.action, "") for output in review.outputs]
    unapplied += [Item(action.address, "invoke", action.trigger) for action in review.actions]

    status: DriftStatus = "drifted" if drifted else "unapplied" if unapplied else "clean"
    headline = {
        "drifted": f"{counted(len(drifted), 'resource')} changed outside the engine, which a plan would undo.",
        "unapplied": f"{counted(len(unapplied), 'change')} in the code that no apply has made.",
        "clean": "A plan would change nothing.",
    }[status]
    counts = {"drifted": len(drifted), "unapplied": len(unapplied), "untouched": len(untouched)}
    return Result(status, headline, counts, drifted[:MOST_ITEMS], unapplied[:MOST_ITEMS], untouched[:MOST_ITEMS])


def marks_of(analysis: Analysis) -> set[str]:
    """A short name for each drifted attribute. Values are left out, so one that keeps moving is new only once."""
    return {
        hashlib.sha256(f"{entry.key}\n{path}".encode()).hexdigest()[:16]
        for entry in analysis.drift
        if entry.reverted
        for path in [value.path for value in entry.values if value.reverted] or [""]
    }


def _outside(entry: DriftEntry, change: Change | None) -> Item:
    also = " Its code has changed too." if change and change.origin == "both" else ""
    values = [value for value in entry.values if not value.noise][:MOST_VALUES]
    return Item(entry.key, change.action if change else "no-op", entry.summary + also, values)


def _from_code(change: Change) -> str:
    if change.action == "update":
        return f"Changes {listed([node.label for node in change.diff if node.op != 'same']) or 'nothing visible'}."
    if change.moved_from:
        return f"Moves from {change.moved_from}. {change.reason}".strip()
    return "Is imported." if change.imported else change.reason
