"""Single sign-on, over HTTP with a local provider."""

import httpx
import pytest
from django.test import Client

from reviewer.accounts.models import Team, User
from reviewer.accounts.people import change_user
from reviewer.accounts.sso import unlink
from reviewer.accounts.tokens import authenticate, issue_token
from reviewer.audit.events import COMMAND_LINE
from reviewer.audit.models import Event
from reviewer.refusals import Forbidden
from tests.identity_provider import CLIENT_ID, CLIENT_SECRET, IdentityProvider
from tests.uploads import appliable_plan, approve

NEWCOMER = {
    "sub": "1001",
    "preferred_username": "newcomer",
    "email": "Newcomer@example.com",
    "email_verified": True,
    "groups": ["engineers"],
}


@pytest.fixture(scope="module")
def running_provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider, settings, db):
    def point_at(url):
        options = {"server_url": url, "oauth_pkce_enabled": True}
        app = {"provider_id": "sso", "client_id": CLIENT_ID, "secret": CLIENT_SECRET, "settings": options}
        settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [app]}}

    point_at(running_provider.url)
    running_provider.point_at = point_at
    settings.OIDC_ISSUER = running_provider.url
    settings.OIDC_ROLE_GROUPS = {"admin": ["operators"], "reviewer": ["engineers"], "auditor": ["compliance"]}
    return running_provider


def callback_for(client, provider, form=None, without=(), **claims):
    provider.describe(**{name: value for name, value in (NEWCOMER | claims).items() if name not in without})
    return httpx.get(client.post("/accounts/sso/", form).url, trust_env=False).headers["Location"]


def sign_in(provider, **claims):
    """The person who ends up signed in, if anyone does."""
    client = Client()
    client.get(callback_for(client, provider, **claims))
    return User.objects.filter(pk=client.session.get("_auth_user_id")).first()


def test_a_newcomer_gets_the_role_and_teams_of_their_groups_and_no_other_stacks(client, provider):
    payments = Team.objects.create(name="payments", sso_groups=["engineers"])
    Team.objects.create(name="network", sso_groups=["network"])
    assert client.get(callback_for(client, provider, {"next": "/stacks/"})).url == "/stacks/"
    user = User.objects.get(pk=client.session["_auth_user_id"])
    assert (user.username, user.email, user.role) == ("newcomer", "newcomer@example.com", "reviewer")
    assert (list(user.teams.all()), user.all_stacks, user.has_usable_password()) == ([payments], False, False)
    kinds = Event.objects.order_by("sequence").values_list("kind", flat=True)
    assert list(kinds) == ["user.added", "user.sso_linked", "user.signed_in"]


def test_each_sign_in_sets_the_role_and_mapped_teams_again_and_leaves_other_teams(provider, admin):
    Team.objects.create(name="payments", sso_groups=["engineers"])
    by_hand = Team.objects.create(name="on-call")
    user = sign_in(provider, groups=["engineers", "operators"])
    assert user.role == "admin"
    user.teams.add(by_hand)
    user = sign_in(provider, groups=["compliance"])
    assert (user.role, list(user.teams.all())) == ("auditor", [by_hand])


@pytest.mark.parametrize("claims", [{"groups": ["sales"]}, {"groups": {"engineers": 1}}, {"without": ["groups"]}])
def test_someone_with_no_mapped_group_gets_no_account(provider, claims):
    assert sign_in(provider, **claims) is None
    assert not User.objects.exists()


def test_losing_every_group_also_stops_tokens_and_approvals_until_a_group_comes_back(provider, ci):
    Team.objects.create(name="payments", sso_groups=["engineers"], approve_stacks=["prod/*"])
    secret = issue_token("laptop", user=sign_in(provider), actor=COMMAND_LINE)
    plan = approve(appliable_plan(ci), authenticate(secret))
    assert sign_in(provider, groups=[]) is None
    plan.refresh_from_db()
    assert plan.status == "pending"
    with pytest.raises(Forbidden):
        authenticate(secret)
    assert sign_in(provider).is_active


def test_the_provider_cannot_undo_an_admins_deactivation(provider):
    change_user(sign_in(provider), is_active=False, actor=COMMAND_LINE)
    assert sign_in(provider, groups=[]) is None
    assert sign_in(provider) is None


def test_the_provider_cannot_remove_the_last_admin(provider):
    user = sign_in(provider, groups=["operators"])
    assert sign_in(provider, groups=["engineers"]) is None
    assert sign_in(provider, groups=[]) is None
    user.refresh_from_db()
    assert (user.role, user.is_active) == ("admin", True)


@pytest.mark.parametrize(
    ("claims", "trust", "linked"),
    [
        ({}, False, True),
        ({"email_verified": "true"}, False, True),
        ({"email_verified": False}, False, False),
        ({"email_verified": "false"}, False, False),
        ({"without": ["email_verified"]}, False, False),
        ({"without": ["email_verified"]}, True, True),
        ({"email_verified": False}, True, False),
        ({"without": ["email_verified"], "id_token": {"email_verified": False}}, True, False),
    ],
)
def test_only_a_verified_address_finds_an_existing_account(provider, reviewer, settings, claims, trust, linked):
    settings.OIDC_TRUST_EMAIL = trust
    assert sign_in(provider, email="reviewer@example.com", **claims) == (reviewer.user if linked else None)
    assert User.objects.count() == 1


def test_the_verification_of_one_address_does_not_vouch_for_another(provider, reviewer):
    user = sign_in(
        provider, without=["email_verified"], id_token={"email_verified": True}, userinfo={"email": reviewer.user.email}
    )
    assert user.email == "newcomer@example.com"


@pytest.mark.parametrize("name", ["reviewer", "REVIEWER", "colleague@example.com", "two words", "", "x" * 200])
def test_a_name_that_is_taken_or_unusable_gives_way_to_the_address(provider, reviewer, name):
    assert sign_in(provider, preferred_username=name).username == "newcomer@example.com"


def test_a_new_name_or_address_at_the_provider_changes_neither_here(provider):
    first = sign_in(provider)
    again = sign_in(provider, preferred_username="renamed", email="renamed@example.com")
    assert (again, again.username, again.email) == (first, "newcomer", "newcomer@example.com")


def test_a_second_identity_with_the_same_address_is_refused_until_an_admin_unlinks_the_first(provider):
    user = sign_in(provider)
    assert sign_in(provider, sub="2002") is None
    unlink(user, actor=COMMAND_LINE)
    assert sign_in(provider, sub="2002") == user


def test_the_same_subject_at_another_issuer_is_another_person(provider):
    first = sign_in(provider)
    with IdentityProvider() as other:
        provider.point_at(other.url)
        assert sign_in(other, email="other@example.com") not in (first, None)


def test_with_no_role_groups_only_people_whom_an_admin_added_sign_in(provider, auditor, settings):
    settings.OIDC_ROLE_GROUPS = {"admin": [], "reviewer": [], "auditor": []}
    assert sign_in(provider) is None
    assert sign_in(provider, email="auditor@example.com", groups=["operators"]).role == "auditor"


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("groups", {"id_token": {"groups": ["engineers"]}}),
        ("groups", {"userinfo": {"groups": "engineers"}}),
        ("realm_access.roles", {"realm_access": {"roles": ["engineers"]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["engineers"]}),
    ],
)
def test_groups_are_found_where_providers_put_them(provider, settings, claim, claims):
    settings.OIDC_GROUPS_CLAIM = claim
    assert sign_in(provider, without=["groups"], **claims).role == "reviewer"


@pytest.mark.parametrize("wrong", [{"aud": "another-client"}, {"iss": "https://example.com"}, {"exp": 1}, {"sub": "7"}])
def test_an_id_token_that_is_not_for_this_sign_in_is_refused(provider, wrong):
    assert sign_in(provider, id_token=wrong) is None
    assert not User.objects.exists()


def test_a_callback_works_once_and_only_in_the_browser_that_started(client, provider):
    callback = callback_for(client, provider)
    assert Client().get(callback).status_code == 401
    assert client.get(callback).status_code == 302
    assert client.get(callback).status_code == 401


def test_a_signed_in_person_cannot_attach_another_identity_to_their_account(client, provider, admin):
    client.force_login(admin.user)
    client.get(callback_for(client, provider, {"process": "connect"}))
    assert User.objects.get(pk=client.session["_auth_user_id"]).username == "newcomer"
    assert User.objects.get(username="admin").sso_identity == ""


def test_a_provider_that_does_not_answer_gives_a_page_that_says_so(client, provider):
    provider.point_at(f"{provider.url}/no-such-realm")
    response = client.post("/accounts/sso/")
    assert (response.status_code, "no usable answer" in response.text) == (502, True)


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_groups_that_the_provider_left_out_suspend_nobody_and_the_page_names_the_cause(
    client, provider, settings, overage
):
    Team.objects.create(name="payments", sso_groups=["engineers"])
    user = sign_in(provider)
    assert "left out your groups" in client.get(callback_for(client, provider, without=["groups"], **overage)).text
    user.refresh_from_db()
    assert (user.is_active, user.teams.count(), client.session.get("_auth_user_id")) == (True, 1, None)
    Team.objects.update(sso_groups=[])
    settings.OIDC_ROLE_GROUPS = dict.fromkeys(settings.OIDC_ROLE_GROUPS, ())
    assert sign_in(provider, without=["groups"], **overage) == user
