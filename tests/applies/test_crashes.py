"""What a real worker records when it, its supervisor or the engine dies, or is told to stop."""

import os
import signal
import subprocess

import pytest

from tests.applies.scenes import counted, held, launches, let_go, post, stack_name, until_launched
from tests.engines import both_engines
from tests.installation import Installation, eventually
from tests.uploads import upload_of


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """The web server and the scheduler. Each test starts the workers that it needs."""
    site = Installation(tmp_path_factory.mktemp("site"), env={"REVIEWER_WORKER_TIMEOUT_SECONDS": "6"})
    try:
        site.serve("web")
        site.add_cast()
        site.start("scheduler")
        yield site
    finally:
        site.__exit__()


@pytest.fixture
def site(parts):
    before = len(parts.processes)
    yield parts
    for worker in parts.processes[before:]:
        worker.kill()
        worker.wait()


def approved(site, project, stack=None):
    return site.approve(post(site, upload_of(project, project.plan(), stack or stack_name())))


def until_status(site, plan, *statuses):
    return site.until(plan, lambda now: now["status"] in statuses)


def ancestor_of_script(project, word):
    """The process above our provisioner's script whose command line has this word."""
    pid = int((project.folder / "launches").read_text().split()[0])
    while True:
        parent, command = subprocess.check_output(["ps", "-ww", "-o", "ppid=,args=", "-p", str(pid)], text=True).split(
            None, 1
        )
        if word in command and (word != "apply" or "supervisor.py" not in command):
            return pid
        pid = int(parent)
        assert pid > 1


@both_engines
def test_a_killed_worker_leaves_the_plan_interrupted_until_the_next_one_finds_the_result(site, engine, tmp_path):
    worker, project = site.start("worker"), held(engine, tmp_path)
    plan = approved(site, project)
    until_launched(project)

    worker.kill()
    until_status(site, plan, "interrupted")
    assert site.get(f"/stacks/{plan['stack_id']}")["blocked_by_plan"] == plan["id"]
    followed = site.output().count("Following job")
    site.start("worker")
    eventually(lambda: site.output().count("Following job") > followed, "the takeover")
    refused = site.api("admin").post(f"/stacks/{plan['stack_id']}/release", json={"reason": "Looks done."})
    assert (refused.status_code, "still running" in refused.text) == (409, True)
    let_go(project)

    until_status(site, plan, "applied")
    assert (list(project.resources()), launches(project)) == (["terraform_data.app"], 1)
    assert site.get(f"/stacks/{plan['stack_id']}")["blocked_by_plan"] is None


@both_engines
def test_a_killed_engine_blocks_the_stack_until_a_release_and_never_runs_again(site, engine, tmp_path):
    site.start("worker")
    project = held(engine, tmp_path)
    plan = approved(site, project)
    until_launched(project)

    os.kill(ancestor_of_script(project, "apply"), signal.SIGKILL)
    let_go(project)

    site.until(plan, lambda now: now["status"] == "interrupted" and "killed by signal 9" in now["status_reason"])
    assert site.api("reviewer").post(f"/plans/{plan['id']}/apply").status_code == 409
    assert site.run("wait", plan["id"], check=False).returncode == 5
    following = approved(site, project, plan["stack"])
    assert (following["status"], "release" in following["status_reason"]) == ("approved", True)
    release = f"/stacks/{plan['stack_id']}/release"
    assert site.api("reviewer").post(release, json={"reason": " "}).status_code == 422
    site.api("reviewer").post(release, json={"reason": "Checked by hand."}).raise_for_status()
    assert site.finished(following)["status"] == "applied"
    assert site.get(f"/plans/{plan['id']}")["status"] == "interrupted"


@both_engines
def test_cancel_interrupts_the_engine_and_the_state_is_saved(site, engine, tmp_path):
    site.start("worker")
    project = held(engine, tmp_path)
    plan = approved(site, project)
    until_launched(project)

    for _ in range(2):
        site.api("reviewer").post(f"/plans/{plan['id']}/cancel")

    ended = until_status(site, plan, "failed")
    let_go(project)
    assert "Cancelled by reviewer" in ended["status_reason"]
    assert project.state()["resources"][0]["instances"][0]["status"] == "tainted"


def test_a_worker_told_to_stop_finishes_its_apply_first(site, tmp_path):
    worker, project = site.start("worker"), held("tofu", tmp_path)
    plan = approved(site, project)
    until_launched(project)

    worker.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        worker.wait(8)
    assert site.get(f"/plans/{plan['id']}")["status"] == "applying"
    let_go(project)

    assert worker.wait(120) == 0
    assert site.get(f"/plans/{plan['id']}")["status"] == "applied"


def test_the_time_limit_stops_an_apply(site, tmp_path):
    site.start("worker", env={"REVIEWER_APPLY_TIME_LIMIT_SECONDS": "20"})
    project = held("terraform", tmp_path)

    ended = until_status(site, approved(site, project), "failed")

    let_go(project)
    assert "time limit" in ended["status_reason"]


def test_a_worker_without_the_engine_or_the_key_returns_the_plan_for_a_retry(site, tmp_path):
    project = counted("tofu", tmp_path)
    lacking = site.start("worker", "--pool", "bare", env={"PATH": str(tmp_path)})
    stack = stack_name()
    site.api("admin").put(f"/rules/{stack}", json={"pool": "bare"}).raise_for_status()
    plan = post(site, upload_of(project, project.plan(), stack))
    site.until(plan, lambda now: any("engines install opentofu" in warning for warning in now["warnings"]))

    held_back = site.finished(site.approve(plan))
    assert (held_back["status"], "not installed" in held_back["status_reason"]) == ("approved", True)
    assert site.run("wait", plan["id"], check=False).returncode == 7

    for worker, env, expected in [(lacking, {"REVIEWER_ARTIFACT_KEYS": "ab" * 32}, "approved"), (None, {}, "applied")]:
        worker = worker or site.processes[-1]
        worker.terminate()
        worker.wait()
        site.start("worker", "--pool", "bare", env=env)
        site.run("apply", plan["id"], who="reviewer")
        ended = site.finished(plan)
        assert ended["status"] == expected
        assert ("REVIEWER_ARTIFACT_KEYS" in ended["status_reason"]) == bool(env)
    assert launches(project) == 1


def test_a_stack_bound_to_a_pool_waits_for_that_pool_while_others_apply_in_parallel(site, tmp_path):
    site.start("worker")
    stack = stack_name()
    site.api("admin").put(f"/rules/{stack}", json={"pool": "production"}).raise_for_status()
    production = counted("tofu", tmp_path / "production")
    bound = approved(site, production, stack)
    others = [held(engine, tmp_path / engine) for engine in ("terraform", "tofu")]
    plans = [approved(site, project) for project in others]

    for project in others:
        until_launched(project)
    for project, plan in zip(others, plans, strict=True):
        let_go(project)
        until_status(site, plan, "applied")
    waiting = site.get(f"/plans/{bound['id']}")
    assert (waiting["status"], launches(production)) == ("queued", 0)
    assert "No worker is running in the pool production" in waiting["warnings"][-1]

    site.start("worker", "--pool", "production")
    until_status(site, bound, "applied")
