"""Rollouts and their steps. A step's variables stay in CI: the server has only each step's reviewed plan."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from reviewer.accounts.principal import Principal
from reviewer.plans.models import Plan
from reviewer.plans.statuses import SUCCEEDED
from reviewer.stacks.models import Stack


class RolloutStatus(models.TextChoices):
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    FAILED = "failed", "Check failed"
    ABORTED = "aborted"


class RolloutQuerySet(models.QuerySet["Rollout"]):
    def visible_to(self, principal: Principal) -> "RolloutQuerySet":
        return self.filter(principal.visible("stack__name")).select_related("stack")


class Rollout(models.Model):
    stack = models.ForeignKey(Stack, on_delete=models.PROTECT, related_name="rollouts")
    # A keyed hash of the file and the plan's arguments, by which a second run finds the first.
    key = models.CharField(max_length=64)
    title = models.TextField(blank=True)
    commit = models.TextField(blank=True)
    ci_url = models.TextField(blank=True)
    started_by = models.TextField()
    status = models.CharField(max_length=10, choices=RolloutStatus, default=RolloutStatus.RUNNING)
    status_reason = models.TextField(blank=True)
    position = models.PositiveIntegerField(default=1)  # Of the step that it is at, or ended at.
    length = models.PositiveIntegerField()
    has_rollback = models.BooleanField()
    rollback_plan = models.ForeignKey(Plan, null=True, on_delete=models.PROTECT, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    objects = RolloutQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["stack"], condition=Q(finished_at=None), name="one_rollout_at_a_time")
        ]

    def __str__(self) -> str:
        return f"#{self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("rollout", args=[self.pk])

    @property
    def url(self) -> str:
        return settings.PUBLIC_URL + self.get_absolute_url()

    @property
    def final(self) -> bool:
        return self.finished_at is not None

    def current_step(self) -> "Step":
        return self.steps.select_related("plan").get(position=self.position)


class Step(models.Model):
    rollout = models.ForeignKey(Rollout, on_delete=models.PROTECT, related_name="steps", db_index=False)
    position = models.PositiveIntegerField()
    name = models.TextField()
    bake_seconds = models.PositiveIntegerField()
    plan = models.ForeignKey(Plan, null=True, on_delete=models.PROTECT, related_name="+")  # Its latest.
    passed = models.BooleanField(null=True)  # The check's verdict; true also where the file has no check.

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["rollout", "position"], name="one_step_at_each_position")]

    @property
    def needs_plan(self) -> bool:
        return lacks_plan(self.plan)

    @property
    def baked_at(self) -> datetime | None:
        """When the check is due. None until the step's plan has succeeded."""
        if self.plan and self.plan.finished_at and self.plan.status in SUCCEEDED:
            return self.plan.finished_at + timedelta(seconds=self.bake_seconds)
        return None


def lacks_plan(plan: Plan | None) -> bool:
    return plan is None or (plan.final and plan.status not in SUCCEEDED)
