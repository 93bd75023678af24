"""Lets waiting plans take account of a change to people or teams."""

from reviewer.audit.events import Actor
from reviewer.plans.lifecycle import advance_all
from reviewer.plans.models import Plan, Verdict


def recheck_approvals(actor: Actor) -> None:
    """Pending plans too: an approval that had stopped counting may count again."""
    advance_all(Plan.objects.unfinished().filter(decisions__verdict=Verdict.APPROVE).distinct(), actor=actor)
