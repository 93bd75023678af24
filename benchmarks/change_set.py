"""The size of a 200-stack change set's page, and the time to draw it and to approve it: python -m benchmarks.change_set

Each stack's plan is the needle sample: 37 tag edits and one replacement, from the real AWS provider.
"""

import json
import re
import tempfile
import time

from benchmarks.large_plan import large_plan
from tests.installation import Installation

STACKS, GOAL = 200, 150_000
LABELS = {"repository": "git.example.com/shop/infra", "branch": "main", "title": "Move the cost centre"}
VARIANTS = {
    "tags": "the same tag edits in every stack",
    "replacements": "the same, with a replacement in every stack",
    "distinct": "each stack's edits are its own",
}


def plan_for(variant: str, number: int) -> bytes:
    plan = json.loads(large_plan(38))
    if variant != "replacements":
        plan["resource_changes"] = [
            each for each in plan["resource_changes"] if each["change"]["actions"] == ["update"]
        ]
    for each in plan["resource_changes"] if variant == "distinct" else ():
        each["change"]["after"]["tags_all"] |= {"Revision": f"r{number}"}
    return json.dumps(plan).encode()


def measure(site: Installation, variant: str) -> bool:
    names = [f"{env}/{variant}/service-{number:03}" for env in ("dev", "prod") for number in range(STACKS // 2)]
    stacks = [{"name": name, "follows": [name.replace("prod/", "dev/")] * name.startswith("prod/")} for name in names]
    labels = LABELS | {"commit": variant}
    change_set = site.api().post("/change-sets", json=labels | {"stacks": stacks}).raise_for_status().json()
    for number, name in enumerate(names):
        files = {"plan_json": plan_for(variant, number)}
        site.api().post("/plans", data=labels | {"stack": name}, files=files).raise_for_status()
    browser = site.signed_in("reviewer")
    browser.get(change_set["url"])
    started = time.monotonic()
    page = browser.get(change_set["url"]).raise_for_status()
    drawn, size = time.monotonic() - started, len(page.content)
    form = {name: re.findall(rf'name="{name}" value="([^"]+)"', page.text) for name in ("plan", "card")}
    form["csrfmiddlewaretoken"] = [browser.cookies["csrftoken"]]
    started = time.monotonic()
    answer = browser.post(f"{change_set['url']}approve/", data=form)
    assert f"You approved {len(form['plan'])} plan" in answer.text
    print(
        f"  {VARIANTS[variant]:<46}{size / 1000:6.1f} kB (goal: {GOAL // 1000}), drawn in {drawn:.2f} s; "
        f"{len(form['plan'])} plans on it, approved in {time.monotonic() - started:.1f} s",
        flush=True,
    )
    return max(size, len(answer.content)) < GOAL


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as installation:
        met = [measure(installation, variant) for variant in VARIANTS]
    raise SystemExit(not all(met))
