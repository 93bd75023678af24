"""Shows in a rule's form, as it is typed, what its patterns match today."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from reviewer.accounts.patterns import matchable_stack_patterns, matching
from reviewer.patterns import matches
from reviewer.plans.approvals import covering_patterns
from reviewer.plans.models import Plan, StoredChange
from reviewer.refusals import Invalid
from reviewer.stacks.models import Stack
from reviewer.stacks.rule_patterns import check_address_pattern, check_one_pattern
from reviewer.web.access import admin_of
from reviewer.web.paging import text_in
from reviewer.wording import listed

MOST_PLANS = 500
MOST_ADDRESSES = 5_000
MOST_PATTERNS = 30


@dataclass(frozen=True)
class Matched:
    pattern: str
    found: str = ""  # In words; empty if nothing matches.
    problem: str = ""  # Why it could never match.


@require_safe
def matches_today(request: HttpRequest) -> HttpResponse:
    """Matches addresses and branches against recent plans, since the server does not hold a stack's state."""
    admin_of(request)
    pattern = text_in(request, "pattern").strip()[:200]
    stacks = Stack.objects.filter(matching("name", [pattern]))
    plans = dict(Plan.objects.filter(stack__in=stacks).order_by("-pk").values_list("pk", "branch")[:MOST_PLANS])
    changes = StoredChange.objects.filter(plan__in=plans).order_by("-plan")
    addresses = sorted(set(changes.values_list("address", flat=True)[:MOST_ADDRESSES]))
    branches = sorted(set(plans.values()) - {""})
    context = {
        "stacks": [
            _matched(each, _check_stack_pattern, [each], stacks.values_list("name", flat=True))
            for each in filter(None, [pattern])
        ],
        "protected": [
            _matched(each, check_address_pattern, covering_patterns([each]), addresses)
            for each in _lines(request, "protected")
        ],
        "branches": [_matched(each, check_one_pattern, [each], branches) for each in _lines(request, "branches")],
    }
    return render(request, "settings/rule_matches.html", context)


def _matched(pattern: str, check: Callable[[str], None], patterns: list[str], names: Iterable[str]) -> Matched:
    try:
        check(pattern)
    except Invalid as error:
        return Matched(pattern, problem=str(error).removesuffix(" Nothing was changed."))
    return Matched(pattern, listed([name for name in names if matches(name, patterns)]))


def _check_stack_pattern(pattern: str) -> None:
    matchable_stack_patterns([pattern])


def _lines(request: HttpRequest, name: str) -> list[str]:
    return [line.strip() for line in text_in(request, name).splitlines() if line.strip()][:MOST_PATTERNS]
