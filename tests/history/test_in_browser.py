"""An auditor in Chromium, after real applies."""

import re

import pytest

from tests.applies.scenes import post
from tests.browser import PHONE, assert_accessible, browser, page, screenshot, sign_in  # noqa: F401
from tests.engines import Project, both_engines
from tests.installation import Installation
from tests.uploads import upload_of

BEFORE = """
resource "terraform_data" "orders_database" { input = "orders" }
resource "terraform_data" "server" { triggers_replace = 1 }
resource "terraform_data" "setting" { input = 1 }
resource "terraform_data" "old_name" {}
resource "terraform_data" "handed_over" {}
"""
AFTER = """
resource "terraform_data" "server" { triggers_replace = 2 }
resource "terraform_data" "setting" { input = 2 }
resource "terraform_data" "new_name" {}
moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}
removed {
  from = terraform_data.handed_over
  lifecycle { destroy = false }
}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("site")) as running:
        rule = {"destructive_approvals": 2, "protected": ["aws_kms_key.*"]}
        running.api("admin").put("/rules/prod/*", json=rule).raise_for_status()
        yield running


def look_at(page, name):  # noqa: F811
    assert_accessible(page)
    screenshot(page, name)
    size = page.viewport_size
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    screenshot(page, f"{name}-phone")
    page.set_viewport_size(size)


@both_engines
def test_an_auditor_finds_who_approved_destroying_a_database_and_prints_the_evidence(site, page, engine, tmp_path):  # noqa: F811
    stack, project = f"prod/{engine}", Project(engine, tmp_path, {"main.tf": BEFORE})
    project.apply()
    project.write({"main.tf": AFTER})
    plan = post(site, upload_of(project, project.plan(), stack))
    site.approve(plan)
    site.approve(plan, "second-reviewer")
    assert site.finished(plan)["status"] == "applied"

    sign_in(page, site.url, "auditor")
    page.get_by_role("link", name="History").click()
    page.get_by_label("Stack").fill(stack)
    page.get_by_label("Destructive").check()
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("img", name=re.compile("^1 apply from")).wait_for()
    look_at(page, "history")

    page.get_by_role("link", name="Event log").click()
    page.get_by_text("Passed every check").first.click()
    look_at(page, "history-events")

    page.get_by_role("link", name="Find a resource").click()
    page.get_by_label("Address, or a part of it").fill("database")
    page.get_by_role("button", name="Find").click()
    row = page.get_by_role("row", name=stack)
    assert re.search(r"delete.*orders_database.*Applied.*reviewer, second-reviewer", row.inner_text(), re.S)
    look_at(page, "history-resource")

    row.get_by_role("link", name="Evidence").click()
    results = page.locator("table", has_text="The engine reported").locator("tbody tr")
    results.first.wait_for()
    assert {re.sub(r"\s+", " ", text).strip() for text in results.all_inner_texts()} == {
        "terraform_data.orders_database − delete delete done As planned",
        "terraform_data.server ∓ replace delete done, create done As planned",
        "terraform_data.setting ~ update update done As planned",
        "terraform_data.new_name → state only move done As planned",
        "terraform_data.handed_over ⊘ forget forget done As planned",
    }
    assert "1, or 2 for a destructive plan" in page.inner_text("main")
    look_at(page, "evidence")
    for name, shown in (("The diff they saw", "orders_database"), ("The log", "Destroying")):
        assert shown in page.request.get(site.url + page.get_by_role("link", name=name).get_attribute("href")).text()

    page.emulate_media(media="print", color_scheme="dark")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins.
    assert not page.get_by_role("button", name="Print").is_visible()
    assert page.evaluate("[...document.querySelectorAll('table')].every(each => each.offsetWidth <= 688)")
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "light"
    screenshot(page, "evidence-printed")
