"""Setting rules in the browser."""

import msgspec
import pytest

from reviewer.accounts.models import Team
from reviewer.plans.stack_changes import set_rule
from reviewer.stacks.models import Rule
from reviewer.stacks.rules import RuleSettings, settings_of
from reviewer.web.rule_form import SECTIONS, RuleForm

EVERYTHING = {
    "approvals": 2,
    "destructive_approvals": 3,
    "large_above": 0,
    "teams": ["payments"],
    "author_may_approve": False,
    "protected": ['aws_db_instance.main["a, b"]', "module.data"],
    "branches": ["main", "release/*"],
    "expiry_minutes": 90,
    "apply_on_approval": False,
    "pool": "prod",
    "drift_scope": "touched",
    "drift_ignore": ["tags"],
}


@pytest.fixture
def site(client, admin):
    client.force_login(admin.user)
    Team.objects.create(name="payments")
    return client


def test_the_form_explains_every_setting():
    shown = [name for names in SECTIONS.values() for name in names]
    assert sorted(shown) == sorted(RuleSettings.__struct_fields__) == sorted(EVERYTHING)
    assert all(RuleForm.base_fields[name].help_text for name in shown)


def test_saving_the_form_as_it_is_shown_changes_nothing(site, admin):
    rule = set_rule("prod/*", EVERYTHING, by=admin)
    form = site.get(f"/settings/rules/{rule.pk}/").context["form"]
    assert site.post(f"/settings/rules/{rule.pk}/", {field.name: field.value() for field in form}).status_code == 302
    assert msgspec.to_builtins(settings_of(Rule.objects.get())) == EVERYTHING


def test_an_empty_form_sets_nothing(site):
    site.post("/settings/rules/new/", {"pattern": "prod/*", "author_may_approve": "unknown", "protected": " \r\n"})
    assert settings_of(Rule.objects.get()) == RuleSettings()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"pattern": "prod/*"}, "already a rule"),
        ({"pattern": "prod *"}, "stack pattern"),
        ({"approvals": 0}, "greater than or equal to 1"),
        ({"branches": "main, release/*"}, "one pattern a line"),
        ({"drift_ignore": 'a.b["x"] a.b["y"]'}, "one pattern a line"),
        ({"pool": "Prod!"}, "small letters"),
    ],
)
def test_a_mistake_changes_no_rule_and_keeps_the_form(site, admin, given, message):
    set_rule("prod/*", {"approvals": 2}, by=admin)
    response = site.post("/settings/rules/new/", {"pattern": "dev/*", "protected": "module.kept"} | given)
    assert message in response.text
    assert "module.kept" in response.text
    assert Rule.objects.get().approvals == 2


def test_the_policy_of_a_stack_names_the_rule_behind_each_setting(site, admin):
    set_rule("*", {"approvals": 2, "protected": ["a.a"], "large_above": 0}, by=admin)
    set_rule("prod/*", {"approvals": 3, "protected": ["b.b"]}, by=admin)
    set_rule("dev/*", {"pool": "dev"}, by=admin)
    rows = site.get("/settings/rules/", {"stack": "prod/new"}).context["policy"]
    assert ("Approvals", "3", ["prod/*"]) in rows
    assert ("Approvals for a destructive or large plan", "3", ["prod/*"]) in rows
    assert ("Large above", "0", ["*"]) in rows
    assert ("Protected addresses", "a.a, b.b", ["*", "prod/*"]) in rows
    assert ("Worker pool", "default", []) in rows


def test_a_rule_that_cannot_work_is_saved_with_a_warning(site):
    page = site.post("/settings/rules/new/", {"pattern": "prod/*", "approvals": 2, "large_above": 5}, follow=True).text
    assert "Approvals needed: 2. Approvers: 1." in page
    assert "has no effect" in page


def test_a_rule_that_needs_every_approver_warns_that_authors_do_not_count(site, reviewer):
    page = site.post("/settings/rules/new/", {"pattern": "prod/*", "approvals": 2}, follow=True).text
    assert "need all 2 approvers. Authors may not approve their own plans" in page


def test_a_rule_is_deleted(site, admin):
    site.post(f"/settings/rules/{set_rule('prod/*', {}, by=admin).pk}/delete/")
    assert not Rule.objects.exists()
