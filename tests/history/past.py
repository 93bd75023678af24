"""Gives plans a past, through the same records that a worker writes."""

from datetime import datetime

from django.utils import timezone

from reviewer.applies.models import ResourceResult
from reviewer.engine.results import ApplyResult
from reviewer.plans.models import Plan
from tests.attempts import SERVER, claim
from tests.uploads import approve


def launched(plan, *approvers):
    for approver in approvers:
        approve(plan, approver)
    attempt = claim(plan)
    assert SERVER.launch(attempt.job)
    attempt.refresh_from_db()
    plan.refresh_from_db()
    return attempt


def ended(plan, *approvers, outcome="applied", results=(), at=None):
    attempt = launched(plan, *approvers)
    for address, action, state in results:
        ResourceResult.objects.create(apply=attempt, address=address, action=action, state=state)
    SERVER.finish(attempt.job, ApplyResult(kind=outcome, reason=f"It ended {outcome}."))
    if at:
        Plan.objects.filter(pk=plan.pk).update(status_at=timezone.make_aware(datetime.fromisoformat(at)))
    plan.refresh_from_db()
    return plan
