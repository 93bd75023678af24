"""Connects the app to the intake and the lifecycle of plans."""

from django.apps import AppConfig


class ChangeSetsConfig(AppConfig):
    name = "reviewer.changesets"

    def ready(self) -> None:
        from reviewer.applies.sweep import swept
        from reviewer.changesets import membership, notices, reactions
        from reviewer.changesets.order import earlier_stacks_done
        from reviewer.plans.intake import plan_stored
        from reviewer.plans.lifecycle import plan_announced, plan_changed
        from reviewer.plans.requirements import FOR_WORKER, dependencies_applied

        FOR_WORKER.insert(FOR_WORKER.index(dependencies_applied), earlier_stacks_done)
        plan_stored.connect(reactions.plan_arrived)
        plan_changed.connect(reactions.plan_changed)
        plan_announced.connect(notices.hold_back)
        swept.connect(membership.give_up_waiting)
        swept.connect(notices.send_overdue)
