"""Fills the new fields of plans and decisions. It is in this app because it reads rollouts and attempts too."""

from typing import Any

from django.db import migrations
from django.db.models import F


def fill(apps: Any, schema_editor: object) -> None:
    Plan, Decision = apps.get_model("plans", "Plan"), apps.get_model("plans", "Decision")
    Apply, Step = apps.get_model("applies", "Apply"), apps.get_model("rollouts", "Step")

    Plan.objects.filter(hold="paused").update(retry_reason="")
    for step in Step.objects.filter(rollout__status="paused", position=F("rollout__position")):
        Plan.objects.filter(pk=step.plan_id, finished_at=None).update(paused_by_rollout=step.rollout_id)

    for attempt in Apply.objects.filter(outcome="failed").exclude(cancelled_by=""):
        if attempt.reason.endswith(f" Cancelled by {attempt.cancelled_by}."):
            Plan.objects.filter(pk=attempt.plan_id).update(cancelled_by=attempt.cancelled_by)

    launched = Decision.objects.filter(verdict="approve", withdrawn_at=None, plan__applies__launched_at__isnull=False)
    given: dict[int, tuple[list[str], dict[str, int]]] = {}
    for pk, plan, name, approvers in launched.values_list("pk", "plan", "user__username", "plan__applies__approvers"):
        given.setdefault(plan, (approvers, {}))[1][name] = pk
    for approvers, decisions in given.values():
        # Where an approver was renamed since, nobody can tell whose approval counted.
        if set(approvers) < decisions.keys():
            Decision.objects.filter(pk__in=[decisions[name] for name in decisions.keys() - set(approvers)]).update(
                counts=False
            )


class Migration(migrations.Migration):
    dependencies = [("rollouts", "0001_initial"), ("plans", "0004_blockers"), ("applies", "0002_worker_tokens")]

    operations = [migrations.RunPython(fill)]
