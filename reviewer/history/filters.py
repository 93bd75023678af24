"""The conditions that searches of the history have in common."""

from datetime import date, datetime, time, timedelta
from math import inf
from typing import Any

from django.db.models import F, Lookup, Q, QuerySet, Subquery
from django.utils import timezone

from reviewer.accounts.patterns import matching
from reviewer.accounts.principal import Principal
from reviewer.audit.models import Event
from reviewer.plans.models import Plan
from reviewer.stacks.models import Stack
from reviewer.stacks.names import check_pattern

FEW = 500
SMALL_SHARE = 1 / 20


class _AmongFound(Lookup):
    """`IN`, except that PostgreSQL must run the subquery first."""

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        (key, before), (subquery, after) = self.process_lhs(compiler, connection), compiler.compile(self.rhs)
        test = f"= ANY(ARRAY{subquery})" if connection.vendor == "postgresql" else f"IN {subquery}"
        return f"{key} {test}", (*before, *after)


def in_stacks(principal: Principal, pattern: str, model: type[Plan | Event], through: str = "") -> Q:
    """Rows of the stacks that the principal may see and that fit the pattern, if one is given.

    They are rows of `model`, or refer to one `through` a foreign key.
    """
    if principal.sees_every_stack and not pattern:
        return Q()
    stacks: QuerySet[Stack] = Stack.objects.visible_to(principal)
    if pattern:
        check_pattern(pattern)
        stacks = stacks.filter(matching("name", [pattern]))
    ids = listed_if_few(stacks.values_list("pk", flat=True))
    if Stack.objects.count() * SMALL_SHARE >= (len(ids) if isinstance(ids, list) else inf) > 0:
        # Asked for the newest, the database would walk back through everyone's rows until it met enough of these.
        return Q(_AmongFound(F(through or "pk"), Subquery(model.objects.filter(stack_id__in=ids).values("pk"))))
    return Q(**{f"{through}__stack_id__in" if through else "stack_id__in": ids})


def listed_if_few(ids: QuerySet[Any, int]) -> QuerySet[Any, int] | list[int]:
    """For an `__in` filter. Given the ids themselves, the database knows that they are few, and goes by an index."""
    few = list(ids.order_by()[: FEW + 1])
    return few if len(few) <= FEW else ids.order_by()


def on_days(field: str, since: date | None, until: date | None) -> Q:
    """Both days are included, and are those of the installation's time zone."""
    condition = Q()
    if since:
        condition &= Q(**{f"{field}__gte": start_of(since)})
    if until:
        condition &= Q(**{f"{field}__lt": start_of(until + timedelta(days=1))})
    return condition


def start_of(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.min))
