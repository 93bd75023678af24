"""Links a plan or a change set to its commit and pull request."""

from typing import Any

from django import template

from reviewer.changesets.models import ChangeSet
from reviewer.forges.models import PullRequest
from reviewer.forges.repositories import links_for
from reviewer.plans.models import Plan

register = template.Library()


@register.inclusion_tag("forges/links.html")
def forge_links(subject: Plan | ChangeSet) -> dict[str, Any]:
    number = subject.pull_request
    if subject.repository and not (number or subject.speculative):
        merged = PullRequest.objects.filter(repository=subject.repository, merge_commit=subject.commit)
        number = str(merged.exclude(merge_commit="").values_list("number", flat=True).first() or "")
    return {
        "repository": subject.repository,
        "number": number,
        "links": links_for(subject.repository, subject.commit, number),
    }
