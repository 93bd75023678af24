"""A database that has gone back in time launches nothing, however it was restored."""

import pytest
from django.contrib.sessions.models import Session
from django.db import connection

from reviewer.audit.events import COMMAND_LINE
from reviewer.operations import snapshots
from reviewer.operations.restore import Settled, settle
from reviewer.plans.models import Plan
from tests.attempts import SERVER, claim
from tests.uploads import appliable_plan, approve, submit_json


def test_every_plan_that_a_worker_could_apply_is_stopped(ci, reviewer, client):
    client.force_login(reviewer.user)
    appliable_plan(ci, stack="pending")
    approve(appliable_plan(ci, stack="queued"), reviewer)
    checking = approve(appliable_plan(ci, stack="checking"), reviewer)
    attempt = claim(checking)
    submit_json(ci, stack="review-only")

    assert settle("Restored.", actor=COMMAND_LINE) == Settled(cancelled=2, interrupted=1)

    statuses = {"pending": "cancelled", "queued": "cancelled", "checking": "interrupted", "review-only": "pending"}
    assert dict(Plan.objects.values_list("stack__name", "status")) == statuses
    assert checking.applies.get().launched_at
    assert not SERVER.launch(attempt.job)
    assert not Session.objects.exists()
    assert settle("Restored.", actor=COMMAND_LINE) == Settled(0, 0)


@pytest.mark.django_db(transaction=True)
def test_a_restore_that_stops_right_after_the_load_leaves_nothing_to_launch(ci, reviewer, tmp_path):
    if connection.vendor != "sqlite":
        pytest.skip("Only SQLite can be loaded over the test database.")
    plan = approve(appliable_plan(ci), reviewer)
    snapshots.save(tmp_path / "database")
    snapshots.load(tmp_path / "database")
    assert claim(plan) is None
    assert plan.status == "expired"
