"""Each stack's latest drift check and listing of objects. The audit trail holds the earlier ones."""

import msgspec
from django.db import models

from reviewer.drift.result import Result
from reviewer.plans.statuses import Status
from reviewer.stacks.models import Stack


class DriftCheck(models.Model):
    stack = models.OneToOneField(Stack, primary_key=True, on_delete=models.PROTECT, related_name="+")
    checked_at = models.DateTimeField()
    checked_by = models.TextField()
    commit = models.TextField(blank=True)
    ci_url = models.TextField(blank=True)
    stored_result = models.JSONField()
    marks = models.JSONField(default=list)  # The drift that has been announced; see `result.marks_of`.

    @property
    def result(self) -> Result:
        return msgspec.convert(self.stored_result, Result)

    def applied_since(self) -> bool:
        return self.stack.plans.filter(status=Status.APPLIED, finished_at__gt=self.checked_at).exists()


class StoredListing(models.Model):
    """What `reviewer drift --unmanaged` last found. See `unmanaged.py`."""

    stack = models.OneToOneField(Stack, primary_key=True, on_delete=models.CASCADE, related_name="+")
    listed_at = models.DateTimeField()
    stored_result = models.JSONField()
    announced = models.JSONField()  # Ids of objects.
    count = models.PositiveIntegerField()  # Of the objects that are neither managed nor known.


class KnownObject(models.Model):
    """An object that no stack manages, and that a person has accepted."""

    object_id = models.CharField(max_length=24)
    type = models.TextField()
    name = models.TextField()
    stacks = models.JSONField()  # Patterns of the stacks whose checks pass over it.
    reason = models.TextField()
    accepted_by = models.TextField()
    accepted_at = models.DateTimeField(auto_now_add=True)
