"""A channel that is told of reviews or applies is also told when a review is passed over."""

from typing import Any

from django.db import migrations


def listen_for_emergencies(apps: Any, schema_editor: Any) -> None:
    for channel in apps.get_model("notifications", "Channel").objects.all():
        if {"review_needed", "applied"} & set(channel.kinds) and "emergency" not in channel.kinds:
            channel.kinds.append("emergency")
            channel.save(update_fields=["kinds"])


class Migration(migrations.Migration):
    dependencies = [("notifications", "0002_reached_recipients")]
    operations = [migrations.RunPython(listen_for_emergencies, migrations.RunPython.noop)]
