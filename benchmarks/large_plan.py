"""Makes large plans for measurements: python -m benchmarks.large_plan COUNT [--variant NAME] > plan.json

The 38 changes of the needle sample (37 tag edits and one table replacement) are repeated in numbered modules, each
copy with its own names and ids.
"""

import argparse
import gzip
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

SAMPLE = Path(__file__).resolve().parent.parent / "tests" / "samples" / "aws" / "needle.json.gz"
VARIANTS = {
    "alike": "two kinds of change",
    "secrets": "every other change holds a secret of its own, and an unmarked copy of it",
    "distinct": "no two changes are alike",
}
_OWN_TO_EACH_COPY = ("id", "arn", "name", "bucket", "identifier", "url", "vpc_id", "subnet_id")


def large_plan(count: int, variant: str = "alike") -> bytes:
    plan = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    originals = [entry for entry in plan.pop("resource_changes") if entry["change"]["actions"] != ["no-op"]]
    entries = (
        _compact(_copy(originals[number % len(originals)], number // len(originals), number, variant))
        for number in range(count)
    )
    return _compact(plan)[:-1] + b',"resource_changes":[' + b",".join(entries) + b"]}"


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _copy(original: dict[str, Any], copy: int, number: int, variant: str) -> dict[str, Any]:
    change = dict(original["change"])
    for side in ("before", "after"):
        values = change[side] = dict(change[side])
        values |= {name: f"{values[name]}-{copy}" for name in _OWN_TO_EACH_COPY if values.get(name)}
        if variant == "secrets" and number % 2:
            secret = hashlib.sha256(str(number).encode()).hexdigest()[:24] + "CANARY"
            values |= {"api_token": secret, "callback": f"https://example.com/hook?token={secret}"}
            change[f"{side}_sensitive"] = change[f"{side}_sensitive"] | {"api_token": True}
    if variant == "distinct":
        change["after"]["tags_all"] = change["after"]["tags_all"] | {"Revision": f"r{number}"}
    module = f"module.s{copy}"
    inner = original.get("module_address")
    return original | {
        "address": f"{module}.{original['address']}",
        "module_address": f"{module}.{inner}" if inner else module,
        "change": change,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a large plan JSON to standard output.")
    parser.add_argument("count", type=int)
    parser.add_argument("--variant", choices=VARIANTS, default="alike", help=str(VARIANTS))
    arguments = parser.parse_args()
    sys.stdout.buffer.write(large_plan(arguments.count, arguments.variant))
