"""Works out the one status that a change set of previews gives its commit. It holds counts, and no name."""

from reviewer.changesets.models import ChangeSet, Member
from reviewer.forges.services.base import CommitStatus, State
from reviewer.plans.blockers import PoliciesPending
from reviewer.plans.next_status import find_blockers
from reviewer.plans.statuses import Status
from reviewer.stacks.rules import all_rules, policy_for
from reviewer.wording import counted


def status_for(change_set: ChangeSet) -> CommitStatus:
    return CommitStatus(*_judge(list(change_set.members.with_plans())), change_set.url)


def _judge(members: list[Member]) -> tuple[State, str]:
    if failed := sum(member.status == Member.State.FAILED for member in members):
        return "failure", f"Planning failed for {counted(failed, 'stack')}."
    rules = all_rules()
    changing = [member.plan for member in members if member.plan and member.plan.status != Status.NO_CHANGES]
    policies = {plan: policy_for(plan.stack.name, rules) for plan in changing}
    # Also of a preview that has ended, so that an expiry clears nothing.
    blockers = {plan: find_blockers(plan, policies[plan]) for plan in changing}
    if refused := sum(any(each.forbids for each in blockers[plan]) for plan in changing):
        return "failure", f"A rule refuses {counted(refused, 'preview')}."
    if rejected := sum(plan.status == Status.REJECTED for plan in changing):
        return "failure", f"A reviewer rejected {counted(rejected, 'preview')}."
    if any(member.to_come for member in members):
        return "pending", "Waiting for the previews."

    unapproved = [plan for plan in changing if plan.status != Status.APPROVED]
    unchecked = [plan for plan in unapproved if any(isinstance(each, PoliciesPending) for each in blockers[plan])]
    undecided = [plan for plan in unapproved if policies[plan].previews_need_approval]
    if ended := sum(plan.final for plan in {*unchecked, *undecided}):
        return "pending", f"{counted(ended, 'preview')} ended too early. Run the job again."
    if unchecked:
        return "pending", "Waiting for the policies."
    if undecided:
        return "pending", f"Waiting for approval of {counted(len(undecided), 'preview')}."
    if not changing:
        return "success", "No changes."
    return "success", f"{'Planned' if unapproved else 'Approved'}: changes in {counted(len(changing), 'stack')}."
