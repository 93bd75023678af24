"""Checks patterns for stack names, and filters querysets by them."""

import re
from collections.abc import Iterable

from django.db.models import Q

from reviewer.refusals import Invalid

MAX_PATTERNS = 200


def matching(field: str, patterns: Iterable[str]) -> Q:
    """The test of `reviewer.patterns.matches`, as a queryset filter."""
    condition = Q(pk__in=[])
    for pattern in patterns:
        condition |= Q(**{f"{field}__regex": f"^{_expression(pattern)}$"} if "*" in pattern else {field: pattern})
    return condition


def checked_stack_patterns(patterns: Iterable[str]) -> list[str]:
    """Without repeats. A pattern that no stack's name could match is a typing mistake."""
    unique = list(dict.fromkeys(patterns))
    if len(unique) > MAX_PATTERNS:
        raise Invalid(f"Give at most {MAX_PATTERNS} stack patterns. Nothing was changed.")
    for pattern in unique:
        if not re.fullmatch(r"[A-Za-z0-9_./*-]{1,200}", pattern) or pattern.count("*") > 5:
            raise Invalid(
                f"{pattern[:80]!r} is not a stack pattern, which is a stack's name with up to five stars, "
                "such as prod/*. Nothing was changed."
            )
    return unique


def _expression(pattern: str) -> str:
    return ".*".join(re.escape(part) for part in re.split(r"\*+", pattern))
