"""Puts notifications in the outbox, in the transaction of the change that they report."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from reviewer.notifications.models import Channel, Delivery
from reviewer.notifications.queues import LOST_AFTER, enqueue_after_commit
from reviewer.patterns import matches
from reviewer.typed_text import storable
from reviewer.wording import shortened

KEPT_FOR = timedelta(days=30)


def notify(kind: str, *, stack: str, title: str, body: str, path: str, data: dict[str, Any]) -> None:
    """Queues a notification for each channel that wants this kind and stack. Give it only redacted text."""
    post(listening(kind, [stack]), kind, stack=stack, title=title, body=body, path=path, data=data)


def listening(kind: str, stacks: list[str]) -> list[Channel]:
    """Lists the channels that want this kind for at least one of the stacks."""
    channels = Channel.objects.filter(enabled=True)
    return [each for each in channels if kind in each.kinds and any(matches(name, each.stacks) for name in stacks)]


def post(
    channels: Iterable[Channel], kind: str, *, stack: str, title: str, body: str, path: str, data: dict[str, Any]
) -> None:
    now = timezone.now()
    # Within what chat services accept; the link leads to the rest.
    title, body = shortened(storable(" ".join(title.split())), 240), shortened(storable(body), 1200)
    message = {"kind": kind, "stack": stack, "title": title, "body": body, "path": path, "data": data}
    rows = [Delivery(channel=each, created_at=now, due_at=now, enqueued_at=now, **message) for each in channels]
    enqueue_after_commit([row.pk for row in Delivery.objects.bulk_create(rows)])


def sweep() -> None:
    """Queues the retries that are due and the messages that were lost, and forgets old deliveries."""
    now = timezone.now()
    unqueued = Q(enqueued_at=None) | Q(enqueued_at__lt=now - LOST_AFTER)
    due = Delivery.objects.filter(unqueued, state=Delivery.State.WAITING, due_at__lte=now)
    if ids := list(due.order_by("due_at").values_list("pk", flat=True)[:500]):
        with transaction.atomic():
            due.filter(pk__in=ids).update(enqueued_at=now)
            enqueue_after_commit(ids)
    old = Delivery.objects.filter(created_at__lt=now - KEPT_FOR).exclude(state=Delivery.State.WAITING)
    if old.exists():  # A delete takes SQLite's write lock even when it finds nothing.
        old.delete()
