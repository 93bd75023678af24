"""Reads the statements of AWS's JSON policies."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec import Struct

from reviewer.analysis.embedded import parse_embedded
from reviewer.analysis.findings.resources import Resource
from reviewer.analysis.findings.sentences import Wording
from reviewer.analysis.findings.values import values_at
from reviewer.analysis.marks import PENDING
from reviewer.analysis.mentions import strings_in

# Condition keys that tie a statement to callers whom the owner chose.
_NAMES_THE_CALLER = re.compile(
    r":(source(arn|account|owner|vpce?|ip|orgid|orgpaths)|vpcsourceip|principal(arn|account|org\w+|servicename|tag/.*)"
    r"|userid|username|calleraccount|dataaccesspoint(account|arn)|accessedviamounttarget|endpoint|sub)$"
)
# These operators also pass for a caller who lacks the key.
_LENIENT_OPERATOR = re.compile("not|null|ifexists|forallvalues")


class Test(NamedTuple):
    """One key of a statement's Condition."""

    operator: str  # in lower case
    key: str
    values: frozenset[str]

    @property
    def names_the_caller(self) -> bool:
        is_open = _LENIENT_OPERATOR.search(self.operator) or self.values & {"*", "0.0.0.0/0", "::/0"}
        return bool(_NAMES_THE_CALLER.search(self.key.lower())) and not is_open


class Statement(Struct):
    name: str  # redacted
    allows: bool
    actions: list[str]
    not_actions: list[str]
    resources: list[str]
    principals: list[str]
    anyone: bool
    tests: list[Test]

    @property
    def public(self) -> bool:
        return self.anyone and not any(test.names_the_caller for test in self.tests)

    def covers(self, action: str) -> bool:
        if not self.not_actions:
            return includes(self.actions, action)
        return not includes(self.not_actions, action) and not any(includes([action], a) for a in self.not_actions)


def includes(patterns: Iterable[str], name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def changed_policies(resource: Resource, wording: Wording) -> Iterator[tuple[list[Statement], list[Statement]]]:
    """The old and new statements of each policy attribute that changes, and is known."""
    for name in resource.before | resource.after:
        before, after = resource.before.get(name), resource.after.get(name)
        if ("polic" in name or name == "content") and before != after and _is_known(after):
            yield list(_statements(before, wording)), list(_statements(after, wording))


def _is_known(value: Any) -> bool:
    """The attribute holds a policy, or blocks that each hold one."""
    return PENDING not in values_at(value, "policy" if type(value) is list else "")


def _statements(value: Any, wording: Wording) -> Iterator[Statement]:
    for _, text in strings_in(value):
        policy = parse_embedded(text) if '"Statement"' in text else None
        for number, entry in enumerate(values_at(policy, "Statement"), start=1):
            if type(entry) is dict:
                principals = _strings(entry.get("Principal"))
                yield Statement(
                    name=f"Statement {wording.plain(str(entry.get('Sid') or number))}",
                    allows=str(entry.get("Effect")).lower() == "allow",
                    actions=_strings(entry.get("Action")),
                    not_actions=_strings(entry.get("NotAction")),
                    resources=_strings(entry.get("Resource")),
                    principals=[_as_arn(principal) for principal in principals],
                    anyone="*" in principals or "arn:aws:iam::*:root" in principals or "NotPrincipal" in entry,
                    tests=list(_tests(entry.get("Condition"))),
                )


def _strings(value: Any) -> list[str]:
    return [text for _, text in strings_in(value)]


def _as_arn(principal: str) -> str:
    return f"arn:aws:iam::{principal}:root" if principal.isdecimal() else principal


def _tests(condition: Any) -> Iterator[Test]:
    for operator, tests in condition.items() if type(condition) is dict else ():
        for key, values in tests.items() if type(tests) is dict else ():
            texts = (value if type(value) is str else str(value).lower() for value in values_at(values, ""))
            yield Test(operator.lower(), key, frozenset(texts))
