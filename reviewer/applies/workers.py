"""Which workers are there, and whether one of them can take a plan."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from reviewer.applies.models import Apply, Worker
from reviewer.engine.binaries import TITLES
from reviewer.plans.models import Plan
from reviewer.plans.statuses import WAITING, Status
from reviewer.stacks.rules import policy_for


def silent_since() -> datetime:
    """A heartbeat older than this is lost."""
    return timezone.now() - timedelta(seconds=settings.WORKER_TIMEOUT_SECONDS)


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(seen_at__gte=silent_since())


def capable_workers(plan: Plan, pool: str) -> list[Worker]:
    engine = {"name": plan.engine, "version": plan.engine_version}
    return [worker for worker in live_workers().filter(pool=pool, stopping=False) if engine in worker.engines]


def free_places(workers: list[Worker]) -> int:
    running = Apply.objects.filter(finished_at=None, worker__in=[worker.name for worker in workers])
    return max(0, sum(worker.concurrency for worker in workers) - running.count())


def worker_warning(plan: Plan) -> str:
    """What the pool lacks to apply a waiting plan; empty if nothing."""
    if not plan.appliable or plan.status not in WAITING:
        return ""
    pool = policy_for(plan.stack.name).pool
    if workers := capable_workers(plan, pool):
        busy = plan.status == Status.QUEUED and not free_places(workers)
        return f"Every worker in the pool {pool} is busy." if busy else ""
    if not live_workers().filter(pool=pool, stopping=False).exists():
        return f"No worker is running in the pool {pool}. Start one with `reviewer worker --pool {pool}`."
    title = TITLES[plan.engine]
    return (
        f"No worker in the pool {pool} has {title} {plan.engine_version}, which this plan needs. "
        f"On a worker, run `reviewer engines install {plan.engine} {plan.engine_version}`."
    )
