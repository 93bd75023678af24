"""Finds a plan's changes by action, module, type, card or text."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from django.db.models import Count, Q
from django.http import HttpRequest

from reviewer.analysis.changes import without_keys
from reviewer.analysis.review import Review
from reviewer.analysis.rows import leaves
from reviewer.plans.models import Plan, StoredChange
from reviewer.plans.reviews import change_of
from reviewer.web.paging import number_in, text_in

PAGE = 50
MOST_CHOICES = 60
ROOT_MODULE = "root"
# Values are stored compressed, so searching them means reading every change.
SEARCH_VALUES_UP_TO = 3_000


@dataclass(frozen=True)
class Search:
    text: str
    action: str
    module: str
    type: str
    card: int | None

    @classmethod
    def of(cls, request: HttpRequest) -> "Search":
        text, action, module, kind = (text_in(request, name).strip() for name in ("q", "action", "module", "type"))
        return cls(text, action, module, kind, number_in(request, "card") if request.GET.get("card") else None)

    def __bool__(self) -> bool:
        return bool(self.text or self.action or self.module or self.type) or self.card is not None


def find(plan: Plan, review: Review, search: Search, start: int) -> tuple[list[StoredChange], int | None]:
    """One page of matches from position `start` on, and the position of the next."""
    found = list(islice(_matches(plan, review, search, start), PAGE + 1))
    return found[:PAGE], found[PAGE].position if len(found) > PAGE else None


def _matches(plan: Plan, review: Review, search: Search, start: int) -> Iterator[StoredChange]:
    changes = plan.changes.filter(position__gte=start).order_by("position")
    if search.card is not None:
        changes = changes.filter(group=search.card)
    if search.type:
        changes = changes.filter(type=search.type)
    if search.module and search.module != ROOT_MODULE:
        # A first sieve: instance keys can stand between a module's names, so the exact test comes below.
        changes = changes.filter(module__contains=search.module.rpartition(".")[2])
    if search.action:
        # Imports and moves are not actions of their own, but a card's members all share its label.
        labelled = [n for n, group in enumerate(review.groups) if search.action in group.label.replace(",", "").split()]
        changes = changes.filter(Q(action=search.action) | Q(group__in=labelled))
    in_values = bool(search.text) and plan.size <= SEARCH_VALUES_UP_TO
    if not in_values:
        changes = changes.filter(Q(key__icontains=search.text) | Q(previous_address__icontains=search.text))
        changes = changes.defer("detail")
    for row in changes.iterator(500) if search.module or in_values else changes[: PAGE + 1]:
        in_module = not search.module or search.module == (without_keys(row.module) or ROOT_MODULE)
        if in_module and (not in_values or _mentions(row, search.text.casefold())):
            yield row


def _mentions(row: StoredChange, text: str) -> bool:
    if text in row.key.casefold() or text in row.previous_address.casefold():
        return True
    values = leaves(change_of(row).diff)
    return any(text in f"{path}\n{node.before or ''}\n{node.after or ''}".casefold() for path, node in values)


def choices(plan: Plan, review: Review, search: Search) -> dict[str, list[str]]:
    """What each filter offers: the commonest values, and the chosen one."""
    types = plan.changes.values("type").annotate(count=Count("*")).order_by("-count", "type")[:MOST_CHOICES]
    offered = {
        "action": [action for action, count in plan.counts.items() if count],
        "module": [each.module or ROOT_MODULE for each in review.modules[:MOST_CHOICES]],
        "type": [each["type"] for each in types],
    }
    return {name: sorted({*values, getattr(search, name)} - {""}) for name, values in offered.items()}
