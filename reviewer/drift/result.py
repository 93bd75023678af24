"""Sorts what a plan would change into changes made outside the engine, and code that was never applied."""

import hashlib
from typing import Literal

from msgspec import Struct

from reviewer.analysis.analyze import Analysis
from reviewer.analysis.review import Change, DriftEntry, DriftValue
from reviewer.drift.excuses import Excuses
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
    untouched: list[Item]  # Changed outside the engine, and the plan leaves it so; or ignored.


def result_of(analysis: Analysis, excuses: Excuses) -> Result:
    review = analysis.review
    ignored = {analysis.scrubber.address(address): why for address, why in excuses.ignored.items()}
    # A data source in a check block is read by every plan, and reading changes nothing.
    changes = {change.key: change for change in analysis.changes if change.action != "read"}
    drifted = [_outside(entry, changes.pop(entry.key, None)) for entry in _drift_that_counts(analysis, excuses)]
    untouched = [
        _outside(entry, None) for entry in analysis.drift if not (entry.reverted or entry.noise or entry.key in changes)
    ]
    unapplied = [Item(change.key, change.action, _from_code(change)) for change in changes.values()]
    unapplied += [Item(f"output.{output.name}", output.action, "") for output in review.outputs]
    untouched += [
        Item(each.address, each.action, f"Ignored: {ignored[each.address]}.")
        for each in unapplied
        if each.address in ignored
    ]
    unapplied = [each for each in unapplied if each.address not in ignored]
    unapplied += [Item(action.address, "invoke", action.trigger) for action in review.actions]

    status: DriftStatus = "drifted" if drifted else "unapplied" if unapplied else "clean"
    headline = {
        "drifted": f"{counted(len(drifted), 'resource')} changed outside the engine, which a plan would undo.",
        "unapplied": f"{counted(len(unapplied), 'change')} in the code that no apply has made.",
        "clean": "A plan would change nothing" + (" that counts." if ignored else "."),
    }[status]
    counts = {"drifted": len(drifted), "unapplied": len(unapplied), "untouched": len(untouched)}
    return Result(status, headline, counts, drifted[:MOST_ITEMS], unapplied[:MOST_ITEMS], untouched[:MOST_ITEMS])


def _drift_that_counts(analysis: Analysis, excuses: Excuses) -> list[DriftEntry]:
    excused = set(map(analysis.scrubber.address, (*excuses.ignored, *excuses.not_drift)))
    return [entry for entry in analysis.drift if entry.reverted and entry.address not in excused]


def marks_of(analysis: Analysis, excuses: Excuses) -> set[str]:
    """A short name for each drifted attribute. Values are left out, so one that keeps moving is new only once."""
    return {
        hashlib.sha256(f"{entry.key}\n{path}".encode()).hexdigest()[:16]
        for entry in _drift_that_counts(analysis, excuses)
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
