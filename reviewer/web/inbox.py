"""The inbox: what waits for this person, what went wrong, and what is under way."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_safe

from reviewer.accounts.models import Role
from reviewer.accounts.principal import Principal
from reviewer.plans.approvals import why_not
from reviewer.plans.models import Decision, Hold, Plan, Verdict
from reviewer.plans.statuses import Status
from reviewer.stacks.rules import all_rules, policy_for
from reviewer.web.access import principal_of
from reviewer.web.paging import number_in

SECTION = 20
TROUBLE_SHOWN_FOR = timedelta(days=7)


@require_safe
def inbox(request: HttpRequest) -> HttpResponse:
    principal = principal_of(request)
    plans = Plan.objects.visible_to(principal)
    unfinished = plans.unfinished().order_by("-pk")
    # Not from `unfinished`: the database would take the two conditions for independent, and expect too few.
    pending = plans.filter(status=Status.PENDING).order_by("-pk")
    mine = _waiting_for(principal, pending, number_in(request, "before"))
    stuck = Q(status=Status.INTERRUPTED) | Q(status=Status.APPROVED, hold=Hold.RETRY)
    attention = [*unfinished.filter(stuck)[:SECTION], *_unanswered_trouble(plans)[:SECTION]]
    moving = unfinished.filter(status__in=[Status.APPLYING, Status.QUEUED, Status.APPROVED]).exclude(stuck)
    others = pending.exclude(pk__in=[plan.pk for plan in mine])
    recent = plans.exclude(finished_at=None).order_by("-finished_at")[:SECTION]
    sections = {
        "mine": mine[:SECTION],
        "attention": attention,
        "moving": list(moving[:SECTION]),
        "others": list(others[:SECTION]),
        "recent": [plan for plan in recent if plan not in attention],
    }
    context = {
        "has_plans": any(sections.values()),
        "mine_continues_before": mine[SECTION - 1].pk if len(mine) > SECTION else None,
        "section": SECTION,
        "command": _submit_command(),
    }
    return render(request, "inbox/inbox.html", sections | context)


def _submit_command() -> str:
    return (
        f"export REVIEWER_URL={settings.PUBLIC_URL} REVIEWER_TOKEN=YOUR_TOKEN\n"
        "terraform init\n"
        "terraform plan -out=tfplan\n"
        "reviewer submit tfplan --stack dev/app --wait"
    )


def _waiting_for(principal: Principal, pending: QuerySet[Plan], before: int) -> list[Plan]:
    """One more than a section holds, if there are more."""
    user = principal.user
    if user is None or user.role == Role.AUDITOR:
        return []
    prefetch_related_objects([user], "teams")
    approved = Decision.objects.filter(plan=OuterRef("pk"), user=user, verdict=Verdict.APPROVE, withdrawn_at=None)
    candidates = _in_batches(pending.filter(~Exists(approved), speculative=False), before)
    rules = all_rules()
    mine = (plan for plan in candidates if not why_not(user, plan, policy_for(plan.stack.name, rules)))
    return list(islice(mine, SECTION + 1))


def _in_batches(plans: QuerySet[Plan], before: int) -> Iterator[Plan]:
    """Not `iterator`, whose cursor has PostgreSQL find every row first."""
    while True:
        yield from (batch := list((plans.filter(pk__lt=before) if before else plans)[: 2 * SECTION]))
        if len(batch) < 2 * SECTION:
            return
        before = batch[-1].pk


def _unanswered_trouble(plans: QuerySet[Plan]) -> QuerySet[Plan]:
    """Applies that went wrong, where nobody has planned again since."""
    later = Plan.objects.filter(stack=OuterRef("stack"), pk__gt=OuterRef("pk"), supersedes=True)
    return plans.filter(
        ~Exists(later),
        status__in=[Status.FAILED, Status.STALE, Status.DRIFTED],
        finished_at__gte=timezone.now() - TROUBLE_SHOWN_FOR,
        supersedes=True,
        stack__archived=False,
    ).order_by("-pk")


urlpatterns = [path("", inbox, name="inbox")]
