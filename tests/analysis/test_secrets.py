"""Finding secrets, and scrubbing them from any text."""

import base64
import json
from urllib.parse import quote

import pytest

from reviewer.analysis.scrubber import Scrubber
from reviewer.analysis.secrets import secrets_of, secrets_of_state
from reviewer.planfile.document import read_plan
from tests.engines import Project, both_engines
from tests.samples import analysis_of, every_form, resource, sample

HIDDEN = "(sensitive value)"


@pytest.mark.parametrize("others", [0, 3000])
def test_a_secret_is_scrubbed_however_it_is_written(others):
    secret = 'p@ss "w<rd>"/é'
    scrubber = Scrubber([secret, *(f"{number:06}-other" for number in range(others))])
    in_base64 = [base64.b64encode(f"{'x' * shift}{secret}!".encode()).decode() for shift in range(3)]
    for form in [secret, json.dumps(secret)[1:-1], quote(secret, safe=""), *in_base64]:
        assert scrubber.scrub(f"it is {form}, you see") == f"it is {HIDDEN}, you see"


def test_text_seen_before_is_scrubbed_once_its_secret_is_known():
    scrubber = Scrubber(["unrelated"])
    assert scrubber.scrub("a later-secret") == "a later-secret"
    scrubber.extend(["later-secret"])
    assert scrubber.scrub("a later-secret") == f"a {HIDDEN}"


def test_the_telling_parts_of_a_long_secret_are_scrubbed_alone():
    line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
    scrubber = Scrubber([f"BEGIN\n{line}\nEND", '{"user":"orders-app","password":"hunter22"}', "pg://u:s3cr3t!@db"])
    assert scrubber.scrub(f"{line} orders-app hunter22 s3cr3t!") == f"{HIDDEN} orders-app {HIDDEN} {HIDDEN}"


def test_a_very_short_secret_does_not_blank_ordinary_text():
    assert Scrubber(["true", "false", "1", "", "      "]).scrub("true,      false, 1") == "true,      false, 1"


def test_the_old_value_of_a_rotated_secret_is_known_though_nothing_marks_it():
    assert 'CANARY-"old"\\<b2>&\n\té-CANARY' in secrets_of(read_plan(sample("edge/secret-copies")))


def test_the_keys_of_a_sensitive_map_are_secrets_unless_they_name_fields():
    values = {"v": {"CANARY-key": 1, "username": 2}}
    source = resource("x_y.source", None, values, after_sensitive={"v": True})
    shown = every_form(analysis_of(source, resource("x_y.copy", None, values)))
    assert "CANARY" not in shown
    assert "username" in shown


def test_keys_stay_distinct_when_addresses_differ_only_in_a_secret():
    secrets = ["CANARY-one", "CANARY-two"]
    analysis = analysis_of(*(resource(f'x_y.z["{s}"]', {}, None) for s in secrets), options={"extra_secrets": secrets})
    assert analysis.review.to_acknowledge == [f'x_y.z["{HIDDEN}"]', f'x_y.z["{HIDDEN}"] #2']


def test_a_plan_too_old_to_have_marks_hides_what_is_named_like_a_secret():
    entry = resource("x_y.z", None, {"master_password": "CANARY-old-engine", "name": "readable"})
    del entry["change"]["before_sensitive"], entry["change"]["after_sensitive"]
    shown = every_form(analysis_of(entry))
    assert "CANARY" not in shown
    assert "readable" in shown


def test_a_constant_given_to_a_sensitive_module_variable_is_a_secret():
    call = {
        "expressions": {"v": {"constant_value": "CANARY-given"}},
        "module": {"variables": {"v": {"sensitive": True}}},
    }
    configuration = {"root_module": {"module_calls": {"m": call}}}
    copy = resource("x_y.z", None, {"copy": "CANARY-given"})
    assert "CANARY" not in every_form(analysis_of(copy, configuration=configuration))


def test_a_fingerprint_depends_on_the_key_and_not_on_the_address():
    def fingerprint(address, key):
        return (
            analysis_of(resource(address, {"n": 1}, {"n": 2}), options={"fingerprint_key": key}).changes[0].fingerprint
        )

    assert fingerprint("x_y.a[0]", b"k") == fingerprint("x_y.a[1]", b"k") != fingerprint("x_y.a[0]", b"other")


@both_engines
def test_the_secrets_of_a_real_state_are_found(engine, tmp_path):
    source = """
        resource "terraform_data" "a" { input = { list = ["plain-text", sensitive("CANARY-nested")] } }
        output "whole" {
          value     = "CANARY-output"
          sensitive = true
        }
    """
    state = Project(engine, tmp_path, {"main.tf": source}).apply().state_path.read_bytes()
    assert secrets_of_state(state) == {"CANARY-nested", "CANARY-output"}
    assert secrets_of_state(b"") == set()


ENV_FILE = "# production\nDB_HOST=db.internal\nSIGNING=x9Kq2mZ7pL4w\nnote: two words\n"


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("read SIGNING=x9Kq2mZ7pL4w from it", "read (sensitive value) from it"),
        ("bad key x9Kq2mZ7pL4w", "bad key (sensitive value)"),
        ("host db.internal in production", "host db.internal in production"),
        ("env: |\n    " + ENV_FILE.replace("\n", "\n    ") + "next", "env: |\n    (sensitive value)\n    next"),
        (json.dumps("  " + ENV_FILE.replace("\n", "\r\n  ")), '"  (sensitive value)\\r\\n  "'),
    ],
)
def test_lines_of_a_secret_file_are_scrubbed_alone_or_indented(text, scrubbed):
    assert Scrubber([ENV_FILE]).scrub(text) == scrubbed


def test_either_end_of_a_token_that_was_cut_is_scrubbed():
    token = "a8Fk2Lq9Zx4Vb7Nm1Cd5Rt3Yh6Jp0Ws"
    assert Scrubber([token]).scrub(f"…{token[14:]} and {token[:13]}…") == "…(sensitive value) and (sensitive value)…"
    assert Scrubber(["orders-database-production"]).scrub("web-production") == "web-production"


def test_a_former_instance_key_is_hidden_once_its_secret_is_rotated():
    source = resource("x_y.source", None, {"v": "CANARY-new"}, after_sensitive={"v": True})
    keys = resource('x_y.z["CANARY-old"]', {"key": "CANARY-old"}, None), resource('x_y.z["CANARY-new"]', None, {})
    assert "CANARY" not in every_form(analysis_of(source, *keys))


@pytest.mark.parametrize("separator", ["\n", ", "])
@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reordered"])
def test_every_old_value_is_hidden_when_many_secrets_in_one_text_are_rotated(separator, step):
    old, new = ([f"user{n:04}-of-service = CANARY{age}{n:04}" for n in range(300)] for age in ("old", "new"))
    source = resource("x_y.a", None, {"v": [line[-13:] for line in new]}, after_sensitive={"v": True})
    copy = resource(
        "x_y.b", {"v": separator.join(["start", *old, "end"])}, {"v": separator.join(["start", *new[::step], "end"])}
    )
    assert "CANARY" not in every_form(analysis_of(source, copy))
