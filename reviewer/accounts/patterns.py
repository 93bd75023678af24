"""Checks patterns for stack names, and filters querysets by them."""

import re
from collections.abc import Iterable
from typing import Any

from django.db.models import F, Lookup, Q

from reviewer.patterns import as_glob
from reviewer.refusals import Invalid

MAX_PATTERNS = 200


class _Fits(Lookup):
    """Matches a pattern in SQL, many times quicker than a regular expression. SQLite's LIKE would ignore case."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        name, parameters = self.process_lhs(compiler, connection)
        if connection.vendor == "sqlite":
            return f"{name} GLOB %s", (*parameters, as_glob(self.rhs))
        return f"{name} LIKE %s", (*parameters, connection.ops.prep_for_like_query(self.rhs).replace("*", "%"))


def matching(field: str, patterns: Iterable[str]) -> Q:
    """Returns a queryset filter that makes the same test as `reviewer.patterns.matches`."""
    condition = Q(pk__in=[])
    for pattern in patterns:
        condition |= Q(_Fits(F(field), pattern)) if "*" in pattern else Q(**{field: pattern})
    return condition


def checked_stack_patterns(patterns: Iterable[str]) -> list[str]:
    """Returns the patterns without repeats, and refuses what is not a pattern at all."""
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


def matchable_stack_patterns(patterns: Iterable[str]) -> list[str]:
    """Checks patterns that are about to be saved: it also refuses one that no stack's name could match."""
    unique = checked_stack_patterns(patterns)
    for pattern in unique:
        parts = pattern.split("/")
        if not all(re.match(r"[\w*]", part) for part in parts):
            kept = [part.lstrip(".-") for part in parts if part.lstrip(".-")]
            mended = "/".join([*kept, "*"] if pattern.endswith("/") or not kept else kept)
            raise Invalid(f"No stack's name could match {pattern}. Did you mean {mended}? Nothing was changed.")
    return unique
