"""Connects the app to the lifecycle of plans."""

from django.apps import AppConfig


class AppliesConfig(AppConfig):
    name = "reviewer.applies"

    def ready(self) -> None:
        from reviewer.applies.replans import link_new_plan
        from reviewer.applies.workers import send_to_pool
        from reviewer.plans.intake import plan_stored
        from reviewer.plans.lifecycle import plan_queued

        plan_queued.connect(lambda plan, pool, **details: send_to_pool(plan, pool), weak=False)
        plan_stored.connect(link_new_plan)
