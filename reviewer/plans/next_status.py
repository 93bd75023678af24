"""Decides where a waiting plan belongs now, and why. It changes nothing."""

from dataclasses import dataclass

from django.db.models import Q
from django.utils import timezone

from reviewer.plans.approvals import approval_status
from reviewer.plans.models import Hold, Plan
from reviewer.plans.statuses import SUCCEEDED, WAITING, Status
from reviewer.stacks.dependencies import related
from reviewer.stacks.models import Stack
from reviewer.stacks.rules import Policy


@dataclass(frozen=True)
class NextStatus:
    status: Status
    reason: str
    hold: str = ""
    superseded_by: Plan | None = None


def next_status(plan: Plan, policy: Policy) -> NextStatus:
    """`queued` means that nothing keeps a worker from launching it. A worker asks again at the last moment."""
    if plan.appliable and (twin := launched_twin(plan)):
        return NextStatus(
            Status.STALE, f"This saved plan was already launched, as {twin}. Nothing was touched. Plan again."
        )
    if plan.status != Status.APPLYING and (later := _later_plan(plan)):
        return NextStatus(Status.SUPERSEDED, f"Plan {later} was made later.", superseded_by=later)
    if plan.expires_at <= timezone.now():
        return NextStatus(Status.EXPIRED, "It was not applied in time. Nothing was touched. Plan again.")
    if missing := approval_status(plan, policy).missing:
        return NextStatus(Status.PENDING, missing)
    frozen = plan.stack.frozen_reason and f"The stack is frozen by {plan.stack.frozen_by}: {plan.stack.frozen_reason}"
    if not plan.appliable:
        # Approval opens a pipeline's gate, so here the freeze has to hold back the approval itself.
        if frozen and not plan.speculative:
            return NextStatus(Status.PENDING, frozen)
        return NextStatus(Status.APPROVED, f"Approved, and will not be applied here. {plan.obstacle}")
    if plan.hold:
        return NextStatus(Status.APPROVED, plan.hold_reason, plan.hold)
    if reason := frozen or _stack_is_busy(plan):
        return NextStatus(Status.APPROVED, reason)
    if waiting := _wait_for_dependants(plan) if plan.tears_down else _wait_for_dependencies(plan):
        return waiting
    if not (policy.apply_on_approval or plan.apply_requested_at):
        return NextStatus(Status.APPROVED, "Waits for someone to press Apply.")
    return NextStatus(Status.QUEUED, f"Waits for a worker in the pool {policy.pool}.")


def launched_twin(plan: Plan) -> Plan | None:
    """Find a plan under which this saved plan was launched. The launch that it is in the middle of is no twin."""
    launched = Plan.objects.filter(plan_file_hash=plan.plan_file_hash, applies__launched_at__isnull=False)
    return launched.exclude(pk=plan.pk, status=Status.APPLYING).first()


def _later_plan(plan: Plan) -> Plan | None:
    replacing = Q(supersedes=True)
    if plan.speculative and plan.pull_request:
        replacing |= Q(speculative=True, pull_request=plan.pull_request)
    later = Q(planned_at__gt=plan.planned_at) | Q(planned_at=plan.planned_at, pk__gt=plan.pk)
    if not plan.plan_file_hash:
        # Plan JSON alone can be of any age, and is sent to be looked at: only what arrives after it replaces it.
        later &= Q(pk__gt=plan.pk)
    return plan.stack.plans.filter(replacing, later).order_by("planned_at", "pk").first()


def _stack_is_busy(plan: Plan) -> str:
    if plan.stack.blocked_by_plan:
        return f"The outcome of #{plan.stack.blocked_by_plan} is unknown. Waits for someone to release the stack."
    running = plan.stack.plans.unfinished().filter(status=Status.APPLYING).exclude(pk=plan.pk).first()
    return f"Waits for {running}, which is being applied to this stack." if running else ""


def _wait_for_dependencies(plan: Plan) -> NextStatus | None:
    upstream = related(plan.stack, "upstream")
    ahead = Plan.objects.unfinished().filter(stack__in=upstream, obstacle="").select_related("stack")
    if plan.stack.has_resources:
        # A plan that tears a dependency down waits for this stack, so waiting for it too would be for ever.
        ahead = ahead.exclude(Q(mode="destroy") | Q(destroys_everything=True), status__in=WAITING)
    if unfinished := ahead.first():
        return NextStatus(
            Status.APPROVED, f"Waits for {unfinished} of {unfinished.stack}, which this stack depends on."
        )
    for stack_id in upstream:
        latest = Plan.objects.filter(stack=stack_id, supersedes=True).order_by("-planned_at", "-pk").first()
        if latest is None or latest.finished_at is None or latest.status in [*SUCCEEDED, Status.APPROVED]:
            continue
        # An old failure says nothing about this plan, and a person who pressed Apply since has seen it.
        concerns_us = latest.finished_at >= plan.created_at or (bool(plan.commit) and plan.commit == latest.commit)
        if concerns_us and not (plan.apply_requested_at and plan.apply_requested_at > latest.finished_at):
            reason = f"{latest} of {latest.stack}, which this stack depends on, ended {latest.status}."
            return NextStatus(Status.APPROVED, f"{reason} Nothing was touched. Retry to apply anyway.", Hold.RETRY)
    return None


def _wait_for_dependants(plan: Plan) -> NextStatus | None:
    downstream = related(plan.stack, "downstream")
    if dependant := Stack.objects.filter(pk__in=downstream, has_resources=True).first():
        return NextStatus(Status.APPROVED, f"Waits until {dependant}, which depends on this stack, has no resources.")
    # A dependant that is not being torn down waits for this plan, so only one that has started is waited for.
    started = [Status.APPLYING, Status.INTERRUPTED]
    if running := Plan.objects.unfinished().filter(stack__in=downstream, status__in=started).first():
        return NextStatus(Status.APPROVED, f"Waits for {running} of {running.stack}, which depends on this stack.")
    return None
