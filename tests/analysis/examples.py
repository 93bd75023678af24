"""Turns the examples in the findings' tables into plans. docs/finding-tables.md gives their notation."""

import json
import re
from typing import NamedTuple

import yaml

from tests.samples import analysis_of, resource

ACTIONS = {
    "create": ["create"],
    "update": ["update"],
    "replace": ["create", "delete"],
    "recreate": ["delete", "create"],
    "destroy": ["delete"],
    "forget": ["forget"],
    "keep": ["no-op"],
}
HEAD = re.compile(rf"({'|'.join(ACTIONS)})?\b ?([a-z]+_\w+)?(?:: |$)")
# What follows one of these is a key of the map, which may have dots of its own.
MAPS = re.compile(r"(.*\b(?:annotations|labels|hard|parameters))\.(.*)")


class Loader(yaml.SafeLoader):
    """`!policy [STATEMENT, ...]` is an AWS policy as JSON text."""


Loader.add_constructor("!policy", lambda loader, node: json.dumps({"Statement": loader.construct_sequence(node, True)}))


class Part(NamedTuple):
    """One resource of an example."""

    event: str
    type: str
    values: dict  # each path's old and new value


def parts_of(example, entry):
    for text in example.split(" + "):
        head = HEAD.match(text)
        event, kind = head.groups() if head else (None, None)
        values = {}
        for setting in filter(None, text[head.end() if head else 0 :].split("; ")):
            path, _, sides = setting.partition(" = ")
            sides = [yaml.load(side, Loader) for side in sides.split(" -> ")]
            values[path] = sides[0], sides[-1]
        yield Part(event or "update", kind or entry.types[0].partition(".")[0], values)


def attributes(values, side):
    """Blocks as a provider writes them: "a.b" is {"a": [{"b": value}]}."""
    result = {}
    for path, sides in values.items():
        path, key = match.groups() if (match := MAPS.match(path)) else (path, None)
        *blocks, name = path.split(".")
        target = result
        for block in blocks:
            target = target.setdefault(block, [{}])[0]
        target[name] = target.get(name, {}) | {key: sides[side]} if key else sides[side]
    return result


def changes_of(example, entry):
    changes = []
    for number, part in enumerate(parts_of(example, entry)):
        own = {"id": f"{part.type}-{number}"}
        before = None if part.event == "create" else own | attributes(part.values, 0)
        after = None if part.event in ("destroy", "forget") else own | attributes(part.values, 1)
        changes.append(resource(f"{part.type}.r{number}", before, after, ACTIONS[part.event]))
    return changes


def findings_on_first(changes):
    """Every attribute counts as set in the configuration."""
    blocks = [
        {"address": c["address"], "expressions": {name: {} for name in c["change"]["after"] or ()}} for c in changes
    ]
    kept = resource("terraform_data.kept", {"id": "kept"}, {"id": "kept"}, ["no-op"])
    review = analysis_of(*changes, kept, configuration={"root_module": {"resources": blocks}}).review
    return [finding for finding in review.findings if finding.address == changes[0]["address"]]
