"""Appends events to the chain."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from django.core.serializers.json import DjangoJSONEncoder
from django.db import connection, transaction
from django.utils import timezone

from reviewer.audit.chain import NO_HASH, hash_of
from reviewer.audit.models import Event
from reviewer.typed_text import storable

CHAIN_LOCK = 0x706C616E
# An index entry is limited in size, and a name typed at a failed sign-in is not.
LONGEST_ACTOR = 300


@dataclass(frozen=True)
class Actor:
    kind: Literal["user", "token", "worker", "system"]
    name: str


SYSTEM = Actor("system", "Plan Reviewer")
COMMAND_LINE = Actor("system", "command line")


class NamedStack(Protocol):
    @property
    def pk(self) -> int: ...
    @property
    def name(self) -> str: ...


def record(
    kind: str, summary: str, *, actor: Actor, stack: NamedStack | None = None, plan_id: int | None = None, **data: Any
) -> Event:
    """Appends an event. Call it in the change's transaction, after locking rows: it locks the chain until commit."""
    with transaction.atomic(savepoint=False):
        lock_chain()
        sequence, previous = head()
        event = Event(
            sequence=sequence + 1,
            at=timezone.now(),
            kind=kind,
            actor_kind=actor.kind,
            actor=_storable(actor.name[:LONGEST_ACTOR]),
            stack=stack.name if stack else "",
            stack_id=stack.pk if stack else None,
            plan_id=plan_id,
            summary=_storable(summary),
            data=_storable(json.loads(json.dumps(data, cls=DjangoJSONEncoder))),
        )
        event.hash = hash_of(event.entry(previous))
        event.save(force_insert=True)
        return event


def lock_chain() -> None:
    """Takes the chain's lock until the transaction ends. On SQLite every transaction is alone already."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [CHAIN_LOCK])


def head() -> tuple[int, str]:
    """Returns the sequence number and hash of the newest event."""
    return Event.objects.order_by("-sequence").values_list("sequence", "hash").first() or (0, NO_HASH)


def _storable(value: Any) -> Any:
    """Converts a value to one that every database gives back unchanged: jsonb respells 1e20, and refuses NUL."""
    match value:
        case str():
            return storable(value)
        case dict():
            return {_storable(name): _storable(each) for name, each in value.items()}
        case list():
            return [_storable(each) for each in value]
        case float():
            return str(value)
        case int() if abs(value) >= 2**53:
            return str(value)
    return value
