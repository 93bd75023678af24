"""The Celery tasks of the forges' outbox."""

from celery import shared_task

from reviewer.forges import delivery, outbox


@shared_task(name="reviewer.update_forge")  # type: ignore[untyped-decorator]
def update_forge(connection_id: int) -> None:
    delivery.deliver(connection_id)


@shared_task(name="reviewer.sweep_forges")  # type: ignore[untyped-decorator]
def sweep_forges() -> None:
    outbox.sweep()
