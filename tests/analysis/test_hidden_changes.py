"""Changes that an encoding, a mark or a rewritten plan would hide are shown, and secrets inside them are not."""

import base64
import gzip
import json

import msgspec
import pytest

from reviewer.analysis.analyze import analyze
from reviewer.analysis.encoded import MAX_DECODED_BYTES
from reviewer.analysis.rows import rows
from reviewer.planfile.document import read_plan
from tests.programs import corpus
from tests.samples import analysis_of, every_form, resource, sample, text_of

SECRET = "CANARY-join-7731"
WITH_SECRET = {
    "variables": {"token": {"value": SECRET}},
    "configuration": {"root_module": {"variables": {"token": {"sensitive": True}}}},
}


def plain(text):
    return base64.b64encode(text.encode()).decode()


def packed(text):
    return base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()


def wrapped(text):
    return base64.encodebytes(text.encode()).decode()


def changed_lines(before, after, **sections):
    (change,) = analysis_of(resource("x_y.z", {"v": before}, {"v": after}), **sections).changes
    return [(row.op, row.before or row.after) for row in rows(change.diff) if row.kind == "line" and row.op != "same"]


def test_every_hard_plan_of_the_corpus_shows_and_hides_what_it_should():
    for name, expected in json.loads((corpus() / "hard" / "expected.json").read_bytes()).items():
        analysis = analyze(read_plan((corpus() / "hard" / name).read_bytes()))
        assert all(text in text_of(analysis, everything=True) for text in expected.get("shows", [])), name
        assert not [text for text in expected.get("hides", []) if text in every_form(analysis)], name
        assert msgspec.to_builtins(analysis.review.counts).items() >= expected.get("counts", {}).items(), name


@pytest.mark.parametrize("encode", [plain, packed, wrapped])
def test_encoded_text_is_compared_by_line(encode):
    assert changed_lines(encode("set -e\nrun\n"), encode("set -e\nrun\nstop it\n")) == [("add", "stop it")]


def test_text_that_only_changes_its_encoding_says_so():
    analysis = analysis_of(resource("x_y.z", {"v": plain("set -e\nrun\n")}, {"v": packed("set -e\nrun\n")}))
    assert "only the encoding changes" in text_of(analysis)


def test_an_id_that_happens_to_be_base64_is_left_alone():
    assert changed_lines("abcdefghijklmnop", plain("no-spaces-in-here")) == []


@pytest.mark.parametrize("encode", [plain, packed, wrapped, lambda text: packed(f"file: {packed(text)}\n")])
def test_a_secret_in_encoded_text_survives_nowhere(encode):
    encoded = encode(f"#!/bin/sh\n{'# padding ' * 4}\njoin --token {SECRET}\n")
    unchanged = resource("x_y.kept", {"v": encoded, "n": 1}, {"v": encoded, "n": 2})
    within = resource("x_y.within", None, {"v": f"write: {packed(SECRET)} now"})
    shown = every_form(analysis_of(unchanged, within, resource("x_y.new", None, {"v": encoded}), **WITH_SECRET))
    assert not [text for text in ("CANARY", "H4sI", encoded[-40:-8]) if text in shown]


def test_the_old_value_of_a_rotated_secret_is_hidden_in_encoded_text():
    old, new = (packed(f"set -e\njoin --token {token}\n") for token in ("CANARY-former-1", SECRET))
    assert changed_lines(old, new, **WITH_SECRET) == [
        (op, "join --token (sensitive value)") for op in ("remove", "add")
    ]


def test_an_unmarked_copy_of_an_encoded_secret_is_not_decoded():
    encoded = plain("CANARY is the word\nand more")
    marked = resource("x_y.a", None, {"v": encoded}, after_sensitive={"v": True})
    assert "CANARY" not in every_form(analysis_of(marked, resource("x_y.b", None, {"v": encoded})))


def test_text_past_the_size_limit_is_not_decoded_and_could_hold_a_secret():
    encoded = packed("a line\n" * MAX_DECODED_BYTES + SECRET)
    shown = every_form(analysis_of(resource("x_y.z", None, {"v": encoded}), **WITH_SECRET))
    assert "a line" not in shown
    assert "H4sI" not in shown


def test_a_masked_copy_shows_but_the_fields_that_it_masks_stay_secret():
    def sides(label):
        document = f"kind: Secret\nmetadata:\n  name: {label}\nstringData:\n  key: %s\n"
        return {"yaml_body": document % "CANARY-inside", "yaml_body_parsed": document % "(sensitive value)"}

    marks = {"before_sensitive": {"yaml_body": True}, "after_sensitive": {"yaml_body": True}}
    manifest = resource("kubectl_manifest.it", sides("old"), sides("new"), **marks)
    shown = every_form(analysis_of(manifest, resource("x_y.copy", None, {"v": "is CANARY-inside"})))
    assert "name: new" in shown
    assert "CANARY" not in shown


def optional_places(value, path=()):
    """Every field of the plan's own structure, but for the few that a plan cannot do without."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(key, str) and key not in ("address", "change", "actions", "resource_changes"):
            yield value, key
        if isinstance(item, dict | list) and key not in ("before", "after", "values", "expressions"):
            yield from optional_places(item, (*path, key))


@pytest.mark.parametrize("name", ["edge/errored", "edge/deposed"])
def test_null_stands_for_any_optional_field(name):
    plan = json.loads(sample(name))
    for parent, key in list(optional_places(plan)):
        kept, parent[key] = parent[key], None
        assert analyze(read_plan(json.dumps(plan).encode())).review.headline
        parent[key] = kept


def test_a_null_mask_is_no_licence_to_show_a_password():
    entry = resource("x_y.z", None, {"password": "CANARY-1"}, before_sensitive=None, after_sensitive=None)
    assert "CANARY" not in every_form(analysis_of(entry))


@pytest.mark.parametrize("actions", [["update"], ["delete"], ["delete", "create"], ["read"], ["forget"]])
def test_a_reason_that_this_release_does_not_know_shows_as_it_is(actions):
    (change,) = analysis_of(resource("x_y.z", {"a": 1}, {"a": 2}, actions, reason="of_a_new_kind")).changes
    assert "of_a_new_kind" in change.reason


@pytest.mark.parametrize(
    "line", [lambda n: f"key{n}: value", lambda n: f"- item: {n % 7}"], ids=["distinct", "repetitive"]
)
def test_two_edits_far_apart_in_a_long_text_are_two_edits(line):
    before = [line(number) for number in range(25_000)]
    after = [*before[:10], "first", *before[11:-10], "second", *before[-10:]]
    assert [op for op, _ in changed_lines("\n".join(before), "\n".join(after))] == ["remove", "add", "add"]
