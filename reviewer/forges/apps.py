"""Has every change of a change set noted for its forge."""

from django.apps import AppConfig


class ForgesConfig(AppConfig):
    name = "reviewer.forges"

    def ready(self) -> None:
        from reviewer.changesets.signals import change_set_changed
        from reviewer.forges import outbox

        change_set_changed.connect(outbox.change_set_changed)
