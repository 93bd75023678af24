"""Whose approval counts for a plan, and what it still lacks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from django.db.models import QuerySet

from reviewer.accounts.models import Role, User
from reviewer.accounts.principal import Principal
from reviewer.plans.authorship import authors_of
from reviewer.plans.blockers import Blocker, LacksApprovals, Protected
from reviewer.plans.models import Decision, Plan, Verdict
from reviewer.plans.protection import protected_addresses
from reviewer.plans.statuses import Status
from reviewer.stacks.rules import Policy, policy_for
from reviewer.wording import counted

_ADDRESS = re.compile(r"[^\s<>,]+@[^\s<>,]+")
# The address that GitHub and GitLab give to commits of people who hide their own holds their user name.
_PRIVATE = re.compile(r"(?:\d+[+-])?([^\s<>,@]+)@users\.noreply\.")


@dataclass(frozen=True)
class ApprovalStatus:
    needed: int
    approvers: list[User]  # Those whose approval counts today.
    protected: list[str]  # Protected addresses that the plan would destroy or replace.
    blockers: list[Blocker]  # Empty once it has the approvals that it needs.


def approval_status(plan: Plan, policy: Policy) -> ApprovalStatus:
    """Count the plan's approvals under today's rules, roles and teams, which can all change while it waits."""
    people = [each.user for each in _approvals(plan).select_related("user").prefetch_related("user__teams")]
    approvers = [user for user in people if not why_not(user, plan, policy)]
    stricter = policy.destructive_approvals > policy.approvals
    destructive = stricter and plan.destructive
    large = stricter and policy.large_above is not None and plan.size > policy.large_above
    needed = policy.destructive_approvals if destructive or large else policy.approvals
    protected = protected_addresses(plan, policy)
    blockers: list[Blocker] = [Protected(protected)] if protected else []
    if (lacking := needed - len(approvers)) > 0:
        limit = policy.large_above if large else None
        blockers.append(LacksApprovals(lacking, len(approvers), policy.teams, destructive, limit))
    return ApprovalStatus(needed, approvers, list(protected), blockers)


def recount(plan: Plan, policy: Policy) -> list[str]:
    """Store which approvals of a locked plan count now, and return the names of those who gave them."""
    if not _approvals(plan).exists():
        return []
    approvers = approval_status(plan, policy).approvers
    _approvals(plan).filter(counts=False, user__in=approvers).update(counts=True)
    _approvals(plan).filter(counts=True).exclude(user__in=approvers).update(counts=False)
    return [user.username for user in approvers]


def approved_by(plan: Plan) -> list[str]:
    """Name those whose approval counts: today if the plan waits, and otherwise when it stopped waiting."""
    if plan.waiting:
        return [user.username for user in approval_status(plan, policy_for(plan.stack.name)).approvers]
    return list(_approvals(plan).filter(counts=True).values_list("user__username", flat=True))


def why_not(user: User, plan: Plan, policy: Policy) -> str:
    """Say why this person's approval would not count. Empty if it would."""
    if not Principal(user).may_approve(plan.stack.name):
        return f"You may not approve plans for {plan.stack}."
    if policy.teams and not any(team.name in policy.teams for team in user.teams.all()):
        return f"Only members of {' or '.join(policy.teams)} may approve plans for {plan.stack}."
    if is_author(user, plan) and not policy.author_may_approve and _other_approvers_exist(user):
        return (
            "You are this plan's author, or it carries an unapplied change of yours, so someone else must approve it."
        )
    return ""


def who_can_approve(plan: Plan, policy: Policy, current: ApprovalStatus) -> Iterator[User]:
    people = User.objects.filter(is_active=True).exclude(role=Role.AUDITOR).prefetch_related("teams")
    return (
        user
        for user in people.order_by("username").iterator(100)
        if user not in current.approvers and not why_not(user, plan, policy)
    )


def quorum_warning(plan: Plan) -> str:
    """Warn if too few people may approve a pending plan. Empty otherwise."""
    if plan.status != Status.PENDING:
        return ""
    policy = policy_for(plan.stack.name)
    current = approval_status(plan, policy)
    lacking = max(0, current.needed - len(current.approvers))
    left = len(list(islice(who_can_approve(plan, policy, current), lacking)))
    if left >= lacking:
        return ""
    who = "nobody else may approve it" if left == 0 else f"only {left} can be given"
    authors = "" if policy.author_may_approve else " Authors may not approve their own plans."
    advice = "An admin can add people or change the rule."
    return f"This plan lacks {counted(lacking, 'approval')}, and {who}.{authors} {advice}"


def is_author(user: User, plan: Plan) -> bool:
    names = set()
    for author in map(str.casefold, authors_of(plan)):
        names |= {author.partition("<")[0].strip(), *_ADDRESS.findall(author), *_PRIVATE.findall(author)}
    return plan.submitter_id == user.pk or not (names - {""}).isdisjoint(
        {user.username.casefold(), user.email.casefold()}
    )


def _approvals(plan: Plan) -> QuerySet[Decision]:
    return plan.decisions.filter(verdict=Verdict.APPROVE, digest=plan.digest, withdrawn_at=None)


def _other_approvers_exist(user: User) -> bool:
    return User.objects.filter(is_active=True).exclude(role=Role.AUDITOR).exclude(pk=user.pk).exists()
