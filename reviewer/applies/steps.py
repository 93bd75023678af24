"""Pairs each planned change with the steps that the engine reported for it."""

from collections import defaultdict
from typing import NamedTuple

from reviewer.applies.models import Apply, ResourceResult
from reviewer.plans.models import Plan


class Steps(NamedTuple):
    key: str
    action: str
    reported: list[ResourceResult]
    complete: bool  # Every step that the action takes was started.

    @property
    def states(self) -> set[str]:
        return {step.state for step in self.reported}


def steps_of(plan: Plan, attempt: Apply | None) -> tuple[list[Steps], list[ResourceResult]]:
    """One entry for each change, then the results that no change explains.

    The engine names a deposed object by its address alone, so changes at one address share their results.
    """
    results = defaultdict(list)
    for result in attempt.results.all() if attempt else ():
        results[result.address].append(result)
    planned, explained = [], set()
    for key, address, action in plan.changes.order_by("position").values_list("key", "address", "action"):
        found = results.get(address, [])
        expected = _expected(action, {step.action for step in found})
        reported = [step for step in found if step.action in expected]
        explained.update(reported)
        planned.append(Steps(key, action, reported, {step.action for step in reported} == expected))
    return planned, [result for found in results.values() for result in found if result not in explained]


def _expected(action: str, taken: set[str]) -> set[str]:
    if action == "replace" and "replace" not in taken:
        return {"delete", "create"}
    return taken if action == "unknown" and taken else {action}
