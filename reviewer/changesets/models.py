"""Change sets, which hold the plans of one commit in one repository, and their members.

These rows belong to no one stack, so the audit chain's lock puts changes to them in order.
"""

from collections.abc import Sequence
from copy import copy

from django.conf import settings
from django.db import models
from django.db.models import Exists, OuterRef
from django.db.models.functions import Coalesce
from django.urls import reverse

from reviewer.accounts.principal import Principal
from reviewer.applies.models import Replan
from reviewer.plans.models import Plan
from reviewer.plans.statuses import SUCCEEDED, Status

PLANNING = "planning"  # Beside the statuses of a plan: one is still to come.


def is_replanning() -> Exists:
    """The condition that a member's plan is being made again."""
    return Exists(Replan.objects.filter(plan=OuterRef("plan"), finished_at=None))


class ChangeSetQuerySet(models.QuerySet["ChangeSet"]):
    def visible_to(self, principal: Principal) -> "ChangeSetQuerySet":
        if principal.sees_every_stack:
            return self.all()
        return self.filter(Exists(Member.objects.visible_to(principal).filter(change_set=OuterRef("pk"))))

    def of(self, plan: Plan) -> "ChangeSet | None":
        """Find the change set that a plan joined, also if a later plan has taken its place there."""
        if not plan.repository:
            return None
        return self.filter(repository=plan.repository, commit=plan.commit, speculative=plan.speculative).first()


class ChangeSet(models.Model):
    repository = models.CharField(max_length=300)
    commit = models.CharField(max_length=200)
    speculative = models.BooleanField()
    branch = models.TextField(blank=True)
    pull_request = models.TextField(blank=True)
    title = models.TextField(blank=True)
    ci_url = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = ChangeSetQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["commit", "repository", "speculative"], name="one_change_set_per_commit")
        ]

    def __str__(self) -> str:
        return f"change set {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("change_set", args=[self.pk])

    @property
    def url(self) -> str:
        return settings.PUBLIC_URL + self.get_absolute_url()

    def as_told_by(self, members: Sequence["Member"]) -> "ChangeSet":
        """Return it, only to show, with no label that may have come from the job of a stack outside these members."""
        if len(members) == self.members.count():
            return self
        shown, plan = copy(self), next((member.plan for member in members if member.plan), None)
        shown.title, shown.branch, shown.ci_url = (plan.title, plan.branch, plan.ci_url) if plan else ("", "", "")
        return shown

    @property
    def heading(self) -> str:
        return self.title.partition("\n")[0] or f"Commit {self.commit[:12]}"


class MemberQuerySet(models.QuerySet["Member"]):
    def visible_to(self, principal: Principal) -> "MemberQuerySet":
        """Go by the stack's name today, which a rename may have changed."""
        today = self.alias(stack_name_today=Coalesce("plan__stack__name", "name"))
        return today.filter(principal.visible("stack_name_today"))

    def with_plans(self) -> "MemberQuerySet":
        """Load all that `Member.status` reads, in one query."""
        annotations = {"replanning": is_replanning()}
        return self.annotate(**annotations).select_related("plan__stack").order_by("name")


class Member(models.Model):
    """One stack's place in a change set. The stack itself need not exist yet."""

    class State(models.TextChoices):
        EXPECTED = "expected"
        UNAFFECTED = "unaffected"
        FAILED = "failed"  # To plan.
        PLANNED = "planned"

    change_set = models.ForeignKey(ChangeSet, on_delete=models.CASCADE, related_name="members", db_index=False)
    name = models.CharField(max_length=200)
    state = models.CharField(max_length=10, choices=State, default=State.EXPECTED)
    error = models.TextField(blank=True)  # Why it failed to plan; with a plan, why its "no changes" no longer holds.
    plan = models.OneToOneField(Plan, null=True, on_delete=models.CASCADE, related_name="member")  # Its latest.
    depends_on = models.JSONField(default=list)
    follows = models.JSONField(default=list)
    announced = models.BooleanField(default=False)  # A job named it beforehand, which a plain `submit` does not.
    unrecorded = models.JSONField(default=list)  # Dependencies to give the stack once both stacks exist.
    goes_ahead = models.BooleanField(default=False)  # An approver let this plan go without waiting for its turn.
    changed_at = models.DateTimeField(auto_now=True)

    objects = MemberQuerySet.as_manager()
    replanning: bool  # Set by `with_plans`.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["change_set", "name"], name="one_member_for_each_stack")]
        indexes = [models.Index(fields=["changed_at"], condition=models.Q(state="expected"), name="expected_members")]

    @property
    def stack_name(self) -> str:
        return self.plan.stack.name if self.plan else self.name

    @property
    def after(self) -> list[str]:
        """The stacks that go just before it."""
        return sorted({*self.depends_on, *self.follows})

    @property
    def status(self) -> str:
        """Its plan's status. Without a plan, its state; and `planning` while a worker plans it again."""
        if self.plan is None:
            return self.state
        if self.replanning:
            return PLANNING
        return Status.STALE if self.error else self.plan.status

    @property
    def to_come(self) -> bool:
        return self.status in (self.State.EXPECTED, PLANNING)

    @property
    def done(self) -> bool:
        """Whether the server has nothing left to do for this stack, and nothing went wrong."""
        if self.plan is None:
            return self.state == self.State.UNAFFECTED
        return ended_well(self.plan) and not (self.replanning or self.error)

    @property
    def stopped(self) -> bool:
        """Whether it takes a new plan to get this stack to the commit."""
        ended = self.plan is None or self.plan.final or self.plan.status == Status.INTERRUPTED
        return ended and not (self.done or self.to_come)


class Notice(models.Model):
    """News of one plan, which waits to be sent with that of the change set's other plans. See `notices.py`."""

    change_set = models.ForeignKey(ChangeSet, on_delete=models.CASCADE, related_name="notices")
    plan = models.ForeignKey(Plan, on_delete=models.CASCADE, related_name="+")
    kind = models.CharField(max_length=30)
    words = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)


def ended_well(plan: Plan) -> bool:
    return plan.final and plan.status in (*SUCCEEDED, Status.APPROVED)
