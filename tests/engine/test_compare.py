"""Which differences between two plans count as drift, for shapes that no local provider makes."""

import json

import pytest

from reviewer.engine.compare import Comparison
from reviewer.planfile.document import read_plan
from reviewer.planfile.states import read_state

TIMES = ("2026-03-01T23:59:58Z", "2026-03-02T00:10:03Z")


def state(kind, attributes, sensitive=()):
    marks = [[{"type": "get_attr", "value": name}] for name in sensitive]
    instance = {"index_key": "a", "attributes": attributes, "sensitive_attributes": marks}
    resource = {"module": "module.m", "mode": "managed", "type": kind, "name": "x", "instances": [instance]}
    return read_state(json.dumps({"resources": [resource]}).encode())


def plan(*changes):
    listed = [
        {
            "address": address,
            "type": "tls_cert",
            "change": {"actions": actions, "after": after, "after_unknown": unknown},
        }
        for address, actions, after, unknown in changes
    ]
    return read_plan(json.dumps({"format_version": "1.2", "planned_values": {}, "resource_changes": listed}).encode())


def counted(comparison):
    return [difference.what for difference in comparison.found if not difference.ignored_because]


def drift(kind, before, after, patterns=(), sensitive=()):
    comparison = Comparison(plan(), "all", patterns, None)
    comparison.compare_objects(state(kind, before, sensitive), state(kind, after, sensitive))
    return counted(comparison)


def test_a_value_that_moves_by_itself_does_not_hide_one_beside_it():
    before, after = ({"latest_restorable_time": n, "port": n} for n in (1, 2))
    assert drift("aws_db_instance", before, after) == ["port"]


def test_an_object_replaced_in_its_bucket_is_drift():
    assert drift("aws_s3_object", {"etag": "a"}, {"etag": "b"}) == ["etag"]


def test_the_keys_of_a_sensitive_map_are_not_named():
    assert drift("t", {"data": {}}, {"data": {"CANARY": "x"}}, sensitive=["data"]) == ["data"]


@pytest.mark.parametrize(
    ("pattern", "ignored"),
    [
        *(
            (p, True)
            for p in ("tags", "tags.Seen", "*.tags.S*", "t.tags", "t", 'module.m.t.x["a"]', "module.m.t.x.tags")
        ),
        *((p, False) for p in ("tag", "Seen", "u.tags", 'module.m.t.x["b"]', "module.m.t.x[a]", "tags.Seen.more")),
    ],
)
def test_a_pattern_names_an_address_a_type_an_attribute_or_both(pattern, ignored):
    assert drift("t", {"tags": {"Seen": 1}}, {"tags": {"Seen": 2}}, [pattern]) == ([] if ignored else ["tags.Seen"])


@pytest.mark.parametrize(
    ("actions", "after", "expected"),
    [
        (["delete", "create"], {"name": "a"}, []),
        (["delete", "create"], {"name": "b"}, ["planned name"]),
        (["delete"], None, ["would now delete, not no-op", "planned pem"]),
    ],
)
def test_a_certificate_coming_up_for_renewal_excuses_only_what_follows_from_it(actions, after, expected):
    cert = 'module.m.tls_cert.x["a"]'
    approved = plan((cert, ["no-op"], {"name": "a", "pem": "p"}, {}), ("user.y", ["no-op"], {"pem": "p"}, {}))
    dependant = ("user.y", ["update"], {}, {"pem": True}) if after else ("user.y", ["update"], {"pem": ""}, {})
    comparison = Comparison(approved, "all", (), None)

    comparison.compare_objects(*(state("tls_cert", {"ready_for_renewal": ready}) for ready in (False, True)))
    comparison.compare_changes(plan((cert, actions, after, {"pem": True}), dependant))

    assert counted(comparison) == expected


@pytest.mark.parametrize(
    ("old", "new", "follows"),
    [
        ("2026-03-01", "2026-03-02", True),
        ("until 2026-04-01T23:59:58Z", "until 2026-04-02T00:10:03Z", True),
        ("until 2026-04-01T23:59:58Z", "until 2027-04-02T00:10:03Z", False),
        ("ami-1-20260301", "ami-2-20260302", False),
        ("blue-2359", "green-0010", False),
    ],
)
def test_only_the_clocks_own_change_is_put_down_to_plantimestamp(old, new, follows):
    comparison = Comparison(plan(("a.b", ["create"], {"v": old}, {})), "all", (), TIMES)
    comparison.compare_changes(plan(("a.b", ["create"], {"v": new}, {})))
    assert counted(comparison) == ([] if follows else ["planned v"])
