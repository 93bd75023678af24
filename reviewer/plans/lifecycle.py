"""Moves plans between statuses. Every change takes the same order: authorize, lock, move."""

from datetime import timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from reviewer.audit.events import SYSTEM, Actor, record
from reviewer.notifications.outbox import notify
from reviewer.plans.models import Hold, Plan
from reviewer.plans.next_status import NextStatus, next_status
from reviewer.plans.statuses import MOVES, WAITING, Status
from reviewer.refusals import Conflict
from reviewer.stacks.dependencies import related
from reviewer.stacks.locking import locked
from reviewer.stacks.models import Stack
from reviewer.stacks.rules import Policy, policy_for

ANNOUNCED = {Status.APPLIED, Status.STALE, Status.DRIFTED, Status.FAILED, Status.INTERRUPTED}

# Sent with `plan` and `pool`. Only the app that knows the workers can tell them.
plan_queued = Signal()


def move(plan: Plan, to: Status, reason: str, *, actor: Actor, **fields: Any) -> None:
    """One legal move of a locked plan, with its audit event and notification."""
    now = timezone.now()
    final = to not in MOVES or (to == Status.APPROVED and not plan.appliable)
    fields |= {"status": to, "status_reason": reason, "status_at": now, "finished_at": now if final else None}
    legal = to in MOVES.get(plan.status, ())
    if not (legal and Plan.objects.filter(pk=plan.pk, status=plan.status).update(**fields)):
        raise Conflict(f"Plan {plan} is {plan.status}, so it cannot become {to}. Nothing was changed.")
    was_applying = plan.status == Status.APPLYING
    vars(plan).update(fields)
    if to == Status.INTERRUPTED:
        Stack.objects.filter(pk=plan.stack_id).update(blocked_by_plan=plan.pk)
    else:
        Stack.objects.filter(pk=plan.stack_id, blocked_by_plan=plan.pk).update(blocked_by_plan=None)
    record(f"plan.{to}", reason, actor=actor, stack=plan.stack, plan_id=plan.pk, digest=plan.digest)
    if to in ANNOUNCED:
        announce(plan, to, to)
    if final or was_applying:
        transaction.on_commit(partial(advance_related, plan.stack), robust=True)


def advance(plan: Plan, *, actor: Actor = SYSTEM) -> None:
    """Puts a locked plan where it belongs now, and hands it to a worker when nothing holds it back."""
    if plan.status not in WAITING or plan.finished_at:
        return
    policy = policy_for(plan.stack.name)
    _keep_expiry_in_step(plan, policy)
    due = next_status(plan, policy)
    if due.status == Status.QUEUED and plan.status == Status.PENDING:
        move(plan, Status.APPROVED, "It has the approvals that it needs.", actor=actor)
    newly_queued = due.status == Status.QUEUED and plan.status != Status.QUEUED
    set_status(plan, due, actor=actor)
    if newly_queued:
        plan_queued.send(Plan, plan=plan, pool=policy.pool)


def set_status(plan: Plan, due: NextStatus, *, actor: Actor) -> None:
    """Stores the next status, as a move if it differs from the present one."""
    newly_held = due.hold == Hold.RETRY and plan.hold != Hold.RETRY
    fields: dict[str, Any] = {"hold": due.hold, "hold_reason": due.reason} if due.hold else {}
    if due.superseded_by:
        fields["superseded_by_id"] = due.superseded_by.pk
    if due.status != plan.status:
        move(plan, due.status, due.reason, actor=actor, **fields)
    elif due.reason != plan.status_reason or newly_held:
        update(plan, status_reason=due.reason, **fields)
        if newly_held:
            record("plan.held", due.reason, actor=actor, stack=plan.stack, plan_id=plan.pk)
    if newly_held:
        announce(plan, "needs_retry", "needs a retry")


def update(plan: Plan, **fields: Any) -> None:
    Plan.objects.filter(pk=plan.pk).update(**fields)
    vars(plan).update(fields)


def advance_all(plans: QuerySet[Plan], *, actor: Actor = SYSTEM) -> None:
    """Each in a transaction of its own: holding two stacks at once could deadlock."""
    for plan in plans.filter(status__in=WAITING, finished_at=None).order_by("pk"):
        with locked(plan):
            advance(plan, actor=actor)


def advance_related(stack: Stack) -> None:
    """Lets the approved plans go on that may have waited for this stack."""
    stacks = {stack.pk} | related(stack, "upstream") | related(stack, "downstream")
    advance_all(Plan.objects.filter(stack__in=stacks, status=Status.APPROVED))


def announce(plan: Plan, kind: str, words: str) -> None:
    notify(
        str(kind),
        stack=plan.stack.name,
        title=f"{plan.stack} {plan} {words}",
        body="\n".join(filter(None, [plan.title, plan.status_reason])),
        path=plan.get_absolute_url(),
        data={"plan": plan.pk, "status": str(plan.status), "digest": plan.digest, "counts": plan.counts},
    )


def _keep_expiry_in_step(plan: Plan, policy: Policy) -> None:
    expires_at = plan.created_at + timedelta(minutes=policy.expiry_minutes)
    if expires_at != plan.expires_at and plan.expires_at > timezone.now():
        update(plan, expires_at=expires_at)
