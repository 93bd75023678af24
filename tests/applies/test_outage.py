"""A database that is away for longer than the workers' timeout interrupts no healthy apply."""

import time

import pytest

from tests.applies.scenes import held, let_go, post, until_launched
from tests.operations.sites import new_keys, web_site
from tests.services import Postgres
from tests.uploads import upload_of

TIMEOUT = 16


@pytest.mark.slow
def test_the_applies_of_both_kinds_of_worker_end_as_applied_and_were_never_interrupted(tmp_path):
    with Postgres() as postgres:
        env = new_keys() | {"REVIEWER_DATABASE_URL": postgres.url, "REVIEWER_WORKER_TIMEOUT_SECONDS": str(TIMEOUT)}
        with web_site(tmp_path / "site", env=env) as site:
            site.start("scheduler")
            site.start("worker")
            site.start("worker", env=site.token_worker_env("remote", "remote"))
            site.api("admin").put("/rules/remote", json={"pool": "remote"}).raise_for_status()
            projects = {stack: held("tofu", tmp_path / stack) for stack in ("local", "remote")}
            plans = [site.approve(post(site, upload_of(each, each.plan(), stack))) for stack, each in projects.items()]
            for project in projects.values():
                until_launched(project)

            postgres.stop()
            time.sleep(1.25 * TIMEOUT)
            postgres.start()
            time.sleep(0.75 * TIMEOUT)  # Time enough for the sweep to give an attempt up.
            for project in projects.values():
                let_go(project)

            assert [site.finished(plan)["status"] for plan in plans] == ["applied", "applied"]
            assert "plan.interrupted" not in site.run("audit", "export", who="auditor").stdout
