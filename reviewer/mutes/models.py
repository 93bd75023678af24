"""A muted finding."""

from django.db import models
from django.utils import timezone


class Mute(models.Model):
    """Sets one finding's id aside in the plans that are uploaded to the matching stacks."""

    finding_id = models.CharField(max_length=100)
    pattern = models.CharField(max_length=200)
    reason = models.CharField(max_length=500)
    created_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["finding_id", "pattern"]
        constraints = [models.UniqueConstraint(fields=["finding_id", "pattern"], name="one_mute_for_an_id_and_pattern")]
