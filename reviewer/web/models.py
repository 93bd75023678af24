"""Remembers which forms were sent. See `double_submits.py`."""

from django.db import models


class Submission(models.Model):
    fingerprint = models.CharField(max_length=64, primary_key=True)
    sent_at = models.DateTimeField(auto_now_add=True, db_index=True)
    # Empty until the view has answered. Its key comes from the form's contents, which are stored nowhere.
    sealed_answer = models.TextField(blank=True)
