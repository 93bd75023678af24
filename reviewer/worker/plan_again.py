"""One request to plan again, from its claim to the new plan. `applies/replans.py` has the server's half."""

import logging
from functools import partial

from reviewer.engine.plan_again import make_new_plan
from reviewer.engine.results import Stop
from reviewer.worker.apply import engine_request, retrying
from reviewer.worker.config import Config
from reviewer.worker.jobs import HeldJob
from reviewer.worker.protocol import Server
from reviewer.worker.verification import verify

logger = logging.getLogger(__name__)


def plan_again(server: Server, config: Config, job: HeldJob, replan_id: int) -> None:
    """Claim the request, check that the files are the approved ones, plan them, and send the new plan."""
    assignment = retrying(server.claim_replan)(job.id, replan_id)
    if assignment is None:
        return
    logger.info("Planning %s again, as job %s.", assignment.stack, job.id)
    try:
        files = verify(assignment, job, retrying(partial(server.fetch, job.id)), report=lambda check: None)
        plan_file, plan_json = make_new_plan(job, engine_request(assignment, files, config))
    except Stop as stop:
        retrying(server.stop)(job.id, stop.kind, stop.reason)
        logger.info("Job %s made no plan.", job.id)
        return
    retrying(server.planned)(job.id, plan_file, plan_json)
