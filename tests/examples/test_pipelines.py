"""The example pipelines: linted, and their own commands run against a real server, worker and engine."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from tests.engines import Project
from tests.installation import Installation
from tests.jobs import Job, copy_example, shell_blocks
from tests.programs import CHECKOUT, program

EXAMPLES = CHECKOUT / "examples"
APP = 'variable "size" { default = 1 }\nresource "terraform_data" "app" { input = var.size }\n'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("site")) as running:
        yield running


def test_the_github_workflows_pass_actionlint(tmp_path):
    shutil.copytree(EXAMPLES / "github-actions", tmp_path / ".github/workflows")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    result = subprocess.run([program("actionlint")], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def github(task):
    steps = yaml.safe_load((EXAMPLES / "github-actions/environment.yml").read_text())["jobs"]["run"]["steps"]
    runs = [step["run"] for step in steps if step.get("name") == "Initialise" or task in step.get("if", "")]
    return "\n".join(runs)


def gitlab(task):
    jobs = yaml.safe_load((EXAMPLES / "gitlab-ci/.gitlab-ci.yml").read_text())
    return "\n".join([jobs[".terraform"]["before_script"][-1], *(jobs.get(task) or jobs[f".{task}"])["script"]])


def azure(task):
    [job] = yaml.safe_load((EXAMPLES / "azure-pipelines/environment.yml").read_text())["jobs"]
    return f"TASK={task}\n{job['steps'][-1]['bash']}"


@pytest.mark.parametrize(("script", "environment"), [(github, "dev"), (gitlab, "qa"), (azure, "prod")])
def test_each_pipeline_previews_deploys_and_checks_an_environment(site, tmp_path, script, environment):
    state, stack, env = tmp_path / "state.json", f"{environment}/app", {"ENVIRONMENT": environment}
    files = {
        "main.tf": APP + 'terraform {\n  backend "local" {}\n}\n',
        f"environments/{environment}.tfvars": "size = 3\n",
        f"environments/{environment}.tfbackend": f"path = {json.dumps(str(state))}\n",
    }
    root = Project("terraform", tmp_path, files, root="infra", backend=False).root
    Job(site, script("preview"), root, env).exits(0)
    with Job(site, script("deploy"), root, env) as job:
        job.prints("Status: pending")
        deployment, preview = site.get("/plans", stack=stack)["items"]
        site.approve(deployment)
        job.exits(0)
    assert (preview["speculative"], deployment["speculative"]) == (True, False)
    assert json.loads(state.read_text())["resources"][0]["instances"][0]["attributes"]["input"]["value"] == 3
    assert "is clean" in Job(site, script("drift"), root, env).exits(0).output


def test_the_other_azure_files_name_only_tasks_that_the_template_has():
    folder = EXAMPLES / "azure-pipelines"
    tasks = yaml.safe_load((folder / "environment.yml").read_text())["parameters"][1]["values"]
    branches = yaml.safe_load((folder / "azure-pipelines.yml").read_text())["stages"]
    stages = [stage for branch in branches for stages in branch.values() for stage in stages]
    jobs = [job for part in (*stages, yaml.safe_load((folder / "drift.yml").read_text())) for job in part["jobs"]]
    assert [(job["parameters"]["task"], job["parameters"]["environment"]) for job in jobs] == [
        (task, environment) for task in tasks for environment in ("dev", "qa", "prod")
    ]


def test_curl_alone_submits_a_plan_that_a_worker_applies(site, tmp_path):
    program("curl"), program("jq")
    source = 'resource "terraform_data" "app" { input = file("../size.txt") }'
    project = Project("terraform", tmp_path, {"main.tf": source, "../size.txt": "3"}, root="infra")
    commit = "git init -q .. && git add .. && git -c user.name=author -c user.email=author@example.com commit -qm Add"
    script = f"{commit}\nterraform init\nterraform plan -out=tfplan\n{EXAMPLES}/curl/submit.sh curl"
    with Job(site, script, project.root) as job:
        site.approve(job.pending_plan(site, "curl"))
        job.exits(0)
    assert project.values("terraform_data.app")["output"] == "3"


def test_a_terragrunt_unit_is_applied_by_a_worker_that_runs_no_terragrunt(site, tmp_path):
    folder = copy_example("terragrunt", tmp_path)
    subprocess.run(["git", "init", "-q", folder], check=True)
    [script] = shell_blocks(folder / "README.md")
    env = {"PATH": os.pathsep.join([site.env["PATH"], str(program("terragrunt").parent)])}
    with Job(site, script, folder, env) as job:
        site.approve(job.pending_plan(site, "examples/terragrunt"))
        assert job.exits(0).stdout.strip().endswith('"shop has 3 replicas"')


def test_a_terragrunt_unit_never_applies_a_mock_or_an_old_output_of_its_dependency(site, tmp_path):
    folder = copy_example("terragrunt", tmp_path)
    unit = (folder / "live/app/terragrunt.hcl").read_text()
    (folder / "live/web").mkdir()
    dependency = 'dependency "app" {\n config_path = "../app"\n mock_outputs = { summary = "mock" }\n}\n'
    (folder / "live/web/terragrunt.hcl").write_text(
        dependency + unit.replace('"shop"', "dependency.app.outputs.summary")
    )
    env = {"PATH": os.pathsep.join([site.env["PATH"], str(program("terragrunt").parent)])}

    def submit(name, options=""):
        script = "terragrunt plan -out=tfplan\nterragrunt exec --in-download-dir -- reviewer submit tfplan "
        script += f"--stack units/{name} {options}"
        with Job(site, script, folder / "live" / name, env) as job:
            job.exits(0)
        return site.get("/plans", stack=f"units/{name}")["items"][0]

    app, web = submit("app"), submit("web", "--depends-on units/app")
    site.approve(web)
    site.approve(app)
    ended = site.finished(web)
    assert (ended["status"], "outputs of units/app" in ended["status_reason"]) == ("stale", True)

    web = submit("web")
    site.approve(web)
    assert site.finished(web)["status"] == "applied"
    assert "shop has 3 replicas has 3 replicas" in (folder / "live/web/terraform.tfstate").read_text()
