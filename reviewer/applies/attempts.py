"""Carries one attempt from its claim to its result, or on from wherever an earlier worker left it."""

import logging
from functools import partial

from django.conf import settings

from reviewer.applies import records
from reviewer.applies.models import Apply
from reviewer.applies.verification import verified_request
from reviewer.engine.job import Job
from reviewer.engine.prepare import prepare
from reviewer.engine.results import Stop
from reviewer.plans import artifacts
from reviewer.plans.models import Artifact
from reviewer.plans.next_status import NextStatus
from reviewer.plans.statuses import Status

logger = logging.getLogger(__name__)


def carry_out(attempt: Apply, job: Job) -> None:
    """If this raises, the job's folder stays, and `take_over` finishes the record."""
    on_check = partial(records.record_check, attempt)
    try:
        request = verified_request(attempt, job.inbox(), on_check)
        prepare(job, request, on_check=on_check, should_stop=partial(_is_called_off, attempt))
    except Stop as stop:
        due = records.retry(stop.reason) if stop.kind == "retry" else NextStatus(Status(stop.kind), stop.reason)
        records.record_stop(attempt, due)
    else:
        if records.record_launch(attempt):
            job.launch(time_limit=settings.APPLY_TIME_LIMIT_SECONDS)
            _follow(attempt, job)
    logger.info("Plan %s of %s: %s", attempt.plan, attempt.plan.stack, attempt.plan.status)


def take_over(attempt: Apply, job: Job) -> None:
    """Nothing is ever launched from here."""
    if not attempt.launched_at:
        records.record_stop(attempt, records.retry(records.WORKER_LOST))
    elif not attempt.concluded:
        logger.info("Following the apply of plan %s, which %s launched.", attempt.plan, attempt.worker)
        _follow(attempt, job)


def _follow(attempt: Apply, job: Job) -> None:
    while (outcome := job.outcome()) is None:
        if Apply.objects.filter(pk=attempt.pk).exclude(cancelled_by="").exists():
            job.cancel()
        job.wait(0.5)
        _copy_output(attempt, job)
    _copy_output(attempt, job)
    errored_state = None
    if outcome.errored_state is not None:
        (path := job.inbox() / "errored.tfstate").write_bytes(outcome.errored_state)
        errored_state = artifacts.store(Artifact.Kind.ERRORED_STATE, path)
    records.record_outcome(attempt, outcome, errored_state)


def _copy_output(attempt: Apply, job: Job) -> None:
    while (progress := job.read(attempt.output_offset)).offset != attempt.output_offset:
        records.record_progress(attempt, progress)


def _is_called_off(attempt: Apply) -> bool:
    return not Apply.objects.filter(pk=attempt.pk, finished_at=None, cancelled_by="").exists()
