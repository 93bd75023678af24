"""Valid plans of every kind pass the checks and are applied as approved."""

import hashlib
import subprocess
import zipfile

from tests.engine.applying import submit
from tests.engine.http_backend import StateServer
from tests.engines import Project, both_engines

pytestmark = both_engines


def git(folder, *args):
    identity = ["-c", "user.name=ci", "-c", "user.email=ci@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def test_a_first_plan_with_local_and_git_modules_runs_the_files_that_were_sent(engine, tmp_path):
    module = """
        resource "terraform_data" "first" {}
        resource "terraform_data" "text" {
          input = templatefile("${path.module}/text.tpl", { id = terraform_data.first.id })
        }
    """
    remote = tmp_path / "remote"
    remote.mkdir()
    (remote / "main.tf").write_text(module)
    (remote / "text.tpl").write_text("git ${id}")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(remote, *command)
    main = f"""
        variable "size" {{}}
        variable "awkward" {{}}
        module "near" {{ source = "../../modules/near" }}
        module "far" {{ source = "git::file://{remote}" }}
        resource "terraform_data" "script" {{
          input = [var.size, var.awkward]
          provisioner "local-exec" {{ command = "../../scripts/deploy.sh > {tmp_path}/ran" }}
        }}
    """
    files = {
        "main.tf": main,
        "terraform.tfvars": 'size = "small"\nawkward = { text = "$${x} é", big = 9007199254740993, none = null }',
        "tests/main.tftest.hcl": 'run "setup" {\n module { source = "./tests/setup" }\n}',
        "tests/setup/main.tf": "",
        "../../.gitignore": ".terraform/\n",
        "../../modules/near/main.tf": module,
        "../../modules/near/text.tpl": "local ${id}",
        "../../scripts/deploy.sh": "#!/bin/sh\necho approved\n",
    }
    project = Project(engine, tmp_path, files, root="envs/prod")
    git(project.repo, "init", "-q")
    sent = submit(project, "-var=size=large")
    project.write({"../../scripts/deploy.sh": "#!/bin/sh\necho edited\n"})
    remote.rename(tmp_path / "out-of-reach")

    outcome = sent.apply()

    assert [(check.name, check.passed) for check in sent.checks] == [
        (name, True) for name in ("Engine", "Files", "State", "Plan", "Drift")
    ]
    assert (tmp_path / "ran").read_text() == "approved\n"
    assert project.values("module.near.terraform_data.text")["input"].startswith("local ")
    assert project.values("module.far.terraform_data.text")["input"].startswith("git ")
    awkward = {"text": "${x} é", "big": 9007199254740993, "none": None}
    assert project.values("terraform_data.script")["input"] == ["large", awkward]
    assert (outcome.lineage, outcome.has_resources) == (project.state()["lineage"], True)
    assert sent.results["terraform_data.script", "create"] == "done"
    assert "Apply complete! Resources: 5 added" in sent.log
    sent.job.remove()
    assert not sent.job.folder.exists()


def test_each_planning_mode_is_repeated_by_the_second_plan(engine, tmp_path):
    note = tmp_path / "note.txt"
    main = f"""
        resource "terraform_data" "each" {{ for_each = toset(["a \\"b\\"", "c"]) }}
        resource "terraform_data" "later" {{}}
        resource "local_file" "note" {{
          filename = "{note}"
          content  = "planned"
        }}
    """
    project = Project(engine, tmp_path, {"main.tf": main})
    awkward = 'terraform_data.each["a \\"b\\""]'
    narrow = ["-exclude=terraform_data.later"] if engine == "tofu" else ["-target=terraform_data.each"]
    submit(project, *narrow, *(["-target=local_file.note"] if engine == "terraform" else [])).apply()
    assert set(project.resources()) == {awkward, 'terraform_data.each["c"]', "local_file.note"}

    old = project.values(awkward)["id"]
    sent = submit(project, f"-replace={awkward}", f"-target={awkward}")
    sent.apply()
    assert project.values(awkward)["id"] != old
    assert sent.results == {(awkward, "delete"): "done", (awkward, "create"): "done"}

    note.unlink()
    submit(project, "-refresh-only").apply()
    assert set(project.resources()) == {awkward, 'terraform_data.each["c"]'}

    assert submit(project, "-destroy").apply().has_resources is False
    assert project.resources() == {}


def test_import_moved_removed_and_a_providers_last_resource_apply_with_no_files(engine, tmp_path):
    guarded = "".join(
        f"""
        resource "terraform_data" "guarded_{n}" {{
          lifecycle {{
            precondition {{
              condition     = var.size > 0
              error_message = "Too small."
            }}
          }}
        }}
        """
        for n in range(5)
    )
    kept = 'variable "size" { default = 1 }\nmodule "shared" { source = "../../shared" }\n' + guarded
    before = """
        resource "terraform_data" "old" {}
        resource "terraform_data" "forgotten" {}
        resource "null_resource" "last" {}
    """
    files = {"main.tf": kept + before, "../../shared/main.tf": 'resource "terraform_data" "inside" {}'}
    project = Project(engine, tmp_path, files, root="envs/prod").apply()
    moved_id = project.values("terraform_data.old")["id"]
    after = """
        resource "terraform_data" "new" {}
        moved {
          from = terraform_data.old
          to   = terraform_data.new
        }
        removed {
          from = terraform_data.forgotten
          lifecycle { destroy = false }
        }
        resource "terraform_data" "found" {}
        import {
          to = terraform_data.found
          id = "found-id"
        }
    """
    project.write({"main.tf": kept + after})

    submit(project, files=False).apply()

    state = project.resources()
    assert (state["terraform_data.new"]["id"], state["terraform_data.found"]["id"]) == (moved_id, "found-id")
    assert not {"terraform_data.old", "terraform_data.forgotten", "null_resource.last"} & set(state)

    # The lock file still names the provider that nothing uses any more.
    project.write({"more.tf": 'resource "terraform_data" "more" {}'})
    assert b"hashicorp/null" in (project.root / ".terraform.lock.hcl").read_bytes()
    submit(project).apply()
    assert "terraform_data.more" in project.resources()


def test_the_approved_archive_is_deployed_though_the_second_plan_rewrites_it(engine, tmp_path):
    deployed = tmp_path / "deployed.zip"
    main = f"""
        data "archive_file" "code" {{
          type        = "zip"
          source_dir  = "../src"
          output_path = "../build/code.zip"
        }}
        data "archive_file" "inline" {{
          type        = "zip"
          output_path = "inline.zip"
          source {{
            filename = "a.txt"
            content  = "a"
          }}
        }}
        resource "terraform_data" "function" {{
          provisioner "local-exec" {{ command = "cp ${{data.archive_file.code.output_path}} {deployed}" }}
        }}
        resource "terraform_data" "hashed" {{
          input = data.archive_file.inline.output_sha256
          provisioner "local-exec" {{ command = "test -s inline.zip" }}
        }}
    """
    files = {"main.tf": main, "../src/run.sh": "#!/bin/sh\necho approved\n", "../.gitignore": "build/\n*.zip\n"}
    project = Project(engine, tmp_path, files, root="infra")
    git(project.repo, "init", "-q")
    plan = project.plan()
    approved = (project.repo / "build/code.zip").read_bytes()
    project.write({"../src/run.sh": "#!/bin/sh\necho unapproved\n"})

    stop = submit(project, plan=plan, exclude=["build/"]).stopped()
    assert stop.kind == "drifted"
    assert "data.archive_file.code" in stop.reason

    submit(project, plan=plan, exclude=["inline.zip"]).apply()
    assert hashlib.sha256(deployed.read_bytes()).digest() == hashlib.sha256(approved).digest()
    assert b"echo approved" in zipfile.ZipFile(deployed).read("run.sh")


def test_an_archive_keeps_its_hash_because_files_keep_their_modes(engine, tmp_path):
    main = """
        data "archive_file" "code" {
          type        = "zip"
          source_dir  = "../src"
          output_path = "code.zip"
        }
        resource "terraform_data" "function" { input = data.archive_file.code.output_sha256 }
    """
    project = Project(engine, tmp_path, {"main.tf": main, "../src/run": "#!/bin/sh\n", "../src/a": "a"}, root="infra")
    (project.repo / "src/a").chmod(0o664)
    (project.repo / "unrelated.txt").write_text("Outside a repository, only what the plan names is sent.")

    job = submit(project).prepare()

    assert not list(job.folder.rglob("unrelated.txt"))


def test_a_named_workspace_gets_its_own_state(engine, tmp_path):
    backend = f'terraform {{\n backend "local" {{ workspace_dir = "{tmp_path}/workspaces" }}\n}}\n'
    main = 'resource "terraform_data" "a" { input = terraform.workspace }'
    project = Project(engine, tmp_path, {"main.tf": backend + main}, backend=False).init()
    project.run("workspace", "new", "staging")

    submit(project).apply(env={"TF_WORKSPACE": "other"})

    assert project.values("terraform_data.a")["input"] == "staging"
    assert [path.parent.name for path in tmp_path.rglob("workspaces/*/terraform.tfstate")] == ["staging"]


def test_a_backend_whose_address_was_not_recorded_uses_the_workers(engine, tmp_path):
    with StateServer() as server:
        files = {"main.tf": server.block + 'resource "terraform_data" "a" {}'}
        project = Project(engine, tmp_path, files, backend=False, env={"TF_HTTP_ADDRESS": server.address})
        sent = submit(project, files=False)
        del project.env["TF_HTTP_ADDRESS"]

        assert sent.stopped().kind == "retry"
        sent.apply({"TF_HTTP_ADDRESS": server.address})

        assert server.names() == {"a"}


def test_variables_that_init_itself_needs_come_from_the_plan(engine, tmp_path):
    main = 'variable "part" {\n type = string\n %s\n}\nmodule "part" { source = "./${var.part}" }\n'
    state = tmp_path / "odd-${name}.tfstate"
    files = {
        "main.tf": main % ("const = true" if engine == "terraform" else "") + 'terraform {\n backend "local" {}\n}',
        "blue/main.tf": 'resource "terraform_data" "a" {}',
    }
    project = Project(engine, tmp_path, files, backend=False, env={"TF_VAR_part": "blue"})
    sent = submit(project.init(f"-backend-config=path={state}"))

    assert sent.apply().has_resources
    assert "module.part" in state.read_text()
