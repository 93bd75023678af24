"""Checks that plan JSON belongs to the saved plan that it came with."""

from collections import Counter

from reviewer.planfile.document import PlanDocument
from reviewer.planfile.errors import PlanFileError
from reviewer.planfile.saved import SavedPlan

_ACTIONS = {
    0: ("no-op",),
    1: ("create",),
    3: ("update",),
    5: ("delete",),
    6: ("delete", "create"),
    7: ("create", "delete"),
    8: ("forget",),
}


def check_agrees(saved: SavedPlan, document: PlanDocument) -> None:
    """Refuse JSON whose version, time, addresses or actions are not the saved plan's own.

    Attribute values, and actions whose number is unknown here, are verified by the worker before it applies.
    """
    if document.terraform_version != saved.version:
        raise _disagreement("they name different engine versions")
    if saved.timestamp and document.timestamp and document.timestamp != saved.timestamp:
        raise _disagreement("they were planned at different times")
    if document.errored != saved.errored:
        raise _disagreement("only one of them ended in an error")
    managed = [change for change in document.resource_changes if change.mode == "managed"]
    if Counter((c.address, c.deposed or "") for c in managed) != Counter(change[:2] for change in saved.changes):
        raise _disagreement("they list different resources")
    stated = {(change.address, change.deposed or ""): tuple(change.change.actions) for change in managed}
    for address, deposed, number in saved.changes:
        if number in _ACTIONS and stated[address, deposed] != _ACTIONS[number]:
            raise _disagreement("they give a resource different actions")


def _disagreement(how: str) -> PlanFileError:
    return PlanFileError(
        f"The plan JSON does not belong to the saved plan: {how}. Send the output of `show -json` for this very file."
    )
