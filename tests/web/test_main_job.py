"""The main job as people do it: a real installation, engine and worker, and Chromium."""

import pytest
from playwright.sync_api import expect

from tests.browser import assert_accessible, screenshot, sign_in
from tests.engines import Project, both_engines
from tests.installation import Installation

BEFORE = """
resource "terraform_data" "database" {
  triggers_replace = "15"
}
resource "terraform_data" "cache" {}
resource "terraform_data" "web" {
  input = "1.0"
}
"""
AFTER = """
variable "password" {
  sensitive = true
  default   = "CANARY-database-password"
}
resource "terraform_data" "database" {
  triggers_replace = "17"
  input            = var.password
  provisioner "local-exec" {
    command = "./restore.sh"
  }
}
resource "terraform_data" "web" {
  input      = "2.0"
  depends_on = [terraform_data.database]
}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("site")) as installation:
        yield installation


def review(site, page, engine, folder, script):
    """Plans the change, submits it, then acknowledges and approves it in the browser."""
    project = Project(engine, folder, {"main.tf": BEFORE}).apply()
    project.write({"main.tf": AFTER, "restore.sh": f"#!/bin/sh\n{script}\n"})
    plan = site.submit(project, project.plan(), f"prod/{folder.name}", "--title", "Upgrade the database")
    sign_in(page, site.url, "reviewer")
    page.get_by_role("link", name=plan["stack"]).click()
    expect(page.locator(".change.destructive")).to_have_count(2)
    assert "CANARY" not in page.content()
    page.get_by_label("I accept that this resource is destroyed").check()
    page.get_by_label("I accept that this resource is replaced").check()
    page.get_by_role("button", name="Approve and apply").click()
    return project, plan


def result_of(page, name):
    return page.locator(".results li", has_text=f"terraform_data.{name}")


@both_engines
def test_a_submitted_plan_is_approved_watched_and_found_by_an_auditor(site, page, engine, tmp_path):
    wait = f"for i in $(seq 3000); do [ -e {tmp_path}/go ] && exit; sleep 0.1; done"
    project, plan = review(site, page, engine, tmp_path, wait)
    expect(page.get_by_role("log")).to_contain_text("terraform_data.database: Creating")
    expect(result_of(page, "database")).to_contain_text("Running")
    expect(result_of(page, "web")).to_contain_text("Waiting")
    screenshot(page, "applying")
    (tmp_path / "go").touch()
    expect(page.locator("#status")).to_contain_text("Applied")
    expect(page.locator(".results h2")).to_contain_text("3 done")
    assert page.locator("#log div").all_text_contents() == [line["text"] for line in log_lines(site, plan)]

    assert project.resources().keys() == {"terraform_data.database", "terraform_data.web"}
    assert project.values("terraform_data.web")["output"] == "2.0"
    assert project.values("terraform_data.database")["triggers_replace"] == "17"

    sign_in(page, site.url, "auditor")
    page.get_by_role("link", name="History").click()
    page.locator(f'main a[href^="/plans/{plan["id"]}/"]').first.click()
    expect(page.locator("main")).to_contain_text(plan["stack"])
    expect(page.locator("main")).to_contain_text("reviewer")
    page.goto(f"{plan['url']}source/")
    expect(page.locator("main")).to_contain_text("restore.sh")
    assert "CANARY" not in page.content()


def log_lines(site, plan):
    return site.get(f"/plans/{plan['id']}/log", limit=1000)["items"]


@pytest.mark.everyday
def test_a_failed_apply_shows_what_was_done_what_failed_and_what_never_started(site, page, tmp_path):
    _, plan = review(site, page, "tofu", tmp_path, "echo 'No <b>snapshot</b>'; exit 1")
    expect(page.locator("#status")).to_contain_text("Failed")
    expect(result_of(page, "cache")).to_contain_text("Done")
    expect(result_of(page, "database")).to_contain_text("Destroyed, and creating it again failed")
    expect(result_of(page, "database")).to_contain_text("It exists, but is tainted")
    expect(result_of(page, "web")).to_contain_text("Never started")
    expect(page.get_by_role("log")).to_contain_text("No <b>snapshot</b>")
    screenshot(page, "failed")
    assert_accessible(page)
    page.goto(f"{plan['url']}source/")
    assert_accessible(page)
