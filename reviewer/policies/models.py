"""Trials of policies that are not saved yet. A saved policy is `stacks.RegoPolicy`."""

import uuid

from django.db import models


class Trial(models.Model):
    """What a draft would have said of recent plans. It decides nothing, and is deleted after a day."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    draft = models.JSONField()
    compiled = models.JSONField()
    plans = models.JSONField()  # Their ids, newest first.
    outcomes = models.JSONField(default=list)  # For as many of them as have been tried.
    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
