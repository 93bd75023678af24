"""Checks a policy, tells which syntax it is in, and finds the rules that conftest would run."""

import re

from msgspec import Struct

from reviewer.rego.opa import CAPABILITIES, POLICY_FOLDER, Opa, OpaMissing, PolicyError
from reviewer.rego.source import Source
from reviewer.wording import listed

_RULE = re.compile(r"(deny|violation|warn)(_[a-zA-Z0-9]+)*")
_NEW_SYNTAX = re.compile(r"^\w+ contains |\bif \{", re.M)


class Compiled(Struct):
    v0: bool  # It is in the syntax from before OPA 1.0.
    rules: list[tuple[str, ...]]  # Each is the parts of a package's name, and then the rule's name.


def compile_policy(opa: Opa, source: Source) -> Compiled:
    """Raises `PolicyError`, also for a policy that could never deny or warn."""
    errors = []
    for v0 in (False, True):
        try:
            rules = _rules_in(opa, source, v0=v0)
        except OpaMissing:
            raise
        except PolicyError as error:
            errors.append(error)
        else:
            return Compiled(v0, _chosen(rules, source.namespaces))
    # Each attempt failed, and only the complaint about the syntax that the author meant is of use.
    raise errors[0 if any(map(_NEW_SYNTAX.search, source.files.values())) else 1]


def _rules_in(opa: Opa, source: Source, *, v0: bool) -> set[tuple[str, ...]]:
    rules = set()
    with opa.folder_with(source, v0=v0) as folder:
        # Unlike `opa check`, this loads the data too.
        opa.run(folder, "eval", "--format=json", f"--capabilities={CAPABILITIES}", "-d", POLICY_FOLDER, "true", v0=v0)
        for name in (name for name in source.files if name.endswith(".rego")):
            module = opa.run(folder, "parse", "--format=json", f"{POLICY_FOLDER}/{name}", v0=v0)
            package = [part["value"] for part in module["package"]["path"][1:]]
            names = (rule["head"]["ref"][0]["value"] for rule in module.get("rules", ()) if "args" not in rule["head"])
            rules |= {(*package, name) for name in names if _RULE.fullmatch(name)}
    return rules


def _chosen(rules: set[tuple[str, ...]], namespaces: list[str]) -> list[tuple[str, ...]]:
    packages = {".".join(rule[:-1]) for rule in rules}
    if not packages:
        raise PolicyError("It has no rule named deny, violation or warn, so it would pass every plan.")
    if missing := [name for name in namespaces if name not in packages]:
        raise PolicyError(f"There is no such rule in {listed(missing)}. There is in {listed(sorted(packages))}.")
    return sorted(rule for rule in rules if not namespaces or ".".join(rule[:-1]) in namespaces)
