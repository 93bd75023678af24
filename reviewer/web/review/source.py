"""The Source tab: what the configuration and its providers gained since the stack's last applied plan."""

from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from reviewer.analysis.compare import FileDiff, SourceLine, compare_providers, diff_sources
from reviewer.analysis.review import SourceFile
from reviewer.plans.models import Plan
from reviewer.plans.reviews import review_of, source_of
from reviewer.plans.statuses import Status
from reviewer.web.paging import number_in, render_batch, text_in, window
from reviewer.web.review.plan_page import PlanPage
from reviewer.web.review.tabs import other_plan

LINES = 500
LINES_ON_A_CARD = 120


@require_safe
def source_tab(request: HttpRequest, plan_id: int) -> HttpResponse:
    plan_page = PlanPage(request, plan_id)
    plan = plan_page.plan
    applied = plan.stack.plans.filter(status=Status.APPLIED, pk__lt=plan.pk)
    baseline = other_plan(plan_page) or applied.order_by("-pk").first()
    files = source_of(plan)
    old_files = source_of(baseline) if baseline and files else []
    if path := text_in(request, "path"):
        return _one_file(plan_page, path, old_files, files)
    unchanged, start = "unchanged" in request.GET, number_in(request, "from")
    diffs = diff_sources(old_files, files)
    listed = [diff for diff in diffs if (diff.status == "same") == unchanged]
    hashes = {file.path: file.sha256 for file in (*old_files, *files)}
    contexts = (_file_card(plan_page, baseline, diff, hashes[diff.path]) for diff in listed[start:])
    shown = render_batch("plans/parts/file.html", contexts, start)
    comparable = baseline and plan.plan_file_hash and baseline.plan_file_hash
    return plan_page.render(
        "source",
        baseline=baseline,
        has_files=bool(files),
        files=shown.html,
        following=shown.following,
        unchanged=unchanged,
        same=sum(diff.status == "same" for diff in diffs),
        providers=compare_providers(review_of(baseline).providers, plan_page.review.providers)
        if baseline and comparable
        else [],
    )


def _file_card(plan_page: PlanPage, baseline: Plan | None, diff: FileDiff, sha256: str) -> dict[str, Any]:
    """Returns what the template needs to draw one file's card."""
    lines = _lines_of(diff)
    return {
        "plan_page": plan_page,
        "file": diff,
        "action": {"added": "create", "changed": "update"}.get(diff.status, "read"),
        "sha256": sha256,
        "query": urlencode({"path": diff.path} | ({"with": baseline.pk} if baseline else {})),
        "lines": lines[:LINES_ON_A_CARD],
        "cut": LINES_ON_A_CARD if len(lines) > LINES_ON_A_CARD else 0,
    }


def _one_file(plan_page: PlanPage, path: str, old_files: list[SourceFile], files: list[SourceFile]) -> HttpResponse:
    """Renders one file's diff or, with `?whole`, its text."""
    old, new = ([file for file in side if file.path == path] for side in (old_files, files))
    if not (old or new):
        raise Http404
    lines: list[SourceLine | None]
    if "whole" in plan_page.request.GET:
        text = (new or old)[0].text or ""
        lines = [SourceLine("same", None, number, line) for number, line in enumerate(text.splitlines(), 1)]
    else:
        lines = [line for diff in diff_sources(old, new) for line in _lines_of(diff)]
    shown, following = window(plan_page.request, lines, LINES)
    return plan_page.render("source", "source_file", file=(new or old)[0], lines=shown, following=following)


def _lines_of(diff: FileDiff) -> list[SourceLine | None]:
    """Returns the lines of all hunks, with None for the gap between two."""
    return [line for hunk in diff.hunks for line in (None, *hunk.lines)][1:]
