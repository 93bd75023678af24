"""Writes the configuration that keeps a protected resource from being destroyed."""

from dataclasses import dataclass

from reviewer.analysis.changes import without_keys
from reviewer.analysis.review import Review
from reviewer.plans.models import Plan

MOST = 3


@dataclass(frozen=True)
class WayOut:
    address: str
    replaced: bool
    moved: str
    removed: str


def ways_out(plan: Plan, review: Review, protected: list[str]) -> list[WayOut]:
    fixes = {each.address: each.fix for each in review.findings if each.kind in ("likely_rename", "index_shift")}
    changes = plan.changes.filter(destructive=True, address__in=protected[:MOST]).order_by("position")
    return [
        WayOut(address, action == "replace", fixes.get(address) or moved_block(address), removed_block(address, kind))
        for address, action, kind in changes.values_list("address", "action", "type")[:MOST]
    ]


def moved_block(address: str, to: str = "NEW_ADDRESS") -> str:
    return f"moved {{\n  from = {address}\n  to   = {to}\n}}"


def removed_block(address: str, resource_type: str) -> str:
    """Writes a `removed` block. It takes no instance key, so an instance is first moved to an address of its own."""
    block = without_keys(address)
    if block == address:
        return f"removed {{\n  from = {address}\n  lifecycle {{\n    destroy = false\n  }}\n}}"
    words = "".join(letter if letter.isascii() and letter.isalnum() else " " for letter in address).split()
    aside = f"{resource_type}.kept_{'_'.join(words)}"
    return f"{moved_block(address, aside)}\n\n{removed_block(aside, resource_type)}"
