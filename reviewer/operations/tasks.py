"""What the scheduler does to look after the installation."""

import logging

from django.utils import timezone

from reviewer.audit.events import SYSTEM
from reviewer.celery import app
from reviewer.operations import retention
from reviewer.operations.models import Heartbeat
from reviewer.refusals import Refusal

logger = logging.getLogger(__name__)


@app.task(name="reviewer.heartbeat")  # type: ignore[untyped-decorator]
def heartbeat() -> None:
    """Record that a task came from the clock through the broker, which shows that sweeps do too."""
    Heartbeat.objects.update_or_create(part="scheduler", defaults={"seen_at": timezone.now()})


@app.task(name="reviewer.prune")  # type: ignore[untyped-decorator]
def prune() -> None:
    try:
        retention.prune(actor=SYSTEM)
    except Refusal as error:
        logger.warning("Retention will try again in an hour. %s", error)
