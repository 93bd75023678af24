"""Rules from a file, a policy, reports and the new ways to approve, with a real server, engine and browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser import PHONE, assert_accessible, chromium, new_page, screenshot, sign_in
from tests.engines import Project
from tests.installation import Installation

pytestmark = pytest.mark.slow

RULES = """
rules:
  dev/*: {auto_approve: harmless, branches: [main], emergency_teams: [on-call]}
policies:
  budget: {stacks: [dev/*], path: budget.rego}
"""
BUDGET = """package main

deny contains sprintf("%s adds %v a month", [address, amount]) if {
	some address, amount in data.reviewer.cost.resources
	amount > 100
}
"""
ON_CALL = """
from reviewer.accounts.models import Team, User
Team.objects.create(name="on-call").members.add(User.objects.get(username="reviewer"))
"""
SOURCE = 'variable "size" {}\n\nresource "terraform_data" "db" {\n  input = var.size\n}\n'
PLACE = {"physicalLocation": {"artifactLocation": {"uri": "main.tf"}, "region": {"startLine": 4}}}
RESULT = {"ruleId": "DB-1", "level": "error", "message": {"text": "It has no backups."}, "locations": [PLACE]}


def reports(folder, change):
    priced = {"totalMonthlyCost": str(change), "resources": [{"name": "terraform_data.db", "monthlyCost": str(change)}]}
    before = {"totalMonthlyCost": "0", "resources": [{"name": "terraform_data.db"}]}
    cost = {"currency": "USD", "projects": [{"pastBreakdown": before, "breakdown": priced, "diff": priced}]}
    scan = {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "Scanner"}}, "results": [RESULT] * (change > 9)}]}
    (folder / "cost.json").write_text(json.dumps(cost))
    (folder / "scan.sarif").write_text(json.dumps(scan))
    return "--report", folder / "cost.json", "--report", folder / "scan.sarif"


def test_a_rule_applies_one_plan_and_a_denied_hotfix_takes_an_exception_and_an_emergency_approval(tmp_path, opa):
    project = Project("tofu", tmp_path, {"main.tf": SOURCE})
    with Installation(tmp_path / "site", env={"REVIEWER_OPA": opa}) as site:
        site.run("manage", "shell", "-v0", "-c", ON_CALL)
        (tmp_path / "rules.yaml").write_text(RULES)
        (tmp_path / "budget.rego").write_text(BUDGET)
        assert "+auto_approve: harmless" in site.run("rules", "apply", tmp_path / "rules.yaml", who="admin").stdout

        first = site.submit(
            project, project.plan("-var=size=1"), "dev/app", "--branch=main", "--wait", *reports(tmp_path, 5)
        )
        assert (first["status"], first["approved_by"]) == ("applied", ["rule dev/*"])

        saved = project.plan("-var=size=2")
        hotfix = site.submit(project, saved, "dev/app", "--branch=hotfix", *reports(tmp_path, 250))
        site.until(hotfix, lambda now: "denies it" in now["status_reason"])
        offline = site.run(
            "show",
            saved,
            "-C",
            project.root,
            "--policy",
            tmp_path / "budget.rego",
            "--format=json",
            *reports(tmp_path, 250),
            check=False,
        )
        online, offline = site.get(f"/plans/{hotfix['id']}/assessment")["policies"][0], json.loads(offline.stdout)
        assert online["denials"] == offline["policy"]["denials"]

        (tmp_path / "rules.yaml").write_text(site.run("rules", "export", who="auditor").stdout.replace("> 100", "> 1"))
        tried = site.run("rules", "apply", tmp_path / "rules.yaml", "--dry-run", who="admin").stdout
        assert "terraform_data.db adds 5 a month" in tried and "Nothing was changed" in tried

        with chromium() as browser, new_page(browser) as page:
            in_the_browser(page, site, hotfix)
        done = site.finished(hotfix)
        assert (done["status"], done["approved_by"]) == ("applied", ["reviewer"])
        assert project.values("terraform_data.db")["input"] == "2"

        refused = site.run("drift", "--stack=dev/app", "-C", project.root, "--engine=tofu", "--unmanaged", check=False)
        assert refused.returncode == 1 and "OpenTofu cannot" in refused.stderr


def in_the_browser(page, site, plan):
    sign_in(page, site.url, "admin")
    page.goto(f"{site.url}/settings/policies/")
    page.get_by_role("link", name="budget").click()
    page.get_by_role("button", name="Try it on recent plans").click()
    expect(page.get_by_label("Trial")).to_contain_text("1 of the last 2 plans")
    screenshot(page, "policy-form")

    page.goto(plan["url"])
    card = page.locator("#card-0")
    for text in ("terraform_data.db adds 250 a month", "+250.00 USD a month", "New, high It has no backups."):
        expect(card).to_contain_text(text)
    assert_accessible(page)
    screenshot(page, "denied")
    page.get_by_role("link", name="Reports").click()
    screenshot(page, "reports")
    page.get_by_role("link", name="See the policies").click()
    page.get_by_label("Why this one plan may pass").fill("Agreed for the incident.")
    screenshot(page, "policies")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Grant an exception").click()
    expect(page.locator("#policies")).to_contain_text("admin granted an exception")

    sign_in(page, site.url, "reviewer")
    page.goto(plan["url"])
    page.get_by_role("link", name="Emergency approval").click()
    page.set_viewport_size(PHONE)
    page.get_by_label("Why this cannot wait").fill("The shop is down.")
    assert_accessible(page)
    screenshot(page, "emergency")
    page.get_by_role("button", name="Approve in an emergency").click()
    expect(page.locator("#status")).to_contain_text("Applied")
    screenshot(page, "emergency-applied")
