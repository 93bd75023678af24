"""A stack's row is the lock that puts changes to its plans and rollouts in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from django.db import transaction

from reviewer.stacks.models import Stack


class OfStack(Protocol):
    stack: Any
    stack_id: int

    def refresh_from_db(self) -> None: ...


Row = TypeVar("Row", bound=OfStack)


@contextmanager
def locked(row: Row) -> Iterator[Row]:
    """Open a transaction that locks the stack of a plan, attempt or rollout, and reload that row."""
    with transaction.atomic():
        stack = Stack.objects.select_for_update(no_key=True).get(pk=row.stack_id)
        row.refresh_from_db()
        row.stack = stack
        yield row
