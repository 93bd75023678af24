"""Gives each reason for waiting a field of its own, and records which approvals counted and who cancelled an apply."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("plans", "0003_person_search")]

    operations = [
        migrations.RenameField("plan", "status_reason", "move_reason"),
        migrations.RenameField("plan", "hold_reason", "retry_reason"),
        migrations.AddField("plan", "stored_blockers", models.JSONField(default=list)),
        migrations.AddField("plan", "paused_by_rollout", models.BigIntegerField(null=True)),
        migrations.AddField("plan", "cancelled_by", models.TextField(blank=True)),
        migrations.AddField("decision", "counts", models.BooleanField(default=True)),
    ]
