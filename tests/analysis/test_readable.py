"""Sentences give the facts, and diffs show the cause."""

import json

import msgspec
import pytest

from reviewer.analysis.review import Finding
from tests.samples import analysis_of, every_form, resource, text_of

KEPT = resource("x_y.kept", {"id": "kept"}, {"id": "kept"}, ["no-op"])


def messages(*resources, **sections):
    return " ".join(finding.message for finding in analysis_of(*resources, KEPT, **sections).review.findings)


def referring(address, **references):
    return {"address": address, "expressions": {name: {"references": [to]} for name, to in references.items()}}


@pytest.mark.parametrize(
    ("kind", "name", "old", "new", "said"),
    [
        ("google_bigquery_dataset", "default_table_expiration_ms", 0, 2592000000, "never → 30 days"),
        ("google_bigquery_dataset", "default_table_expiration_ms", None, 3600000, "never → 1 hour"),
        ("google_pubsub_subscription", "message_retention_duration", "604800s", "600s", "7 days → 10 minutes"),
        ("aws_cloudwatch_log_group", "retention_in_days", 365, 7, "365 → 7 days"),
        ("aws_sqs_queue", "message_retention_seconds", 1209600, 86400, "14 → 1 day"),
    ],
)
def test_lengths_of_time_are_in_words(kind, name, old, new, said):
    assert said in messages(resource(f"{kind}.it", {name: old}, {name: new}))


def test_a_grant_names_who_gets_what_and_where():
    grant = {"project": "shop", "role": "roles/owner", "member": "group:all@example.com"}
    said = messages(resource("google_project_iam_member.it", None, grant))
    assert said == '"group:all@example.com" gets "roles/owner" on "shop".'


def test_a_holder_who_is_not_known_yet_is_named_by_the_reference():
    grant = {"role_definition_name": "Owner", "scope": "/subscriptions/1"}
    entry = resource("azurerm_role_assignment.it", None, grant, after_unknown={"principal_id": True})
    block = referring("azurerm_role_assignment.it", principal_id="azuread_group.ops.object_id")
    said = messages(entry, configuration={"root_module": {"resources": [block]}})
    assert said.startswith('azuread_group.ops.object_id gets "Owner" on "/subscriptions/1"')


def test_a_sentence_gives_no_marked_value_away():
    grant = {"project": "shop", "role": "roles/owner", "member": "u:Q7Z"}
    analysis = analysis_of(resource("google_project_iam_member.it", None, grant, after_sensitive={"member": True}))
    assert [finding.kind for finding in analysis.review.findings] == ["access_widened"]
    assert "Q7Z" not in every_form(analysis)


def test_a_replacement_names_the_exact_attribute():
    sides = ({"metadata": [{"name": name, "namespace": "shop"}]} for name in ("old", "new"))
    entry = resource("kubernetes_secret.it", *sides, ["delete", "create"], replace_paths=[["metadata"]])
    assert "because metadata.name changes" in messages(entry)


def test_a_delete_shows_what_identifies_it_and_counts_the_rest():
    route = {"id": "r-1", "destination_cidr_block": "0.0.0.0/0", "route_table_id": "rtb-1", "nat_gateway_id": "nat-1"}
    text = text_of(analysis_of(resource("x_y.route", route | {"origin": "CreateRoute"}, None), KEPT))
    assert '- destination_cidr_block  "0.0.0.0/0"' in text
    assert "Not shown: 2 more attributes." in text


def test_each_of_several_deletes_shows_what_tells_it_from_the_others():
    entries = [resource(f"x_y.r[{n}]", {"name": "same", "port": 80 + n}, None) for n in range(2)]
    assert 'port = 81, name = "same"' in text_of(analysis_of(*entries, KEPT))


def test_an_edit_keeps_its_deciding_neighbour_and_shares_a_card_only_with_the_same():
    def resized(name, now):
        sides = ({"instance_class": size, "apply_immediately": now} for size in ("small", "large"))
        return resource(f"aws_db_instance.{name}", *sides)

    analysis = analysis_of(resized("a", True), resized("b", False))
    assert [[(node.label, node.after) for node in group.beside] for group in analysis.review.groups] == [
        [("apply_immediately", "true")],
        [("apply_immediately", "false")],
    ]
    assert "apply_immediately  false" in text_of(analysis)


def test_nested_unknown_values_are_folded():
    before, after = {"spec": [{"size": 1, "uid": "a", "zone": "b"}]}, {"spec": [{"size": 2}]}
    marks = {"after_unknown": {"spec": [{"uid": True, "zone": True}]}, "replace_paths": [["spec", 0, "size"]]}
    analysis = analysis_of(resource("x_y.z", before, after, ["delete", "create"], **marks))
    assert "uid" not in text_of(analysis)
    assert "Not shown: 2 known after apply." in text_of(analysis)
    assert "uid" in text_of(analysis, everything=True)


def test_members_of_a_set_have_no_index_but_elements_of_a_list_do():
    before, after = {"ids": ["a", "c"], "args": ["run", "fast"]}, {"ids": ["a", "b", "c"], "args": ["run", "fast", "x"]}
    text = text_of(analysis_of(resource("x_y.z", before, after)))
    assert '+ ids[]  "b"' in text
    assert '+ args[2]  "x"' in text


def test_a_finding_of_the_first_release_gets_an_id_and_a_severity():
    finding = msgspec.json.decode(json.dumps({"kind": "data_loss", "address": "a.b", "message": "m"}), type=Finding)
    assert (finding.id, finding.severity) == ("data-loss", "critical")


def test_a_muted_finding_is_set_aside_with_its_reason():
    entry = resource("aws_ecs_service.it", {"desired_count": 8}, {"desired_count": 0})
    analysis = analysis_of(entry, options={"muted": {"aws-service-scaled-to-nothing": "Nightly."}})
    assert [(finding.id, finding.muted_because) for finding in analysis.review.muted] == [
        ("aws-service-scaled-to-nothing", "Nightly.")
    ]
    assert analysis.review.findings == []
    assert "Nightly." in text_of(analysis)


def test_a_manifest_and_its_typed_twin_raise_the_same():
    def manifest(replicas):
        return {"kind": "StatefulSet", "spec": {"replicas": replicas}}

    entries = [
        resource("kubernetes_manifest.a", {"manifest": manifest(3)}, {"manifest": manifest(0)}),
        resource("kubectl_manifest.b", *({"yaml_body": json.dumps(manifest(n))} for n in (3, 0))),
        resource("kubernetes_stateful_set_v1.c", *({"spec": [{"replicas": n}]} for n in "30")),
    ]
    assert [finding.id for finding in analysis_of(*entries).review.findings] == ["kubernetes-scaled-to-nothing"] * 3


def test_dependents_are_followed_through_modules_and_the_state():
    def kept(address, **values):
        return resource(address, values | {"id": address}, values | {"id": address}, ["no-op"])

    inner = {
        "resources": [referring("x_app.it", key="var.key")],
        "outputs": {"url": {"expression": {"references": ["x_app.it.url"]}}},
    }
    root = {
        "resources": [referring("x_dns.it", target="module.app.url"), referring("x_job.it", key_id="var.literal")],
        "module_calls": {"app": {"expressions": {"key": {"references": ["x_key.it.id"]}}, "module": inner}},
        "outputs": {"name": {"expression": {"references": ["x_dns.it.name"]}}},
    }
    state = {"values": {"root_module": {"resources": [{"address": "x_cron.it", "depends_on": ["x_key.it"]}]}}}
    analysis = analysis_of(
        resource("x_key.it", {"id": "key-0123456789"}, {}, ["delete", "create"]),
        *map(kept, ["module.app.x_app.it[0]", "module.app.x_app.it[1]", "x_dns.it", "x_cron.it", "x_other.it"]),
        kept("x_job.it", key_id="key-0123456789"),
        configuration={"root_module": root},
        prior_state=state,
    )
    assert analysis.review.groups[0].dependent_count == 6
    assert text_of(analysis).partition("Depending on it:\n")[2].splitlines() == [
        "  ├ x_job.it  # by key_id",
        "  ├ module.app.x_app.it  # 2 instances, by key",
        "  │ └ x_dns.it  # by target",
        "  │   └ output.name",
        "  └ x_cron.it",
    ]


def test_a_changed_hash_leads_to_the_files_that_are_packed():
    archive = {"output_path": "fn.zip", "output_base64sha256": "new-hash", "source_dir": "./../src"}
    state = {"values": {"root_module": {"resources": [{"mode": "data", "type": "archive_file", "values": archive}]}}}
    sides = ({"filename": "fn.zip", "source_code_hash": digest} for digest in ("old-hash", "new-hash"))
    (card,) = analysis_of(resource("aws_lambda_function.it", *sides), prior_state=state).review.groups
    assert card.packages == ["../src"]
