"""Holds a step's plan against the last step before it that changed something."""

from reviewer.analysis.changes import without_keys
from reviewer.analysis.review import Change
from reviewer.plans.models import Plan
from reviewer.plans.reviews import change_of, review_of, source_of
from reviewer.plans.statuses import Status
from reviewer.rollouts.models import Step
from reviewer.rollouts.step_comparison import Callout, StepComparison, compare_steps
from reviewer.wording import listed

MOST_CHANGES = 2000


def step_before(step: Step) -> Step | None:
    earlier = step.rollout.steps.filter(position__lt=step.position, plan__status=Status.APPLIED)
    return earlier.select_related("plan").last()


def compare_plans(earlier: Plan, plan: Plan) -> StepComparison:
    if max(earlier.size, plan.size) > MOST_CHANGES:
        return StepComparison(
            "Not compared.", callouts=[Callout(f"A step has over {MOST_CHANGES:,} changes. Read it whole.")]
        )
    also = []
    if files := sorted({path for path, *_ in _files(earlier) ^ _files(plan)}):
        also.append(Callout(f"The files sent with it have changed since the step before: {listed(files)}."))
    if actions := sorted(_actions(plan) - _actions(earlier)):
        also.append(Callout(f"It invokes {listed(actions)}. The step before did not."))
    return compare_steps(_changes(earlier), _changes(plan), also)


def _changes(plan: Plan) -> list[Change]:
    return [change_of(row) for row in plan.changes.order_by("position")]


def _files(plan: Plan) -> set[tuple[str, str, int]]:
    return {(file.path, file.sha256, file.mode) for file in source_of(plan)}


def _actions(plan: Plan) -> set[str]:
    return {without_keys(action.address) for action in review_of(plan).actions}
