"""The moments of an attempt that the database must know: the claim, the launch, its progress and its end."""

import uuid
from collections.abc import Iterable

import msgspec
from django.db import transaction
from django.utils import timezone

from reviewer.applies.models import Apply, LogLine, ResourceResult
from reviewer.audit.events import Actor, record
from reviewer.engine import results
from reviewer.plans.approvals import approval_status
from reviewer.plans.lifecycle import advance, move, send_to_pool, set_status, update
from reviewer.plans.models import Artifact, Hold, Plan
from reviewer.plans.next_status import NextStatus, next_status
from reviewer.plans.pins import pin_lineage
from reviewer.plans.statuses import Status
from reviewer.stacks.locking import locked
from reviewer.stacks.models import Stack
from reviewer.stacks.rules import policy_for

WORKER_LOST = "The worker was lost, or failed, before the launch. Nothing was changed. Retry."


def claim(plan: Plan, job: uuid.UUID, *, worker: str, pool: str) -> Apply | None:
    """Of any number of messages for one plan, one gets an attempt. The rules are checked again here."""
    actor = Actor("worker", worker)
    with locked(plan):
        if plan.status == Status.QUEUED:
            advance(plan, actor=actor)
        if plan.status != Status.QUEUED:
            return None
        policy = policy_for(plan.stack.name)
        if policy.pool != pool:
            send_to_pool(plan, policy.pool)
            return None
        move(plan, Status.APPLYING, "Checking that nothing has changed since the plan was made.", actor=actor)
        return Apply.objects.create(
            plan=plan,
            stack=plan.stack,
            plan_file_hash=plan.plan_file_hash,
            job=job,
            worker=worker,
            policy=msgspec.to_builtins(policy),
            approvers=[user.username for user in approval_status(plan, policy).approvers],
            started_at=plan.status_at,
            heartbeat_at=plan.status_at,
        )


def record_launch(attempt: Apply) -> bool:
    """The last gate, since the checks can take minutes. Only True allows the launch."""
    with locked(attempt.plan) as plan:
        attempt.refresh_from_db(fields=["finished_at", "cancelled_by"])
        if attempt.finished_at:
            return False
        policy = policy_for(plan.stack.name)
        due = next_status(plan, policy)
        if attempt.cancelled_by:
            due = cancelled(attempt)
        elif due.status == Status.QUEUED and policy.pool != attempt.policy["pool"]:
            due = NextStatus(Status.APPROVED, f"The stack was moved to the pool {policy.pool}. Nothing was changed.")
        if due.status != Status.QUEUED:
            _end(attempt, due)
            return False
        attempt.launched_at = timezone.now()
        attempt.approvers = [user.username for user in approval_status(plan, policy).approvers]
        attempt.policy = msgspec.to_builtins(policy)
        attempt.save(update_fields=["launched_at", "approvers", "policy"])
        update(plan, status_reason="The engine is applying the plan.")
        facts = {name: getattr(attempt, name) for name in ("plan_file_hash", "approvers", "policy", "checks")}
        summary = "Passed every check and launched the apply."
        record("apply.launched", summary, actor=_actor(attempt), stack=plan.stack, plan_id=plan.pk, **facts)
        return True


def record_check(attempt: Apply, check: results.Check) -> None:
    attempt.checks.append(msgspec.to_builtins(check))
    with transaction.atomic():
        attempt.save(update_fields=["checks"])
        _log(attempt, [results.LogLine("info" if check.passed else "error", f"{check.name}: {check.detail}")])


@transaction.atomic
def record_progress(attempt: Apply, progress: results.Progress) -> None:
    """The offset is stored with the lines, so a worker that takes over neither repeats nor skips one."""
    unchanged = Apply.objects.filter(pk=attempt.pk, output_offset=attempt.output_offset)
    if unchanged.update(output_offset=progress.offset):
        _log(attempt, progress.lines)
        latest = {(each.address, each.action): each for each in progress.results}
        running = attempt.results.filter(state=ResourceResult.State.RUNNING)
        for row in running:
            if result := latest.pop((row.address, row.action), None):
                running.filter(pk=row.pk).update(state=result.state, seconds=result.seconds)
        rows = (ResourceResult(apply=attempt, **msgspec.structs.asdict(each)) for each in latest.values())
        ResourceResult.objects.bulk_create(rows, batch_size=1000)
    attempt.refresh_from_db(fields=["output_offset"])


def record_stop(attempt: Apply, due: NextStatus) -> None:
    """Ends an attempt that was not launched, unless the sweep has already given it up."""
    with locked(attempt.plan):
        attempt.refresh_from_db(fields=["finished_at", "launched_at", "cancelled_by"])
        if not (attempt.finished_at or attempt.launched_at):
            _end(attempt, cancelled(attempt) if attempt.cancelled_by else due)


def record_outcome(attempt: Apply, outcome: results.ApplyResult, errored_state: Artifact | None) -> None:
    """Ends a launched attempt with the supervisor's result, also one that was thought interrupted."""
    with locked(attempt.plan) as plan:
        attempt.refresh_from_db(fields=["concluded", "cancelled_by", "finished_at"])
        if attempt.concluded:
            return
        _log(attempt, outcome.lines)
        if errored_state:
            errored_state.plan = plan
            errored_state.save()
        if outcome.kind == "failed":
            attempt.results.filter(state=ResourceResult.State.RUNNING).update(state=ResourceResult.State.FAILED)
        # After a release, later applies may know better.
        if not attempt.finished_at:
            pin_lineage(plan.stack, outcome.lineage, actor=_actor(attempt))
            if outcome.has_resources is not None or outcome.kind == "interrupted":
                Stack.objects.filter(pk=plan.stack_id).update(has_resources=outcome.has_resources is not False)
        _end(attempt, _after_launch(attempt, outcome))


def record_silence(attempt: Apply) -> None:
    """For the sweep, with the plan locked. A launched attempt stays open, since its engine may be running yet."""
    if not attempt.launched_at:
        _end(attempt, cancelled(attempt) if attempt.cancelled_by else retry(WORKER_LOST))
        return
    attempt.outcome = Status.INTERRUPTED
    attempt.reason = (
        f"The worker {attempt.worker} went silent after the launch, so the outcome is unknown. The engine may still "
        "be running. Restart the worker to record the result; otherwise inspect the state and release the stack."
    )
    attempt.save(update_fields=["outcome", "reason"])
    Stack.objects.filter(pk=attempt.stack_id).update(blocked_by_plan=attempt.plan_id)
    move(attempt.plan, Status.INTERRUPTED, attempt.reason, actor=_actor(attempt))


def retry(reason: str) -> NextStatus:
    return NextStatus(Status.APPROVED, reason, Hold.RETRY)


def cancelled(attempt: Apply) -> NextStatus:
    return NextStatus(Status.CANCELLED, f"Cancelled by {attempt.cancelled_by} before the launch. Nothing was changed.")


def _after_launch(attempt: Apply, outcome: results.ApplyResult) -> NextStatus:
    if outcome.kind != "retry":
        by = f" Cancelled by {attempt.cancelled_by}." if outcome.cancelled and attempt.cancelled_by else ""
        return NextStatus(Status(outcome.kind), outcome.reason + by)
    if attempt.output_offset or attempt.plan.status != Status.APPLYING:
        cause = outcome.reason.partition(". ")[0]
        return NextStatus(
            Status.FAILED, f"{cause}. Nothing was changed. A saved plan is launched only once, so plan again."
        )
    # The engine never started, and the job's folder now forbids that it ever does.
    attempt.launched_at = None
    return cancelled(attempt) if attempt.cancelled_by else retry(outcome.reason)


def _end(attempt: Apply, due: NextStatus) -> None:
    plan, released = attempt.plan, attempt.finished_at is not None
    attempt.outcome, attempt.reason, attempt.concluded = due.status, due.reason, True
    attempt.finished_at = attempt.finished_at or timezone.now()
    attempt.save(update_fields=["outcome", "reason", "concluded", "finished_at", "launched_at"])
    if due.status != Status.INTERRUPTED:
        Stack.objects.filter(pk=plan.stack_id, blocked_by_plan=plan.pk).update(blocked_by_plan=None)
    elif not released:
        Stack.objects.filter(pk=plan.stack_id).update(blocked_by_plan=plan.pk)
    set_status(plan, due, actor=_actor(attempt))
    advance(plan)


def _log(attempt: Apply, lines: Iterable[results.LogLine]) -> None:
    rows = (LogLine(apply=attempt, level=line.level, text=line.text) for line in lines)
    LogLine.objects.bulk_create(rows, batch_size=1000)


def _actor(attempt: Apply) -> Actor:
    return Actor("worker", attempt.worker)
