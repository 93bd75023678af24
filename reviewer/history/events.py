"""Finds the audit events that someone may see."""

from collections.abc import Iterator
from datetime import date

from django.db.models import Q, QuerySet

from reviewer.accounts.principal import Principal
from reviewer.audit.export import export_chain
from reviewer.audit.models import Event
from reviewer.history.filters import in_stacks, on_days
from reviewer.refusals import Forbidden


def find_events(
    principal: Principal,
    *,
    stack: str = "",
    actor: str = "",
    kind: str = "",
    plan: int | None = None,
    since: date | None = None,
    until: date | None = None,
) -> QuerySet[Event]:
    """Events follow a stack through a rename. Those without a stack are only for people who see every stack."""
    events = Event.objects.filter(in_stacks(principal, stack, Event), on_days("at", since, until))
    if actor:
        events = events.filter(actor=actor)
    if kind:
        subject = kind.removesuffix(".*")
        events = events.filter(kind=kind) if "." in subject else events.filter(kind__startswith=f"{subject}.")
    return events if plan is None else events.filter(plan_id=plan)


def newest_first(events: QuerySet[Event], after: int, *, by_time: bool) -> QuerySet[Event]:
    """Those that follow the event numbered `after`, if given. By time, a day long ago is reached through an index."""
    if not by_time:
        return (events.filter(pk__lt=after) if after else events).order_by("-pk")
    if at := after and Event.objects.filter(pk=after).values_list("at", flat=True).first():
        events = events.filter(Q(at__lt=at) | Q(pk__lt=after), at__lte=at)
    return events.order_by("-at", "-pk")


def export_for(principal: Principal) -> Iterator[bytes]:
    if not principal.sees_every_stack:
        raise Forbidden(
            "The export is the whole history, so only a person who may see every stack may fetch it. "
            "Sign in as one, or use their personal token."
        )
    return export_chain()
