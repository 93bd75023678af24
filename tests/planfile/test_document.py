"""Reading plan JSON as people really save it, and refusing what is not a plan."""

import gzip
import json
from decimal import Decimal

import pytest

from reviewer.analysis.analyze import analyze
from reviewer.planfile import document
from reviewer.planfile.document import MAX_DEPTH, parse_json, read_plan
from reviewer.planfile.errors import PlanFileError, TooLargeError
from tests.programs import corpus
from tests.samples import analysed, every_form, plan_of, resource, sample, text_of

AS_SAVED = {
    "UTF-8 with a BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 from PowerShell": lambda text: f"{text}\r\n".encode("utf-16"),
    "UTF-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "pretty-printed with CRLF": lambda text: json.dumps(json.loads(text), indent=2).replace("\n", "\r\n").encode(),
}


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
@pytest.mark.parametrize("name", ["edge/odd-text", "edge/secret-copies", "aws/needle"])
def test_a_file_as_people_save_it_gives_the_same_review(name, save):
    saved = save(sample(name).decode())
    analysis, clean = analyze(read_plan(saved)), analysed(name)
    assert (analysis.review, analysis.changes, analysis.drift) == (clean.review, clean.changes, clean.drift)
    assert parse_json(saved) == parse_json(sample(name))


@pytest.mark.parametrize("version", ["0.1", "0.2", "1.0", "1.9"])
def test_every_format_version_so_far_is_read(version):
    plan = plan_of(resource("x_y.z", None, {}), format_version=version, resource_drift=None)
    [change] = read_plan(plan).resource_changes
    assert (change.address, change.deposed, change.mode, change.change.actions) == ("x_y.z", "", "managed", ("create",))


def test_numbers_keep_every_digit():
    assert parse_json(b"[0.10000000000000000001, 123456789012345678901]") == [
        Decimal("0.10000000000000000001"),
        123456789012345678901,
    ]


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (b"", "empty"),
        (b"[]", "not plan JSON"),
        (b'{"name": "package"}', "JSON, but not a plan"),
        (b'{"format_version":"1.0"}', "when no plan file is named"),
        (b'{"meta": {}, "encrypted_data": "AA==", "encryption_version": "v0"}', "encrypted OpenTofu"),
        (b"\nTerraform will perform the following actions:\n", "text output"),
        ("\x1b[1mPlan:\x1b[0m 1 to add".encode("utf-16"), "text output"),
        (b"PK\x03\x04\xff\xff", "saved plan"),
        (gzip.compress(b"{}", mtime=0), "gzip"),
        (b'{"format_version":"1.2","resource_changes":[{"addr', "cut short"),
        (b'Initializing...\n{"format_version":"1.2"}', "Other output comes before"),
        ('{"planned_values":{},"variables":{"a":{"value":"é"}}}'.encode("cp1252"), "another encoding"),
        (b'{"resource_changes":[{"address":7}]}', r"resource_changes\[0\].address"),
        (b'{"format_version":"2.0","planned_values":{}}', "later than 1.x"),
    ],
)
def test_a_file_that_is_not_a_plan_is_named(data, what):
    with pytest.raises(PlanFileError, match=what):
        read_plan(data)


@pytest.mark.parametrize(
    ("name", "what"),
    [
        ("not-plans/borchero__terragrunt_three_plans.json", "several plans"),
        ("not-plans/infracost__setup_terraform_wrapper.json", "terraform_wrapper: false"),
        ("not-plans/opentofu__raw_tfstate.json", "state file"),
        ("not-plans/opentofu__state_show_json.json", "is the state"),
        ("not-plans/opentofu__streaming_plan_log.json", "event log"),
        ("not-plans/tfjson__provider_schemas.json", "providers schema"),
        ("aws/needle.txt", "text output"),
    ],
)
def test_a_real_near_miss_is_named_with_the_right_command(name, what):
    with pytest.raises(PlanFileError, match=f"{what}.*show -json tfplan"):
        read_plan((corpus() / name).read_bytes())


def nesting(depth):
    return plan_of(resource("x_y.z", {"v": 0}, {"v": "HERE"})).replace(b'"HERE"', b"[" * depth + b"7" + b"]" * depth)


@pytest.mark.parametrize("depth", [MAX_DEPTH, 100_000])
def test_nesting_past_the_limit_is_refused(depth):
    with pytest.raises(TooLargeError, match="100 levels"):
        read_plan(nesting(depth))


def test_nesting_up_to_the_limit_is_shown_and_brackets_in_text_do_not_count():
    assert "7" in every_form(analyze(read_plan(nesting(MAX_DEPTH - 5))))
    assert "[[[[" in text_of(analyze(read_plan(plan_of(resource("x_y.z", {"v": 0}, {"v": "[" * 5000 + "]" * 5000})))))


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(document, "MAX_JSON_BYTES", 1 << 20)
    with pytest.raises(TooLargeError, match="1 MiB"):
        read_plan(b" " * (1 << 20) + plan_of())
