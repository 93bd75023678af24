"""Finds the stacks that depend on the outputs that a plan changes."""

import re
from dataclasses import dataclass

from reviewer.accounts.principal import Principal
from reviewer.analysis.review import Review
from reviewer.plans.models import Plan
from reviewer.plans.reviews import source_of
from reviewer.stacks.models import Stack

MOST_STACKS_READ = 10


@dataclass(frozen=True)
class Downstream:
    outputs: list[str]  # those that the plan changes or removes
    stacks: list[tuple[Stack, list[str]]]  # each with the outputs that its source names
    hidden: int  # how many more the viewer may not see


def downstream(plan: Plan, review: Review, viewer: Principal) -> Downstream | None:
    outputs = [output.name for output in review.outputs if output.action != "create"]
    dependants = list(plan.stack.dependants.filter(archived=False).order_by("name")) if outputs else []
    if not dependants:
        return None
    visible = [stack for stack in dependants if viewer.may_view(stack.name)]
    stacks = [(stack, _named_by(stack, outputs) if n < MOST_STACKS_READ else []) for n, stack in enumerate(visible)]
    return Downstream(outputs, sorted(stacks, key=lambda each: not each[1]), len(dependants) - len(visible))


def _named_by(stack: Stack, outputs: list[str]) -> list[str]:
    """The outputs that the stack's latest source reads, as it would from `terraform_remote_state`."""
    latest = stack.plans.filter(speculative=False).exclude(plan_file_hash="").order_by("-pk").first()
    texts = [file.text or "" for file in source_of(latest)] if latest else []
    read = {name for text in texts for name in re.findall(r'\.outputs(?:\.|\[")([\w-]+)', text)}
    return [name for name in outputs if name in read]
