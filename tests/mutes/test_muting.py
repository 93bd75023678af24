"""An admin mutes a finding for some stacks, with a reason."""

import pytest
from django.urls import reverse

from reviewer.audit.models import Event
from reviewer.mutes.models import Mute
from reviewer.mutes.muting import mute
from reviewer.plans.reviews import review_of
from reviewer.refusals import Refusal
from tests.uploads import change, plan_json, submit_json
from tests.web.reading import Visitor

ID = "aws-service-scaled-to-nothing"


def scaled_to_nothing(by, stack):
    entry = change("aws_ecs_service.web", before={"desired_count": 2}, after={"desired_count": 0})
    return submit_json(by, plan_json(entry), stack)


def test_a_muted_finding_is_set_aside_in_later_plans_of_the_matching_stacks_only(admin, ci):
    earlier, visitor = scaled_to_nothing(ci, "sandbox/app"), Visitor(admin)
    (link,) = visitor.open(earlier.get_absolute_url()).find(title="Mute this finding")
    assert visitor.open(link["href"]).find(name="finding_id", value=ID)
    visitor.send(reverse("mute_list"), finding_id=ID, stacks="sandbox/*", reason="They sleep at <night>.")

    muted, elsewhere = scaled_to_nothing(ci, "sandbox/app"), scaled_to_nothing(ci, "prod/app")
    assert (muted.finding_counts, elsewhere.finding_counts) == ({}, {"outage": 1})
    assert [finding.id for finding in review_of(earlier).findings] == [ID]
    assert f"An admin muted {ID}: They sleep at <night>." in visitor.open(muted.get_absolute_url()).text

    unmute = reverse("mute_delete", args=[Mute.objects.get().pk])
    assert "No finding is muted" in visitor.send(unmute).text
    assert "no longer muted" in visitor.send(unmute).text
    assert scaled_to_nothing(ci, "sandbox/app").finding_counts == {"outage": 1}
    assert [event.kind for event in Event.objects.filter(kind__startswith="finding.").order_by("sequence")] == [
        "finding.muted",
        "finding.unmuted",
    ]


@pytest.mark.parametrize(
    ("finding_id", "patterns", "reason", "said"),
    [
        ("aws-service-scaled-to-nothin", ["a"], "Why.", f"Did you mean {ID}?"),
        ("unknown-action", ["a"], "Why.", "No finding that can be muted"),
        (ID, ["a"], "  ", "Give a reason"),
        (ID, [], "Why.", "at least one stack"),
        (ID, ["stage/"], "Why.", "Did you mean stage/*?"),
        (ID, ["a", "taken"], "Why.", "already muted for taken"),
    ],
)
def test_a_mute_that_could_not_work_is_refused_whole(admin, finding_id, patterns, reason, said):
    mute(ID, ["taken"], "Why.", by=admin)
    with pytest.raises(Refusal) as refusal:
        mute(finding_id, patterns, reason, by=admin)
    assert said in str(refusal.value)
    assert Mute.objects.count() == 1


def test_only_an_admin_mutes(reviewer):
    with pytest.raises(Refusal):
        mute(ID, ["a"], "Why.", by=reviewer)
