"""Compares what two JSON policies grant, so that reordering, renaming or narrowing one raises nothing."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from reviewer.analysis.diff import Differ, parse_embedded
from reviewer.analysis.marks import members
from reviewer.wording import listed, shortened

# Condition keys that tie a statement for every principal to callers whom the owner chose.
_NAMES_THE_CALLER = re.compile(
    r":(source(arn|account|owner|vpce?|ip|orgid|orgpaths)|vpcsourceip|principal(arn|account|org\w+|servicename|tag/.*)"
    r"|userid|username|calleraccount|dataaccesspoint(account|arn)|accessedviamounttarget|endpoint|sub)$"
)
_READS = re.compile(r":(describe|list|get|batchget|view|read)")


class _Statement(Struct):
    name: str
    allows: bool
    actions: list[str]
    not_actions: list[str]
    resources: list[str]
    principals: list[str]
    public: bool


def has_policy(value: Any) -> bool:
    return next(_policy_texts(value), None) is not None


def widened(before: Any, after: Any, differ: Differ) -> Iterator[str]:
    """A sentence for each way in which the policies within `after` grant more than those within `before`."""
    old, new = _statements(before, differ), _statements(after, differ)
    grants = [statement for statement in old if statement.allows]

    def shown(values: list[str]) -> str:
        return listed([shortened(differ.display(value), 60) for value in values])

    for statement in new:
        if not statement.allows:
            continue
        public = [earlier for earlier in grants if earlier.public]
        if statement.public and not (public and all(_granting(action, public) for action in statement.actions)):
            actions = shown(statement.actions) or "almost any action"
            yield f'{statement.name} lets anyone (principal "*") call {actions}.'
        elif wildcards := _new_wildcards(statement, grants, first_policy=not old):
            yield f"{statement.name} gains the wildcard action{'s' * (len(wildcards) > 1)} {shown(wildcards)}."
        elif statement.not_actions and not any(_excludes_less(earlier, statement) for earlier in grants):
            yield f"{statement.name} allows every action except {shown(statement.not_actions)}."
        elif spread := _spread_to_every_resource(statement, grants):
            yield f'{statement.name} now allows {shown(spread)} on every resource ("*").'


def _policy_texts(value: Any) -> Iterator[str]:
    if type(value) is str and '"Statement"' in value:
        yield value
    elif type(value) in (dict, list):
        for _, item in members(value):
            yield from _policy_texts(item)


def _statements(value: Any, differ: Differ) -> list[_Statement]:
    found = []
    for text in _policy_texts(value):
        policy = parse_embedded(text)
        entries = policy.get("Statement") if type(policy) is dict else None
        for number, entry in enumerate(entries if type(entries) is list else [entries], start=1):
            if type(entry) is dict:
                principals = _strings(entry.get("Principal"))
                anyone = "*" in principals or "arn:aws:iam::*:root" in principals or "NotPrincipal" in entry
                statement = _Statement(
                    name=f"Statement {shortened(differ.scrubber.clean(str(entry.get('Sid') or number)), 60)}",
                    allows=str(entry.get("Effect")).lower() == "allow",
                    actions=_strings(entry.get("Action")),
                    not_actions=_strings(entry.get("NotAction")),
                    resources=_strings(entry.get("Resource")),
                    principals=principals,
                    public=anyone and not _names_the_caller(entry.get("Condition")),
                )
                found.append(statement)
    return found


def _strings(value: Any) -> list[str]:
    if type(value) in (dict, list):
        return [text for _, item in members(value) for text in _strings(item)]
    return [value] if type(value) is str else []


def _names_the_caller(condition: Any) -> bool:
    for operator, tests in condition.items() if type(condition) is dict else ():
        # These operators also pass for a caller who lacks the key.
        if type(tests) is dict and not re.search("not|null|ifexists|forallvalues", operator.lower()):
            for key, values in tests.items():
                if _NAMES_THE_CALLER.search(key.lower()) and not {"*", "0.0.0.0/0", "::/0"} & {*_strings(values)}:
                    return True
    return False


def _granting(action: str, grants: list[_Statement]) -> list[_Statement]:
    def includes(patterns: list[str]) -> bool:
        return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)

    def overlaps(patterns: list[str]) -> bool:
        return includes(patterns) or any(fnmatchcase(pattern.lower(), action.lower()) for pattern in patterns)

    return [s for s in grants if includes(s.actions) or (s.not_actions and not overlaps(s.not_actions))]


def _had(action: str, statement: _Statement, grants: list[_Statement]) -> bool:
    """Whether the statement's principals were granted the action, on those of its resources that are not new."""
    granting = _granting(action, grants)
    principals = {name for earlier in granting for name in earlier.principals}
    if not granting or not ("*" in principals or principals.issuperset(statement.principals)):
        return False
    familiar = {name for earlier in grants for name in earlier.resources}.intersection(statement.resources)
    reached = [pattern for earlier in granting for pattern in earlier.resources]
    return all(any(fnmatchcase(name, pattern) for pattern in reached) for name in familiar)


def _new_wildcards(statement: _Statement, grants: list[_Statement], *, first_policy: bool) -> list[str]:
    wildcards = [action for action in statement.actions if "*" in action and not _had(action, statement, grants)]
    if not first_policy:
        return wildcards
    # Nearly every new policy has a Describe*, and every key's policy hands the key to its own account.
    for_own_account = bool(statement.principals) and all(name.endswith(":root") for name in statement.principals)
    routine = {"kms:generatedatakey*", "kms:reencrypt*", "kms:encrypt*", "kms:decrypt*"}
    routine |= {"kms:*"} if for_own_account else set()
    return [action for action in wildcards if action.lower() not in routine and not _READS.search(action.lower())]


def _excludes_less(earlier: _Statement, statement: _Statement) -> bool:
    return "*" in earlier.actions or (bool(earlier.not_actions) and {*earlier.not_actions} <= {*statement.not_actions})


def _spread_to_every_resource(statement: _Statement, grants: list[_Statement]) -> list[str]:
    if "*" not in statement.resources or statement.principals:
        return []
    earlier = {action: _granting(action, grants) for action in statement.actions}
    return [action for action, found in earlier.items() if found and all("*" not in s.resources for s in found)]
