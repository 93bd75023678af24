"""Audit entries and the signatures over them. Triggers refuse to change or delete either."""

from django.db import models

from reviewer.audit import chain


class Event(models.Model):
    """One thing that happened. It copies names and has no foreign key, so it outlives users and stacks."""

    sequence = models.BigIntegerField(primary_key=True)
    at = models.DateTimeField()
    kind = models.CharField(max_length=50)
    actor_kind = models.CharField(max_length=10)
    actor = models.TextField()
    stack = models.TextField(blank=True)
    stack_id = models.BigIntegerField(null=True)
    plan_id = models.BigIntegerField(null=True)
    summary = models.TextField()
    data = models.JSONField(default=dict)
    hash = models.CharField(max_length=64)

    class Meta:
        indexes = [
            models.Index(fields=["plan_id", "sequence"]),
            models.Index(fields=["stack_id", "sequence"]),
            models.Index(fields=["actor", "sequence"]),
            # With this operator class PostgreSQL also uses it for a prefix, whatever the database's locale.
            models.Index(
                fields=["kind", "sequence"], opclasses=["varchar_pattern_ops", "int8_ops"], name="events_by_kind"
            ),
            models.Index(fields=["at"]),
        ]

    def entry(self, previous: str) -> chain.Entry:
        """Returns the event's line in an export. Stored hashes depend on these members, so they can never change."""
        return {
            "type": "event",
            "sequence": self.sequence,
            "at": chain.timestamp(self.at),
            "kind": self.kind,
            "actor_kind": self.actor_kind,
            "actor": self.actor,
            "stack": self.stack,
            "stack_id": self.stack_id,
            "plan_id": self.plan_id,
            "summary": self.summary,
            "data": self.data,
            "previous": previous,
            "hash": self.hash,
        }


class Checkpoint(models.Model):
    """A signature over one event's hash, and so over every event before it."""

    sequence = models.BigIntegerField(primary_key=True)
    hash = models.CharField(max_length=64)
    at = models.DateTimeField()
    public_key = models.CharField(max_length=64)
    signature = models.CharField(max_length=128)

    def entry(self) -> chain.Entry:
        unsigned = chain.checkpoint_entry(self.sequence, self.hash, self.at, self.public_key, final=False)
        return unsigned | {"signature": self.signature}
