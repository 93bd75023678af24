"""The reasons for which a plan waits. Each has a code and holds only facts; its message is worded when it is read."""

from typing import Any, ClassVar

import msgspec

from reviewer.wording import counted, listed


class Blocker(msgspec.Struct, frozen=True, tag_field="code"):
    withholds_approval: ClassVar[bool] = False  # The plan stays `pending`.
    forbids: ClassVar[bool] = False  # No ordinary approval can help.
    needs_retry: ClassVar[bool] = False  # A person's Retry lifts it.

    @property
    def code(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def message(self) -> str:
        raise NotImplementedError


class Protected(Blocker, frozen=True, tag="protected"):
    withholds_approval = forbids = True
    addresses: dict[str, str]  # Each with the address, present or former, that the rule names.

    @property
    def message(self) -> str:
        names = [
            now if now == named else f"{now} (moved from {named})" for now, named in sorted(self.addresses.items())
        ]
        return f"Cannot be approved: a rule protects {listed(names)} from being destroyed."


class BranchExcluded(Blocker, frozen=True, tag="branch_excluded"):
    withholds_approval = forbids = True
    branch: str
    allowed: list[str]

    @property
    def message(self) -> str:
        origin = f"is from the branch {self.branch}" if self.branch else "names no branch"
        return f"Cannot be approved: it {origin}, and only plans from {', '.join(self.allowed)} may be applied."


class NotVerified(Blocker, frozen=True, tag="not_verified"):
    withholds_approval = forbids = True

    @property
    def message(self) -> str:
        return "Cannot be approved: a rule accepts only plans from a CI job that signed in with its ID token."


class PolicyDenied(Blocker, frozen=True, tag="policy_denied"):
    withholds_approval = forbids = True
    policy: str
    count: int
    first: str

    @property
    def message(self) -> str:
        more = f" (and {self.count - 1:,} more)" if self.count > 1 else ""
        return f"Cannot be approved: the policy {self.policy} denies it: {self.first}{more}"


class PolicyFailed(Blocker, frozen=True, tag="policy_failed"):
    withholds_approval = forbids = True
    policy: str
    failure: str

    @property
    def message(self) -> str:
        return f"Cannot be approved: the policy {self.policy} failed. {self.failure}"


class PoliciesPending(Blocker, frozen=True, tag="policies_pending"):
    withholds_approval = True
    policies: list[str]

    @property
    def message(self) -> str:
        return f"Waits for the {'policy' if len(self.policies) == 1 else 'policies'} {listed(self.policies)}."


class LacksApprovals(Blocker, frozen=True, tag="approvals"):
    withholds_approval = True
    lacking: int
    given: int
    teams: list[str]
    # Why the larger quorum holds, if it does.
    destructive: bool = False
    larger_than: int | None = None

    @property
    def message(self) -> str:
        text = f"Needs {counted(self.lacking, 'more approval' if self.given else 'approval')}"
        if self.teams:
            text += f" from {' or '.join(self.teams)}"
        if self.destructive:
            text += ", because it destroys or replaces resources"
        elif self.larger_than is not None:
            text += f", because it changes more than {self.larger_than} resources"
        return f"{text}."


class LacksExtraApprovals(Blocker, frozen=True, tag="extra_approvals"):
    withholds_approval = True
    lacking: int
    given: int
    teams: list[str]
    finding: str  # Empty if it is for an address.
    keys: list[str]  # The first few of the changes that bring it about.
    count: int

    @property
    def who(self) -> str:
        teams = f" from {' or '.join(self.teams)}" if self.teams else ""
        return counted(self.lacking, "more approval" if self.given else "approval") + teams

    @property
    def message(self) -> str:
        changes = listed(self.keys) if self.count <= 3 else f"{', '.join(self.keys[:2])} and {self.count - 2:,} more"
        return (
            f"Needs {self.who}, for {f'the finding {self.finding} on' if self.finding else 'the change to'} {changes}."
        )


class Paused(Blocker, frozen=True, tag="paused"):
    rollout: int

    @property
    def message(self) -> str:
        return f"Waits for someone to resume rollout #{self.rollout}."


class CouldNotStart(Blocker, frozen=True, tag="retry"):
    needs_retry = True
    reason: str  # As the worker gave it.

    @property
    def message(self) -> str:
        return self.reason


class Frozen(Blocker, frozen=True, tag="frozen"):
    by: str
    reason: str

    @property
    def message(self) -> str:
        return f"The stack is frozen by {self.by}: {self.reason}"


class StackBlocked(Blocker, frozen=True, tag="stack_blocked"):
    plan: int

    @property
    def message(self) -> str:
        return f"The outcome of #{self.plan} is unknown. Waits for someone to release the stack."


class StackBusy(Blocker, frozen=True, tag="stack_busy"):
    plan: int

    @property
    def message(self) -> str:
        return f"Waits for #{self.plan}, which is being applied to this stack."


class DependencyUnfinished(Blocker, frozen=True, tag="dependency"):
    plan: int
    stack: str

    @property
    def message(self) -> str:
        return f"Waits for #{self.plan} of {self.stack}, which this stack depends on."


class DependencyFailed(Blocker, frozen=True, tag="dependency_failed"):
    needs_retry = True
    plan: int
    stack: str
    status: str

    @property
    def message(self) -> str:
        return (
            f"#{self.plan} of {self.stack}, which this stack depends on, ended {self.status}. Nothing was touched. "
            "Apply a new plan there, or Retry to apply this one anyway."
        )


class DependantHasResources(Blocker, frozen=True, tag="dependant_has_resources"):
    stack: str

    @property
    def message(self) -> str:
        return f"Waits until {self.stack}, which depends on this stack, has no resources."


class DependantApplying(Blocker, frozen=True, tag="dependant_applying"):
    plan: int
    stack: str

    @property
    def message(self) -> str:
        return f"Waits for #{self.plan} of {self.stack}, which depends on this stack."


class ApplyNotPressed(Blocker, frozen=True, tag="apply_button"):
    @property
    def message(self) -> str:
        return "Waits for someone to press Apply."


class NotClaimed(Blocker, frozen=True, tag="worker"):
    pool: str

    @property
    def message(self) -> str:
        return f"Waits for a worker in the pool {self.pool}."


def from_stored(facts: dict[str, Any]) -> Blocker:
    """Rebuild a blocker from what `msgspec.to_builtins` made of it."""
    kind = next(each for each in Blocker.__subclasses__() if each.__struct_config__.tag == facts["code"])
    return msgspec.convert(facts, kind)
