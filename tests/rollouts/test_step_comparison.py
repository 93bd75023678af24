"""How one step's changes are said to differ from those of the step before."""

import pytest

from reviewer.analysis.analyze import analyze
from reviewer.planfile.document import read_plan
from reviewer.rollouts.step_comparison import compare_steps
from tests.uploads import change, plan_json


def replaced(key, actions=("delete", "create"), secret=False, **after):
    before = {"id": f"i-{key}", "image": "v1", "name": f"web-{key}-v1", "size": 1}
    entry = change(f"x.web[{key}]", actions, before, {"image": "v2", "name": f"web-{key}-v2", "size": 1} | after)
    entry["change"] |= {"after_unknown": {"id": True}, "after_sensitive": {"password": secret}}
    return entry


def compare(earlier, later):
    return compare_steps(*(analyze(read_plan(plan_json(*step))).changes for step in (earlier, later)))


def test_ids_and_names_that_follow_the_index_are_the_same_change():
    comparison = compare([replaced(1)], [replaced(2)])
    assert (comparison.verdict, comparison.callouts) == ("The same change, on the next instance.", [])
    assert comparison.repeated == ["x.web[2]"]


@pytest.mark.parametrize(
    ("later", "callout"),
    [
        ([replaced(3), change("x.db", ["delete"])], "It destroys x.db. The step before did not."),
        ([replaced(3), replaced(4)], "It replaces 2 instances of x.web at once, against 1 before"),
        ([replaced(3, image="v3")], "differs from the step before in image."),
        ([replaced(3, size=8)], "differs from the step before in size."),
        ([replaced(3, ("create", "delete"))], "the order of destroying and creating"),
        ([replaced(2)], "It replaces x.web[2] a second time."),
    ],
)
def test_anything_else_is_called_out(later, callout):
    comparison = compare([replaced(2)], later)
    assert "The same" not in comparison.verdict
    assert callout in comparison.callouts[0].text and comparison.callouts[0].destructive


def test_a_secret_that_differs_does_not_pass_for_the_same():
    steps = ([replaced(n, secret=True, password=f"CANARY-{word}")] for n, word in enumerate(("one", "two")))
    [callout] = compare(*steps).callouts
    assert callout.text == "The sensitive values of x.web[1] may differ from the step before."
