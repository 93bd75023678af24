"""Notices a setting that moves in its dangerous direction."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from reviewer.analysis.diff import Differ
from reviewer.analysis.findings.knowledge import Setting, holds_for, is_among, values_at
from reviewer.analysis.marks import PENDING, is_empty
from reviewer.wording import listed, shortened

_DURATION = re.compile(r"(?:PT?)?(-?\d{1,20}(?:\.\d+)?)([smhdSDWMY]?)")
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "D": 86400, "W": 7 * 86400, "M": 30 * 86400, "Y": 365 * 86400}


def weakened(
    rules: list[Setting], touched: set[str], before: dict[str, Any], after: dict[str, Any], differ: Differ
) -> Iterator[str]:
    """A sentence for each rule met. `touched` names the changed attributes; `before` is empty for a new resource."""
    reported = set()
    for rule in rules:
        if not before and not (rule.becomes and rule.on_create):
            continue
        causes = []
        for path in rule.paths:
            relevant = path.partition(".")[0] in (after if rule.where or rule.unless else touched)
            if relevant and path not in reported and (cause := _cause(rule, path, before, after, differ)):
                reported.add(path)
                causes.append(cause)
        if causes:
            yield f"{rule.says} ({'; '.join(causes)})."


def _cause(rule: Setting, path: str, before: dict[str, Any], after: dict[str, Any], differ: Differ) -> str:
    new = values_at(after, path)
    if (rule.becomes and not new) or not holds_for(after, rule.where, rule.unless):
        return ""
    old = values_at(before, path)

    def shown(values: list[Any]) -> str:
        return listed([shortened(differ.display(value), 80) for value in values]) or "not set"

    if rule.becomes:
        if rule.order and old and not _is_weaker(rule, old, new):
            return ""
        applied = before and holds_for(before, rule.where, rule.unless)
        already = [str(value).lower() for value in old] if applied else []
        gained = [value for value in new if value is not PENDING and is_among(value, rule.becomes)]
        gained = [value for value in gained if str(value).lower() not in already]
        if not gained or PENDING in old:
            return ""
        if len(old) == len(new) == 1 and old != new:
            return f"{path}: {shown(old)} → {shown(new)}"
        return f"{path}: {shown(list({str(value): value for value in gained}.values()))}"
    if rule.forever and not old and "." not in path:
        old = [0] if 0 in rule.forever else []  # a limit that was not set
    if PENDING in new or PENDING in old or not old or not _is_weaker(rule, old, new):
        return ""
    if any(type(value) is dict for value in old):
        return f"{path} is removed"
    return f"{path}: {shown(old)} → {shown(new)}"


def _is_weaker(rule: Setting, old: list[Any], new: list[Any]) -> bool:
    if rule.was:
        had, has = (sum(is_among(value, rule.was) for value in side) for side in (old, new))
        # Removing one of several blocks does not weaken those that stay.
        return had > has and (len(new) >= len(old) or has == 0)
    if rule.cleared:
        return not all(map(is_empty, old)) and all(map(is_empty, new))
    if rule.order:
        was, now = (
            [i for i, step in enumerate(rule.order) for v in side if is_among(v, [step])] for side in (old, new)
        )
        return bool(was and now) and min(now) < min(was)
    old_numbers, new_numbers = ([n for v in side if (n := _number(v, rule)) is not None] for side in (old, new))
    if len(old_numbers) == len(new_numbers):
        return any(now < was for was, now in zip(sorted(old_numbers), sorted(new_numbers), strict=True))
    return bool(old_numbers and new_numbers) and max(new_numbers) < max(old_numbers)


def _number(value: Any, rule: Setting) -> Decimal | None:
    """Also reads durations, such as Google's "604800s" and Azure's "P4W", in seconds."""
    if is_among(value, rule.forever):
        return Decimal("Infinity")
    match = _DURATION.fullmatch(str(value))
    return Decimal(match[1]) * _SECONDS.get(match[2], 1) if match else None
