"""`{% rollout_step plan %}`: where a plan stands in its rollout. It shows nothing for any other plan."""

from typing import Any

from django import template

from reviewer.plans.models import Plan
from reviewer.rollouts.models import Rollout, Step
from reviewer.rollouts.step_review import compare_plans, step_before

register = template.Library()


@register.inclusion_tag("rollouts/step.html")
def rollout_step(plan: Plan) -> dict[str, Any]:
    step = Step.objects.filter(plan=plan).select_related("rollout").last()
    if step is None:
        return {"rolled_back": Rollout.objects.filter(rollback_plan=plan).last()}
    before = step_before(step)
    return {"step": step, "before": before, "comparison": before and before.plan and compare_plans(before.plan, plan)}
