"""Whether a part on this host is doing its job, for a container's health check."""

import socket
from datetime import timedelta

from django.conf import settings
from django.utils import timezone
from redis import Redis, RedisError

from reviewer.applies.workers import live_workers, silent_since
from reviewer.notifications.queues import QUEUE
from reviewer.operations.models import Heartbeat


def trouble_with(part: str) -> str:
    """Say what is wrong with a part on this host. Empty if nothing is."""
    host = socket.gethostname()
    if part == "worker":
        alive = live_workers().filter(name__startswith=f"{host}-").exists()
    elif part == "scheduler":
        alive = Heartbeat.objects.filter(part=part, seen_at__gte=silent_since()).exists()
    elif not settings.REDIS_URL:
        return "There is no notifier without REVIEWER_REDIS_URL: the scheduler delivers notifications."
    else:
        try:
            alive = _notifier_is_alive(host)
        except RedisError as error:
            return f"Cannot use Redis: {error}"
    return "" if alive else f"The {part} has shown no recent sign of life."


def _notifier_is_alive(host: str) -> bool:
    from django_rq import get_queue
    from rq import Worker

    with Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=5) as redis:
        workers = Worker.all(queue=get_queue(QUEUE, connection=redis))
    # An idle one reports only when its wait for a message ends, which is about every seven minutes.
    since = timezone.now() - timedelta(minutes=8)
    return any(each.hostname == host and each.last_heartbeat and each.last_heartbeat > since for each in workers)
