"""What the Changes tab says beyond a plan's diffs, and how it is searched."""

import json

import msgspec

from reviewer.analysis.review import SourceFile
from reviewer.plans import reviews
from reviewer.plans.models import Plan, StoredReview
from reviewer.plans.statuses import Status
from reviewer.stacks.models import Stack
from reviewer.web.review import search
from tests.samples import plan_of, resource
from tests.uploads import appliable_plan, submit_json
from tests.web.reading import Visitor


def with_source(plan, files):
    source = [SourceFile(path, str(hash(text)), 0o644, False, text) for path, text in files.items()]
    StoredReview.objects.filter(plan=plan).update(source=reviews._pack(msgspec.to_builtins(source)))
    return plan


def test_a_card_shows_the_diff_of_the_files_that_it_packs(ci, reviewer):
    applied = with_source(appliable_plan(ci), {"src/main.py": "limit = 1\n", "other.py": "a\n"})
    Plan.objects.filter(pk=applied.pk).update(status=Status.APPLIED)
    archive = {"output_path": "fn.zip", "output_base64sha256": "new-hash", "source_dir": "./src"}
    state = {"values": {"root_module": {"resources": [{"mode": "data", "type": "archive_file", "values": archive}]}}}
    function = resource("aws_lambda_function.it", {"source_code_hash": "old-hash"}, {"source_code_hash": "new-hash"})
    plan = submit_json(ci, plan_of(function, prior_state=state))
    with_source(plan, {"src/main.py": "limit = 2\n", "other.py": "b\n"})
    text = Visitor(reviewer).open(plan.get_absolute_url()).text
    assert "− limit = 1" in text
    assert "+ limit = 2" in text
    assert "other.py" not in text


def test_a_changed_output_names_the_stacks_that_depend_on_it(ci, reviewer):
    with_source(appliable_plan(ci, stack="prod/app"), {"main.tf": "id = data.terraform_remote_state.net.outputs.vpc"})
    appliable_plan(ci, stack="prod/jobs")
    outputs = {name: {"actions": ["update"], "before": "a", "after": "b"} for name in ("vpc", "zone")}
    plan = submit_json(ci, plan_of(resource("x_y.z", {"a": 1}, {"a": 2}), output_changes=outputs), "prod/net")
    assert "others depend on" not in Visitor(reviewer).open(plan.get_absolute_url()).text
    plan.stack.dependants.set(Stack.objects.exclude(pk=plan.stack.pk))
    assert "prod/app reads vpc prod/jobs" in Visitor(reviewer).open(plan.get_absolute_url()).text


def test_a_large_plan_is_searched_by_real_name_and_by_several_words_and_offers_its_modules(ci, reviewer, monkeypatch):
    def queue(number):
        own = {"name": f"Łódź-{number}-orders", "description": "unchanged words"}
        return resource(f'module.m{number % 700}["k"].x_queue.q{number}', own | {"delay": 1}, own | {"delay": 2})

    plan, visitor = submit_json(ci, plan_of(*map(queue, range(3_100)))), Visitor(reviewer)
    for words in ("łÓDŹ-3077-orders", "3077 delay x_queue", json.dumps("k") + "].x_queue.q3077"):
        assert "1 of 3,100 changes" in visitor.open(plan.get_absolute_url(), q=words).text, words
    assert "No change matches" in visitor.open(plan.get_absolute_url(), q="3077 unchanged").text
    assert visitor.open(plan.get_absolute_url()).source.count("<option>module.m") == 700
    monkeypatch.setattr(search, "MOST_MODULES", 5)
    assert visitor.open(plan.get_absolute_url()).source.count("<option>module.m") == 5
    assert "4 of 3,100 changes" in visitor.open(plan.get_absolute_url(), module="module.m699").text
