"""Times `reviewer show` on one long text, and on ten times that text. Times are wall-clock seconds."""

import hashlib
import json
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.baseline import WORK, Cost, compare
from benchmarks.show import run

Texts = tuple[list[str], list[str], list[str]]  # the old lines, the new lines, and the secrets among the new


def two_edits(count: int) -> Texts:
    old = [f"  setting{number}: value" for number in range(count)]
    return old, [*old[:5], "  first: edit", *old[6:-6], "  second: edit", *old[-5:]], []


def repetitive(count: int) -> Texts:
    """A hundred different lines, and one line in a hundred is changed into another of them."""
    chance = random.Random(1)
    old = [f"- rule: {number % 100}" for number in range(count)]
    return old, [chance.choice(old) if chance.random() < 0.01 else line for line in old], []


def rotated_secrets(count: int) -> Texts:
    old, new = ([hashlib.sha256(f"{age}{n}".encode()).hexdigest()[:24] for n in range(count)] for age in "ab")
    old_lines, new_lines = ([f"user{n}: {secret}" for n, secret in enumerate(side)] for side in (old, new))
    return old_lines, new_lines, new


def plan_with(old: list[str], new: list[str], secrets: list[str]) -> bytes:
    change: dict[str, Any] = {"actions": ["update"], "before_sensitive": {}, "after_sensitive": {}}
    change |= {"before": {"input": "\n".join(old)}, "after": {"input": "\n".join(new)}}
    return json.dumps(
        {
            "resource_changes": [{"address": "terraform_data.text", "type": "terraform_data", "change": change}],
            "variables": {"secrets": {"value": secrets}},
            "configuration": {"root_module": {"variables": {"secrets": {"sensitive": True}}}},
        }
    ).encode()


def show(texts: Callable[[int], Texts], count: int) -> Callable[[], Cost]:
    WORK.mkdir(exist_ok=True)
    path = WORK / f"{texts.__name__}-{count}.json"
    path.write_bytes(plan_with(*texts(count)))
    return partial(run, [sys.executable, "-m", "reviewer", "show", "--all", path])


def main() -> None:
    print("Ten times the lines")
    for texts, count in ((two_edits, 10_000), (repetitive, 10_000), (rotated_secrets, 1_000)):
        compare(f"{texts.__name__} {count:,}", show(texts, 10 * count), show(texts, count), 5, "12x")


if __name__ == "__main__":
    main()
