"""Lets the history find a person's plans by index. The trigram indexes also answer for a start or an end."""

from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def add_indexes(apps: object, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        for column in ("author", "author_email"):
            editor.execute(f"CREATE INDEX plan_{column}_search ON plans_plan USING gin (upper({column}) gin_trgm_ops)")


class Migration(migrations.Migration):
    dependencies = [("plans", "0002_address_search")]
    operations = [
        migrations.AlterField("plan", "submitted_by", models.TextField(db_index=True)),
        migrations.RunPython(add_indexes),
    ]
