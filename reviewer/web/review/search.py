"""Finds a plan's changes by action, module, type, card or text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from django.db.models import Count, Min, Q
from django.http import HttpRequest

from reviewer.analysis.changes import without_keys
from reviewer.analysis.identity import is_name
from reviewer.analysis.mentions import strings_in
from reviewer.analysis.review import Node, Review
from reviewer.analysis.rows import leaves
from reviewer.planfile.document import decode
from reviewer.plans.models import Plan, StoredChange
from reviewer.plans.reviews import change_of, json_of
from reviewer.web.paging import number_in, text_in

PAGE = 50
MOST_TYPES = 60
MOST_MODULES = 1000
ROOT_MODULE = "root"
_NOT_AS_STORED = re.compile(r'["\\.\[]')  # JSON escapes the first two, and a path is stored step by step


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
    words = search.text.casefold().split()
    if not words:
        changes = changes.defer("detail")
    for row in changes.iterator(500) if search.module or words else changes[: PAGE + 1]:
        in_module = not search.module or search.module == (without_keys(row.module) or ROOT_MODULE)
        if in_module and (not words or _mentions(row, words)):
            yield row


def _mentions(row: StoredChange, words: list[str]) -> bool:
    """Whether every word is in the change's address, its real name or its diff."""
    # A first sieve, several times quicker than parsing. It takes each word in the pieces that are stored.
    stored = json_of(row).casefold()
    if not all(piece in stored for word in words for piece in _NOT_AS_STORED.split(word)):
        return False
    change = change_of(row)
    texts = [change.key, change.moved_from, change.import_id]
    texts += [text for path, text in strings_in(decode(change.context or "{}")) if is_name(path)]
    texts += [f"{path}\n{node.before or ''}\n{node.after or ''}" for path, node in leaves(change.diff)]
    texts += _unchanged_names(change.diff)
    searched = "\n".join(texts).casefold()
    return all(word in searched for word in words)


def _unchanged_names(nodes: Sequence[Node]) -> Iterator[str]:
    """Names inside a changed block, such as `tags.Name` beside an edited tag."""
    for node in nodes:
        yield from _unchanged_names(node.children or ())
        if node.op == "same" and node.after and is_name(node.label):
            yield node.after


def choices(plan: Plan, search: Search) -> dict[str, list[str]]:
    """What each filter offers: every action, the commonest types, the first modules, and the chosen value."""
    types = plan.changes.values("type").annotate(count=Count("*")).order_by("-count", "type")[:MOST_TYPES]
    modules = plan.changes.values("module").annotate(first=Min("position")).order_by("first")
    offered = {
        "action": [action for action, count in plan.counts.items() if count],
        "module": list(dict.fromkeys(without_keys(each["module"]) or ROOT_MODULE for each in modules))[:MOST_MODULES],
        "type": [each["type"] for each in types],
    }
    return {name: sorted({*values, getattr(search, name)} - {""}) for name, values in offered.items()}
