"""Rules, roles and single sign-on in Chromium, on a real installation with a real worker."""

import csv
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser import DESKTOP, PHONE, assert_accessible, screenshot, sign_in
from tests.engines import Project
from tests.identity_provider import CLIENT_ID, CLIENT_SECRET, IdentityProvider
from tests.installation import PASSWORD, Installation
from tests.web.test_account import code_for

APP = 'resource "terraform_data" "app" {}\n'
DATABASE = 'resource "terraform_data" "orders_db" {}\n'


@pytest.fixture(scope="module")
def provider():
    with IdentityProvider() as running:
        yield running


@pytest.fixture(scope="module")
def site(tmp_path_factory, provider):
    oidc = {"ISSUER": provider.url, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": CLIENT_SECRET, "NAME": "Example ID"}
    oidc |= {"REVIEWER_GROUPS": "engineers, contractors"}
    env = {f"REVIEWER_OIDC_{name}": value for name, value in oidc.items()}
    with Installation(tmp_path_factory.mktemp("access"), env=env) as running:
        yield running


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def inspect(page, name):
    page.wait_for_load_state()
    assert_accessible(page)
    screenshot(page, name)
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
    screenshot(page, f"{name}-phone")
    page.set_viewport_size(DESKTOP)


def test_a_destructive_production_plan_needs_two_people_other_than_its_author_and_an_auditor_finds_it(
    site, page, tmp_path
):
    sign_in(page, site.url, "admin")
    page.goto(f"{site.url}/settings/rules/new/")
    page.get_by_label("Stack or pattern").fill("prod/*")
    page.get_by_label("Approvals for a destructive or large plan").fill("2")
    inspect(page, "rule")
    click(page, "Save")
    page.get_by_label("Stack name").fill("prod/orders")
    click(page, "Show")
    expect(page.get_by_role("row", name="Approvals for a destructive or large plan 2 prod/*")).to_be_visible()
    inspect(page, "rules")

    project = Project("tofu", tmp_path, {"main.tf": APP + DATABASE}).apply()
    project.write({"main.tf": APP})
    plan = site.submit(project, project.plan(), "prod/orders", "--author", "admin@example.com")
    page.goto(plan["url"])
    expect(page.get_by_text("You are this plan's author")).to_be_visible()
    expect(page.get_by_text("Can approve: reviewer and second-reviewer")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    decision = {"verdict": "approve", "digest": plan["digest"], "acknowledged": plan["to_acknowledge"]}
    assert site.api("admin").post(f"/plans/{plan['id']}/decisions", json=decision).status_code == 403

    for who, lacking in [("reviewer", "Needs 2 approvals"), ("second-reviewer", "Needs 1 more approval")]:
        sign_in(page, site.url, who)
        page.goto(plan["url"])
        expect(page.get_by_text(lacking).first).to_be_visible()
        assert "terraform_data.orders_db" in project.resources()
        page.get_by_label("I accept that this resource is destroyed").check()
        with page.expect_navigation():
            page.get_by_role("button", name="Approve").click()
    assert site.finished(plan)["status"] == "applied"
    assert list(project.resources()) == ["terraform_data.app"]

    sign_in(page, site.url, "auditor")
    click(page, "History", "link")
    click(page, "Find a resource", "link")
    page.fill("[name=address]", "terraform_data.orders_db")
    click(page, "Find")
    expect(page.get_by_role("row").last).to_contain_text(re.compile(r"Applied.*reviewer.*second-reviewer", re.S))
    with page.expect_download() as download:
        click(page, "Export CSV")
    (row,) = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["address"], row["action"], row["status"]) == ("terraform_data.orders_db", "delete", "applied")
    assert (row["approved_by"], row["digest"]) == ("reviewer, second-reviewer", plan["digest"])
    click(page, "Event log", "link")
    with page.expect_download() as download:
        click(page, "Export signed history", "link")
    assert plan["digest"] in download.value.path().read_text()
    site.run("audit", "verify", download.value.path())


def test_single_sign_on_puts_a_newcomer_in_the_team_that_an_admin_mapped_to_their_group(site, page, provider):
    sign_in(page, site.url, "admin")
    page.goto(f"{site.url}/settings/teams/new/")
    page.get_by_label("Name", exact=True).fill("payments")
    page.get_by_label("Stacks to approve").fill("prod/payments/*\ndev/*")
    page.get_by_label("Single sign-on groups").fill("contractors")
    inspect(page, "team")
    click(page, "Save")
    inspect(page, "teams")
    click(page, "Sign out")

    claims = {"sub": "1", "preferred_username": "contractor", "email": "contractor@example.com", "email_verified": True}
    provider.describe(**claims, groups=["sales"])
    inspect(page, "sign-in")
    click(page, "Continue with Example ID")
    expect(page.get_by_text("None of your groups")).to_be_visible()
    inspect(page, "sign-in-refused")
    provider.describe(**claims, groups=["contractors"])
    page.goto(f"{site.url}/settings/")
    click(page, "Continue with Example ID")
    expect(page.locator(".facts")).to_contain_text(re.compile(r"contractor.*Reviewer.*payments.*your teams", re.S))


def test_an_invited_person_chooses_a_password_adds_a_second_factor_and_makes_a_token(site, page):
    sign_in(page, site.url, "admin")
    page.goto(f"{site.url}/settings/people/new/")
    page.get_by_label("User name").fill("second-auditor")
    page.get_by_label("Auditor:").check()
    inspect(page, "person-new")
    click(page, "Add")
    link = page.locator(".copyable pre").inner_text()
    click(page, "Done", "link")
    inspect(page, "people")
    click(page, "second-auditor", "link")
    inspect(page, "person")
    click(page, "Tokens", "link")
    inspect(page, "tokens")
    click(page, "Sign out")

    page.goto(link)
    for field in page.get_by_label("New password").all():
        field.fill(PASSWORD)
    inspect(page, "choose-password")
    click(page, "Set password")
    sign_in(page, site.url, "second-auditor")
    click(page, "Settings", "link")
    inspect(page, "account")
    click(page, "Turn on", "link")
    page.get_by_label("Password").fill(PASSWORD)
    click(page, "Continue")
    secret = page.locator(".copyable pre").inner_text()
    inspect(page, "second-factor")
    page.fill("[name=code]", code_for(secret))
    click(page, "Turn on")
    recovery_code = page.locator(".recovery-codes pre").inner_text().split()[0]
    inspect(page, "recovery-codes")
    click(page, "Sign out")

    page.goto(f"{site.url}/settings/tokens/new/")
    page.fill("[name=login]", "second-auditor")
    page.fill("[name=password]", PASSWORD)
    click(page, "Sign in")
    page.fill("[name=code]", recovery_code)
    inspect(page, "code")
    click(page, "Sign in")
    page.get_by_label("Name", exact=True).fill("laptop")
    click(page, "Make token")
    site.tokens["second-auditor"] = page.locator(".copyable pre").first.inner_text()
    inspect(page, "token")
    assert site.api("second-auditor").get("/rules").status_code == 200


def test_wrong_passwords_pause_sign_in_until_a_command_beside_the_server_replaces_the_password(site):
    site.run("admin", "add-user", "guessed-at", "--role", "auditor", "--password-stdin", stdin=PASSWORD)

    def attempt(password):
        with httpx.Client(base_url=site.url, timeout=60) as client:
            token = client.get("/accounts/login/").cookies["csrftoken"]
            form = {"login": "guessed-at", "password": password, "csrfmiddlewaretoken": token}
            return client.post("/accounts/login/", data=form).status_code

    assert [attempt(password) for password in [*"abcde", PASSWORD]] == [200, 200, 200, 200, 429, 429]
    site.run("admin", "set-password", "guessed-at", "--password-stdin", stdin=PASSWORD)
    assert attempt(PASSWORD) == 302


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"OIDC_ISSUER": "http://login.example.com"}, "must start with https://"),
        ({"OIDC_CLIENT_ID": ""}, "needs both"),
        ({"OIDC_CLIENT_ID": "", "OIDC_ISSUER": "", "PASSWORD_SIGN_IN": "false"}, "nobody could sign in"),
    ],
)
def test_unusable_sign_in_settings_stop_the_start(site, variables, cause):
    env = {f"REVIEWER_{name}": value for name, value in variables.items()}
    result = site.run("admin", "add-token", "ci", "--stacks", "*", env=env, check=False)
    assert (result.returncode, cause in result.stderr) == (1, True)
