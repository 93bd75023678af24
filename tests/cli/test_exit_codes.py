"""The client commands and their exit codes, against a real server, worker and engine."""

import json
import os
import pty
import subprocess

import pytest

from tests.engines import Project
from tests.installation import Installation
from tests.jobs import Job

APP = """
variable "v" { default = "one" }
resource "terraform_data" "app" { triggers_replace = var.v }
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture
def project(tmp_path):
    return Project("terraform", tmp_path, {"main.tf": APP})


def run(site, *args, who="ci", **options):
    result = site.run(*args, "--json", who=who, check=False, **options)
    return result.returncode, json.loads(result.stdout), result.stderr


def submit(site, project, stack, *args, plan=None, **options):
    return run(site, "submit", plan or project.plan(), "--stack", stack, "-C", project.root, *args, **options)


def test_a_plan_goes_from_submit_through_a_server_restart_to_applied(site, project, tmp_path):
    saved, summary = project.plan(), tmp_path / "summary.md"
    github = {"GITHUB_ACTIONS": "true", "GITHUB_REF": "refs/heads/main", "GITHUB_STEP_SUMMARY": str(summary)}
    code, plan, _ = submit(site, project, "ok", "--timeout", 0, "--title", "First", plan=saved, env=github)
    assert (code, plan["status"], plan["branch"], plan["title"]) == (6, "pending", "main", "First")
    assert plan["url"] in summary.read_text()

    with Job(site, ["submit", saved, "--stack", "ok", "--wait", "--json"], project.root) as job:
        job.prints("Status: pending")
        site.server.terminate()
        site.server.wait(60)
        job.prints("Still waiting")
        site.server = site.serve()
        assert run(site, "approve", plan["id"], "--digest", plan["digest"])[0] == 1
        assert run(site, "approve", plan["id"], "--digest", plan["digest"], who="reviewer")[0] == 0
        done = json.loads(job.exits(0).stdout)
    assert (done["id"], done["status"], done["approved_by"]) == (plan["id"], "applied", ["reviewer"])
    assert "| terraform_data.app: Creat" in job.output
    assert project.values("terraform_data.app")["triggers_replace"] == "one"

    code, plan, _ = submit(site, project, "ok", "--wait")
    assert (code, plan["status"]) == (0, "no_changes")


def test_a_plan_that_is_superseded_rejected_or_cancelled_exits_3(site, project):
    first, second = (site.submit(project, project.plan("-var", f"v={v}"), "withdrawn") for v in "ab")
    assert run(site, "reject", second["id"], "--comment", "Not now", who="reviewer")[0] == 0
    third = site.submit(project, project.plan(), "withdrawn")
    assert run(site, "cancel", third["id"])[0] == 0
    endings = [run(site, "wait", plan["id"])[:2] for plan in (first, second, third)]
    assert [(code, plan["status"]) for code, plan in endings] == [(3, "superseded"), (3, "rejected"), (3, "cancelled")]
    assert run(site, "status", second["id"])[:2] == (0, endings[1][1])


def test_a_stale_plan_exits_4(site, project):
    plan = site.submit(project, project.apply().plan("-var", "v=two"), "stale")
    project.apply(None, "-var", "v=three")
    site.approve(plan)
    code, plan, _ = run(site, "wait", plan["id"])
    assert (code, plan["status"]) == (4, "stale")


def test_a_failed_apply_exits_5_and_so_does_an_errored_plan(site, project):
    project.write({"main.tf": 'resource "terraform_data" "a" {\n provisioner "local-exec" { command = "exit 1" }\n}'})
    plan = site.approve(site.submit(project, project.plan(), "failing"))
    assert run(site, "wait", plan["id"])[0] == 5
    project.write({"main.tf": APP + 'output "a" {\n value = tonumber(var.v)\n}'})
    code, plan, _ = submit(site, project, "failing", "--wait", "--gate", plan=project.plan(check=False))
    assert (code, plan["status"]) == (5, "failed")


def test_a_plan_that_cannot_start_exits_7_until_it_is_retried(site, project):
    plan = site.submit(project, project.apply().plan("-var", "v=two"), "retry")
    state = project.state_path.read_bytes()
    project.state_path.write_text("unreadable")
    site.approve(plan)
    assert run(site, "wait", plan["id"])[0] == 7
    assert run(site, "wait", plan["id"], "--gate")[0] == 0
    project.state_path.write_bytes(state)
    code, plan, _ = run(site, "apply", plan["id"], "--wait", who="reviewer")
    assert (code, plan["status"]) == (0, "applied")


def test_the_gate_refuses_an_excluded_branch_and_waits_out_a_freeze(site, tmp_path):
    site.api("admin").put("/rules/gated", json={"branches": ["main"], "apply_on_approval": False}).raise_for_status()
    project = Project("tofu", tmp_path, {"main.tf": 'resource "terraform_data" "a" {}'})
    excluded = site.approve(site.submit(project, project.plan(), "gated", "--branch", "feature"))
    refused = site.run("wait", excluded["id"], "--gate", check=False)
    assert (refused.returncode, "only plans from main" in refused.stdout) == (1, True)

    project.write({"main.tf": 'resource "terraform_data" "b" {}'})
    plan = site.approve(site.submit(project, project.plan(), "gated", "--branch", "main"))
    for act, code in [("freeze", 6), ("unfreeze", 0)]:
        site.api("admin").post(f"/stacks/{plan['stack_id']}/{act}", json={"reason": "Year end"}).raise_for_status()
        assert run(site, "wait", plan["id"], "--gate", "--timeout", "0")[0] == code


def test_waiting_on_a_plan_that_cannot_be_applied_exits_1_unless_it_is_a_gate(site, tmp_path):
    project = Project("tofu", tmp_path, {"main.tf": APP}, backend=False)
    code, plan, said = submit(site, project, "local", "--wait")
    assert (code, plan["status"]) == (1, "pending")
    assert "WILL NOT BE APPLIED" in said and "init -migrate-state" in said
    site.approve(plan)
    assert [run(site, "wait", plan["id"], *gate)[0] for gate in ([], ["--gate"])] == [1, 0]


def test_a_branch_that_the_rules_do_not_allow_is_said_loudly(site, project):
    site.api("admin").put("/rules/guarded", json={"branches": ["main"]}).raise_for_status()
    code, plan, said = submit(site, project, "guarded", "--branch", "feature")
    assert (code, plan["appliable"]) == (0, False)
    assert "WILL NOT BE APPLIED. It is from the branch feature" in said and "Merge, then plan again." in said


def test_a_file_that_is_no_plan_exits_1_and_stores_nothing(site, project):
    saved = project.apply().plan()
    saved.write_bytes(saved.read_bytes()[:200])
    for path, cause in ((project.state_path, "state"), (saved, "damaged"), ("absent", "no file absent")):
        code, reply, _ = submit(site, project, "refused", plan=path)
        assert code == 1 and cause in reply["detail"]
    assert site.get("/stacks", name="refused")["items"] == []


def test_a_terminal_shows_the_review_and_asks_before_approving(site, project):
    plan = site.submit(project, project.apply().plan("-var", "v=two"), "asked")

    def answer(keys):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, keys)
        env = site.env | {"REVIEWER_TOKEN": site.tokens["reviewer"]}
        command = [*site.command, "approve", str(plan["id"])]
        result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, env=env, timeout=600)
        os.close(keyboard)
        os.close(terminal)
        return result

    declined = answer(b"n\n")
    assert declined.returncode == 1 and '"one" -> "two"' in declined.stdout
    assert site.get(f"/plans/{plan['id']}")["status"] == "pending"
    assert answer(b"y\ny\n").returncode == 0
    assert site.finished(plan)["status"] == "applied"
