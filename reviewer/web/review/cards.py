"""Lays a review out as cards, with a digest of its findings and a picture of its modules."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile, zip_longest
from typing import Any

from reviewer.analysis.dependents import count_shown
from reviewer.analysis.review import Change, DriftEntry, Finding, Group, ModuleCounts, Review
from reviewer.analysis.rows import Row, leaves, rows, sections
from reviewer.plans.models import Plan
from reviewer.plans.reviews import change_of, drift_of
from reviewer.web.review.packages import Packages
from reviewer.web.review.plan_page import PlanPage

MOST_ROWS = 24
MOST_CHARACTERS = 4_000
MOST_FINDINGS = 3
MOST_MODULES = 8
MOST_IMPORTS = 5


@dataclass(frozen=True)
class Remark:
    """A finding, with how many others say the same of other resources."""

    finding: Finding
    others: int


@dataclass(frozen=True)
class Bar:
    module: ModuleCounts
    scale: int  # The largest module's total.


def cards(plan_page: PlanPage, start: int) -> Iterator[dict[str, Any]]:
    """What the template needs for each card from number `start` on. Actions follow the resources."""
    review = plan_page.review
    findings = defaultdict(list)
    for finding in review.findings:
        findings[finding.group].append(finding)
    reverts = "reverts_drift" in plan_page.plan.finding_counts
    drift = {entry.key: entry for entry in drift_of(plan_page.plan) if entry.reverted} if reverts else {}
    packages = Packages(plan_page.plan)
    for number, group in list(enumerate(review.groups))[start:]:
        card = _card(plan_page.plan, number, group, findings[number], drift)
        card |= {"package": packages.of(group.packages), "noted": plan_page.notes.of_card(number)}
        yield card | {"plan_page": plan_page, "number": number}
    for number, action in list(enumerate(review.actions, len(review.groups)))[max(0, start - len(review.groups)) :]:
        said = [Remark(finding, 0) for finding in findings[None] if finding.address == action.address]
        yield {
            "plan_page": plan_page,
            "number": number,
            "action": action,
            "remarks": said[:1],
            "rows": rows(action.diff),
        }


def _imports(plan: Plan, number: int) -> list[Change]:
    """The card's first few members that are imported by an id."""
    members = map(change_of, plan.changes.filter(group=number).order_by("position")[:MOST_IMPORTS])
    return [change for change in members if change.import_id]


def _card(
    plan: Plan, number: int, group: Group, findings: list[Finding], drift: dict[str, DriftEntry]
) -> dict[str, Any]:
    parts = sections(group.diff, group.action)
    shown = _fitting(rows(parts.main))
    if group.diff_truncated:
        parts = sections(change_of(plan.changes.filter(group=number).earliest("position")).diff, group.action)
    entry = drift.get(group.members[0]) if group.count == 1 else None
    undone = [value for value in entry.values if value.reverted] if entry else []
    said = remarks(findings)
    return {
        "group": group,
        "key": group.members[0],
        "imports": _imports(plan, number) if "import" in group.label else [],
        "remarks": said[:MOST_FINDINGS],
        "unsaid": sum(remark.others + 1 for remark in said[MOST_FINDINGS:]),
        "undone": undone[:4],
        "rows": [*rows(group.identity), *shown, *rows(group.beside)],
        "members": zip_longest(group.members, group.member_identities, fillvalue=""),
        "further_dependents": group.dependent_count - count_shown(group.dependents),
        "cut": shown != rows(parts.main),
        "more": len(parts.more),
        "unknown": sum(1 for _ in leaves(parts.unknown)),
    }


def _fitting(all_rows: list[Row]) -> list[Row]:
    sizes = accumulate(len(row.label) + len(row.before or "") + len(row.after or "") for row in all_rows[:MOST_ROWS])
    return all_rows[: len(list(takewhile(lambda size: size <= MOST_CHARACTERS, sizes)))]


def remarks(findings: Sequence[Finding]) -> list[Remark]:
    """Each kind's first remark comes before any kind's second, so that a short list leaves no kind out."""
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.kind, finding.group, finding.message, finding.fix, finding.script].append(finding)
    firsts: dict[str, Remark] = {}
    rest = []
    for first, *others in alike.values():
        remark = Remark(first, len(others))
        if firsts.setdefault(first.kind, remark) is not remark:
            rest.append(remark)
    return [*firsts.values(), *rest]


def digest_of_findings(review: Review) -> list[Remark]:
    """Empty where the first card says it all."""
    first_card = 0 if review.groups else None
    return [] if all(finding.group == first_card for finding in review.findings) else remarks(review.findings)


def bars(review: Review) -> list[Bar]:
    shown = review.modules[:MOST_MODULES] if len(review.modules) > 1 else []
    return [Bar(module, max(each.total for each in shown)) for module in shown]
