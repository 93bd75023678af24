"""Six real stacks in two environments, from `reviewer run` to a browser, with both kinds of worker."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser import PHONE, assert_accessible, browser, page, screenshot, sign_in  # noqa: F401
from tests.installation import Installation
from tests.repositories import Repository

TAGGED = """
variable "name" {}
variable "size" { default = "small" }
resource "terraform_data" "this" {
  count = 2
  input = { name = "${var.name}-${count.index}", size = var.size, tags = { owner = "%s" } }
}
"""
CALL = 'module "tagged" {\n  source = "../../modules/tagged"\n  name   = "%s"\n%s}\n'
STACKS = [f"{env}/{part}" for env in ("dev", "prod") for part in ("network", "db", "app")]


def stack_table(name):
    env, part = name.split("/")
    order = [f'depends_on = ["{env}/network"]'] * (part != "network") + [f'follows = ["dev/{part}"]'] * (env == "prod")
    return "\n".join(["[[stack]]", f'name = "{name}"', f'folder = "{name}"', 'engine = "tofu"', *order, ""])


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path / "site") as site:
        site.start("worker", env=site.token_worker_env("production", "prod"))
        site.api("admin").put("/rules/prod/*", json={"pool": "prod"}).raise_for_status()
        yield site


def test_a_tag_change_takes_one_decision_then_none_and_an_extra_edit_waits(site, page, tmp_path):  # noqa: F811
    files = {f"{name}/main.tf": CALL % (name, "") for name in STACKS}
    repo = Repository(tmp_path, files | {"reviewer.toml": "\n".join(map(stack_table, STACKS))})
    repo.write({f"{name}/backend.tf": repo.backend(name) for name in STACKS})

    def run(owner, message, *args, more=None):
        repo.commit({"modules/tagged/main.tf": TAGGED % owner} | (more or {}), message)
        return json.loads(site.run("run", "--json", *args, cwd=repo.path).stdout)

    def owners():
        states = [json.loads(path.read_text()) for path in sorted(repo.states.glob("*.tfstate"))]
        return [
            each["resources"][0]["instances"][0]["attributes"]["input"]["value"]["tags"]["owner"] for each in states
        ]

    first = run("nobody", "Set up the shop")
    digests = [f"--digest={each['digest']}" for each in first["stacks"]]
    site.run("approve", "--change-set", first["id"], *digests, who="reviewer")
    assert "prod/app #" in site.run("wait", "--change-set", first["id"]).stdout

    # One page and one decision.
    tagged = run("shop", "Name the owner")
    sign_in(page, site.url, "reviewer")
    expect(page.locator(".plan-list li")).to_have_count(2)
    screenshot(page, "change-set-inbox")
    page.get_by_role("link", name="6 stacks Name the owner").click()
    card = page.locator(".change")
    expect(card).to_have_count(1)
    expect(card).to_contain_text("the same change to input on 12 terraform_data resources in 6 stacks")
    assert_accessible(page)
    screenshot(page, "change-set")
    page.get_by_role("button", name="Approve 6 plans").click()
    expect(page.locator("#order .success", has_text="Applied")).to_have_count(6)
    expect(page.locator("#status")).to_contain_text("Applied")
    assert owners() == ["shop"] * 6
    applies = {each["name"]: site.get(f"/plans/{each['plan']}/applies")["items"][-1] for each in tagged["stacks"]}
    for each in tagged["stacks"]:
        for earlier in each["depends_on"] + each["follows"]:
            assert applies[earlier]["finished_at"] <= applies[each["name"]]["started_at"]

    # With an approved preview, the merge needs no decision, but for the stack that got one more edit.
    site.api("admin").put("/rules/*", json={"carry_approvals": True}).raise_for_status()
    page.goto(run("checkout", "Hand over", "--pull-request=7", "--branch=hand-over")["url"])
    page.get_by_role("button", name="Approve 6 plans").click()
    expect(page.locator("#status")).to_contain_text("Approved")
    extra = {"prod/db/main.tf": CALL % ("prod/db", '  size   = "large"\n')}
    merged = run("checkout", "Hand over to the checkout team", more=extra)
    page.goto(merged["url"])
    expect(page.locator("#order .success", has_text="Applied")).to_have_count(5)
    assert owners() == ["checkout"] * 4 + ["shop", "checkout"]
    expect(page.locator("#same")).to_contain_text(re.compile(r"5 plans are the same.*carried to 5 plans", re.S))
    expect(page.locator(".differs")).to_contain_text("prod/db differs from its preview")
    expect(card.first).to_contain_text(re.compile(r"in prod/db\s+Only here"))
    screenshot(page, "change-set-merged")
    page.set_viewport_size(PHONE)
    screenshot(page, "change-set-phone")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.get_by_role("link", name="See what differs").click()
    expect(page.locator(".change").first).to_contain_text("large")

    # Someone writes its state in the meantime, so it stops. Planned again, it is the same, and needs no one.
    state = repo.states / "prod-db.tfstate"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"serial": 99}))
    page.goto(merged["url"])
    page.get_by_role("button", name="Approve 1 plan").click()
    expect(page.locator("#status")).to_contain_text("Applied")
    assert owners() == ["checkout"] * 6
    (last,) = [each for each in site.get(f"/change-sets/{merged['id']}")["stacks"] if each["name"] == "prod/db"]
    plan = site.get(f"/plans/{last['plan']}")
    assert plan["planned_again_from"] and plan["carried_approvals"] == ["reviewer"]
