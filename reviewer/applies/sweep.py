"""The periodic sweep, which makes up for lost messages, lost workers and the passing of time."""

from collections import defaultdict
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from reviewer.applies.models import Apply, Worker
from reviewer.applies.records import record_silence
from reviewer.applies.workers import free_places, live_workers, silent_since
from reviewer.plans.lifecycle import advance_all, announce, send_to_pool, update
from reviewer.plans.models import Plan
from reviewer.plans.statuses import Status
from reviewer.stacks.locking import locked
from reviewer.stacks.rules import all_rules, policy_for

# A plan is about to expire in the last tenth of its time, or the last two hours if that is less.
LONGEST_NOTICE = timedelta(hours=2)


def sweep() -> None:
    notice_lost_workers()
    waiting = Plan.objects.unfinished()
    advance_all(waiting.filter(Q(expires_at__lte=timezone.now()) | Q(status=Status.APPROVED, hold="")))
    resend_queued()
    announce_expiries()


def notice_lost_workers() -> None:
    silent = Apply.objects.filter(finished_at=None, outcome="", heartbeat_at__lt=silent_since())
    for attempt in silent.select_related("plan"):
        with locked(attempt.plan) as plan:
            if current := silent.filter(pk=attempt.pk).first():
                current.plan = plan
                record_silence(current)
    Worker.objects.filter(seen_at__lt=timezone.now() - timedelta(hours=1)).delete()


def resend_queued() -> None:
    """A second message is harmless. None is sent that no worker is free to read, or they would pile up."""
    rules = all_rules()
    pools: dict[str, list[Plan]] = defaultdict(list)
    for plan in Plan.objects.filter(status=Status.QUEUED).select_related("stack").order_by("status_at"):
        pools[policy_for(plan.stack.name, rules).pool].append(plan)
    for pool, plans in pools.items():
        if free_places(list(live_workers().filter(pool=pool, stopping=False))):
            for plan in plans:
                send_to_pool(plan, pool)


def announce_expiries() -> None:
    now = timezone.now()
    soon = Plan.objects.unfinished().filter(
        status__in=[Status.PENDING, Status.APPROVED],
        speculative=False,
        expiry_announced=False,
        expires_at__lte=now + LONGEST_NOTICE,
    )
    for plan in soon:
        if plan.expires_at - now <= (plan.expires_at - plan.created_at) / 10:
            with locked(plan):
                if not (plan.expiry_announced or plan.final):
                    update(plan, expiry_announced=True)
                    announce(plan, "expiring", "is about to expire")
