"""Making and revoking tokens in the browser."""

from datetime import timedelta

import pytest
from django.utils import timezone

from reviewer.accounts.models import Token
from reviewer.accounts.tokens import authenticate, issue_token
from reviewer.audit.events import COMMAND_LINE
from reviewer.audit.models import Event
from reviewer.refusals import Forbidden


def test_a_personal_token_is_shown_once_and_stored_nowhere(client, auditor):
    client.force_login(auditor.user)
    response = client.post("/settings/tokens/new/", {"name": "laptop", "days": 30, "stacks": "*"})
    secret = response.context["secret"]
    assert secret in response.text
    assert "no-store" in response["Cache-Control"]
    assert (authenticate(secret).user, Token.objects.get().stacks) == (auditor.user, [])
    listing = client.get("/settings/tokens/").text
    assert "laptop" in listing
    assert secret not in f"{listing} {list(Token.objects.values())} {list(Event.objects.values())}"


def test_a_token_stops_working_when_it_expires(client, reviewer):
    client.force_login(reviewer.user)
    secret = client.post("/settings/tokens/new/", {"name": "laptop", "days": 7}).context["secret"]
    assert timedelta(days=6) < Token.objects.get().expires_at - timezone.now() <= timedelta(days=7)
    Token.objects.update(expires_at=timezone.now())
    with pytest.raises(Forbidden, match="expired"):
        authenticate(secret)
    assert "Expired" in client.get("/settings/tokens/").text


def test_an_admin_makes_a_ci_token_for_some_stacks(client, admin):
    client.force_login(admin.user)
    form = {"name": "deploy", "days": 0, "stacks": " prod/* \r\n\r\ndev/app, qa/*\r\n"}
    assert "is not a stack pattern" in client.post("/settings/tokens/new-ci/", form | {"stacks": "prod/ *"}).text
    ci = authenticate(client.post("/settings/tokens/new-ci/", form).context["secret"])
    assert (ci.user, ci.token.stacks, ci.token.expires_at) == (None, ["prod/*", "dev/app", "qa/*"], None)


@pytest.mark.parametrize(("who", "revoked"), [("reviewer", True), ("admin", True), ("second_reviewer", False)])
def test_only_its_owner_and_admins_see_and_revoke_a_token(client, reviewer, request, who, revoked):
    secret = issue_token("laptop", user=reviewer.user, actor=COMMAND_LINE)
    client.force_login(request.getfixturevalue(who).user)
    assert ("laptop" in client.get("/settings/tokens/").text) == revoked
    client.post(f"/settings/tokens/{Token.objects.get().pk}/revoke/")
    status = client.get("/api/v1/plans", headers={"Authorization": f"Bearer {secret}"}).status_code
    assert (status, Event.objects.filter(kind="token.revoked").exists()) == (401 if revoked else 200, revoked)
