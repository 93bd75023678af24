"""Finds the audit events that someone may see."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from django.db.models import Q, QuerySet

from reviewer.accounts.principal import Principal
from reviewer.audit.export import export_chain
from reviewer.audit.models import Event
from reviewer.history.filters import in_stacks, on_days, people_matching, values_containing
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
    """Returns the events that match exactly, as programs need. Only those who see every stack see events of none."""
    events = Event.objects.filter(in_stacks(principal, stack, Event, former_names=False), on_days("at", since, until))
    if actor:
        events = events.filter(actor=actor)
    if kind:
        subject = kind.removesuffix(".*")
        events = events.filter(kind=kind) if "." in subject else events.filter(kind__startswith=f"{subject}.")
    return events if plan is None else events.filter(plan_id=plan)


def search_events(principal: Principal, *, stack: str, actor: str, kind: str, **exact: Any) -> QuerySet[Event]:
    """Returns the events that match what a person typed: a former name, or part of an actor or kind in any case."""
    events = find_events(principal, **exact)
    if stack:
        events = events.filter(in_stacks(principal, stack, Event))
    if actor:
        names = [user.username for user in people_matching(actor)]
        events = events.filter(actor__in=[*names, *values_containing(Event, "actor", actor)])
    if kind:
        events = events.filter(kind__in=values_containing(Event, "kind", kind.removesuffix("*")))
    return events


def newest_first(events: QuerySet[Event], after: int, *, by_time: bool) -> QuerySet[Event]:
    """Orders the events older than number `after`. Ordering by time lets an index reach a day long ago."""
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
