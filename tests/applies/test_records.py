"""The gates between an approval and a launch."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from reviewer.accounts.models import User
from reviewer.applies import records
from reviewer.applies.interventions import cancel, release
from reviewer.applies.models import Apply
from reviewer.applies.sweep import sweep
from reviewer.engine.results import ApplyResult, LogLine, Progress, ResourceResult
from reviewer.plans import stack_changes
from reviewer.plans.models import Plan
from tests.uploads import appliable_plan, approve


def claim(plan, pool="default"):
    return records.claim(Plan.objects.get(pk=plan.pk), uuid.uuid4(), worker="worker", pool=pool)


def status(plan):
    plan.refresh_from_db()
    return plan.status


def fall_silent():
    Apply.objects.update(heartbeat_at=timezone.now() - timedelta(hours=1))
    sweep()


@pytest.fixture
def queued(ci, reviewer):
    return approve(appliable_plan(ci), reviewer)


def test_of_many_workers_with_the_same_message_one_gets_the_plan(transactional_db, queued):
    def race(_):
        try:
            return claim(queued)
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert len([attempt for attempt in pool.map(race, range(6)) if attempt]) == 1


def test_a_plan_that_nobody_approved_cannot_be_claimed_even_if_its_row_says_queued(ci):
    plan = appliable_plan(ci)
    Plan.objects.update(status="queued")

    assert (claim(plan), status(plan)) == (None, "pending")


def test_a_worker_of_another_pool_cannot_claim(queued):
    assert (claim(queued, "production"), status(queued)) == (None, "queued")


def test_an_approver_who_lost_their_standing_no_longer_counts_at_the_claim(queued, reviewer):
    User.objects.filter(pk=reviewer.user.pk).update(role="auditor")

    assert (claim(queued), status(queued)) == (None, "pending")


@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        (lambda plan, admin: None, "applying"),
        (lambda plan, admin: cancel(plan, by=admin), "cancelled"),
        (lambda plan, admin: stack_changes.freeze(plan.stack, "Incident.", by=admin), "approved"),
        (lambda plan, admin: stack_changes.set_rule("*", {"approvals": 2}, by=admin), "pending"),
        (lambda plan, admin: Plan.objects.update(expires_at=timezone.now()), "expired"),
        (lambda plan, admin: fall_silent(), "approved"),
    ],
)
def test_what_happens_during_the_checks_is_seen_before_the_launch(queued, admin, meanwhile, expected):
    attempt = claim(queued)
    meanwhile(queued, admin)

    assert records.record_launch(attempt) == (expected == "applying")
    assert status(queued) == expected


def test_the_database_refuses_a_second_launch_of_one_file_and_a_second_running_apply(queued):
    attempt = claim(queued)
    records.record_launch(attempt)

    for fields in ({"finished_at": timezone.now()}, {"plan_file_hash": "other", "finished_at": None}):
        vars(attempt).update(id=None, job=uuid.uuid4(), **fields)
        with pytest.raises(IntegrityError), transaction.atomic():
            attempt.save()


def test_a_plan_that_returns_for_a_retry_gives_way_to_one_made_meanwhile(queued, ci):
    attempt = claim(queued)
    later = appliable_plan(ci)
    assert status(queued) == "applying"

    records.record_stop(attempt, records.retry("No credentials."))

    assert (status(queued), queued.superseded_by) == ("superseded", later)


def test_plans_of_one_stack_apply_in_turn(queued, ci, reviewer, django_capture_on_commit_callbacks):
    attempt = claim(queued)
    records.record_launch(attempt)
    following = approve(appliable_plan(ci), reviewer)
    assert (following.status, str(queued) in following.status_reason) == ("approved", True)

    with django_capture_on_commit_callbacks(execute=True):
        records.record_outcome(attempt, ApplyResult("applied", "Applied."), None)

    assert status(following) == "queued"


@pytest.mark.parametrize(("output", "expected"), [(0, "approved"), (100, "failed")])
def test_a_recorded_launch_can_be_retried_only_if_the_engine_never_started(queued, output, expected):
    attempt = claim(queued)
    records.record_launch(attempt)
    attempt.output_offset = output

    records.record_outcome(attempt, ApplyResult("retry", "The state lock could not be taken. Retry."), None)

    assert status(queued) == expected


def test_a_result_found_after_a_release_is_still_recorded(queued, reviewer):
    attempt = claim(queued)
    records.record_launch(attempt)
    fall_silent()
    assert status(queued) == "interrupted"
    release(queued.stack, "The machine is gone.", by=reviewer)

    records.record_outcome(attempt, ApplyResult("applied", "Applied."), None)

    assert status(queued) == "applied"


def test_output_read_twice_is_logged_once(queued):
    attempt = claim(queued)
    twin = Apply.objects.get()
    started = Progress([LogLine("info", "Creating")], [ResourceResult("a.b", "create", "running")], 10)
    for follower in (attempt, twin):
        records.record_progress(follower, started)
    records.record_progress(twin, Progress([], [ResourceResult("a.b", "create", "done", 3)], 20))

    assert [line.text for line in attempt.log.all()] == ["Creating"]
    assert list(attempt.results.values_list("state", "seconds")) == [("done", 3)]


def test_the_sweep_expires_a_plan_and_warns_once_before(ci):
    plan, now = appliable_plan(ci), timezone.now()
    Plan.objects.update(created_at=now - timedelta(hours=23), expires_at=now + timedelta(hours=1))
    sweep()
    assert (status(plan), plan.expiry_announced) == ("pending", True)

    Plan.objects.update(expires_at=now)
    sweep()

    assert status(plan) == "expired"
