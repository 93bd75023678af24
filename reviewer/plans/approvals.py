"""Whose approval counts for a plan, and what it still lacks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product

from reviewer.accounts.models import Role, User
from reviewer.accounts.principal import Principal
from reviewer.patterns import matches
from reviewer.plans.models import Plan, Verdict
from reviewer.plans.statuses import Status
from reviewer.stacks.rules import Policy, policy_for
from reviewer.wording import counted, listed

_ADDRESS = re.compile(r"[^\s<>,]+@[^\s<>,]+")
# The address that GitHub and GitLab give to commits of people who hide their own holds their user name.
_PRIVATE = re.compile(r"(?:\d+[+-])?([^\s<>,@]+)@users\.noreply\.")


@dataclass(frozen=True)
class ApprovalStatus:
    needed: int
    approvers: list[User]  # Those whose approval counts today.
    protected: list[str]  # Protected addresses that the plan would destroy or replace.
    missing: str  # What keeps it from being approved; empty when nothing does.


def approval_status(plan: Plan, policy: Policy) -> ApprovalStatus:
    """Worked out afresh each time, since rules, roles and teams change while a plan waits."""
    approvals = plan.decisions.filter(verdict=Verdict.APPROVE, digest=plan.digest, withdrawn_at=None)
    people = [each.user for each in approvals.select_related("user").prefetch_related("user__teams")]
    approvers = [user for user in people if not why_not(user, plan, policy)]
    needed, because = quorum(plan, policy)
    protected = protected_addresses(plan, policy)
    lacking = needed - len(approvers)
    if protected:
        missing = f"Cannot be approved: a rule protects {listed(protected)} from being destroyed."
    elif plan.appliable and not policy.allows_branch(plan.branch):
        missing = f"Cannot be approved: only plans from {', '.join(policy.branches)} may now be applied."
    elif lacking > 0:
        teams = f" from {' or '.join(policy.teams)}" if policy.teams else ""
        missing = f"Needs {counted(lacking, 'more approval' if approvers else 'approval')}{teams}{because}."
    else:
        missing = ""
    return ApprovalStatus(needed, approvers, protected, missing)


def quorum(plan: Plan, policy: Policy) -> tuple[int, str]:
    if policy.destructive_approvals > policy.approvals:
        if plan.destructive:
            return policy.destructive_approvals, ", because it destroys or replaces resources"
        if policy.large_above is not None and plan.size > policy.large_above:
            return policy.destructive_approvals, f", because it changes more than {policy.large_above} resources"
    return policy.approvals, ""


def why_not(user: User, plan: Plan, policy: Policy) -> str:
    """Why this person's approval would not count; empty if it would."""
    if not Principal(user).may_approve(plan.stack.name):
        return f"You may not approve plans for {plan.stack}."
    if policy.teams and not any(team.name in policy.teams for team in user.teams.all()):
        return f"Only members of {' or '.join(policy.teams)} may approve plans for {plan.stack}."
    if is_author(user, plan) and not policy.author_may_approve and _other_approvers_exist(user):
        return "You are this plan's author, so someone else must approve it."
    return ""


def who_can_approve(plan: Plan, policy: Policy, current: ApprovalStatus) -> Iterator[User]:
    people = User.objects.filter(is_active=True).exclude(role=Role.AUDITOR).prefetch_related("teams")
    return (
        user
        for user in people.order_by("username").iterator(100)
        if user not in current.approvers and not why_not(user, plan, policy)
    )


def quorum_warning(plan: Plan) -> str:
    """Says so if too few people may approve a pending plan; otherwise empty."""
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
    stated = f"{plan.author} {plan.author_email}".casefold()
    names = {plan.author.partition("<")[0].strip().casefold(), *_ADDRESS.findall(stated), *_PRIVATE.findall(stated)} - {
        ""
    }
    return plan.submitter_id == user.pk or not names.isdisjoint({user.username.casefold(), user.email.casefold()})


def protected_addresses(plan: Plan, policy: Policy) -> list[str]:
    """A pattern holds inside any module, and covers instances, a module's contents and a move in the same plan."""
    if not (policy.protected and plan.destructive):
        return []
    patterns = covering_patterns(policy.protected)
    destroyed = plan.changes.filter(destructive=True).order_by("position").values_list("address", "previous_address")
    hit = (address for address, was in destroyed if matches(address, patterns) or (was and matches(was, patterns)))
    return list(dict.fromkeys(hit))


def covering_patterns(protected: list[str]) -> list[str]:
    """Widens protected patterns so that they hold inside any module, and cover instances and a module's contents."""
    return ["".join(parts) for parts in product(("", "module.*."), protected, ("", "[*", ".*"))]


def _other_approvers_exist(user: User) -> bool:
    return User.objects.filter(is_active=True).exclude(role=Role.AUDITOR).exclude(pk=user.pk).exists()
