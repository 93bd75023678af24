"""Compares the approved plan with a second plan made just now, naming attributes and never their values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from reviewer.analysis.volatile import moves_by_itself
from reviewer.engine.states import Instance, State, unlike_instances, with_deposed
from reviewer.patterns import matches
from reviewer.planfile.document import PlanDocument, ResourceChange, ValueChange, decode

Scope = Literal["all", "touched", "off"]
Path = tuple[str | int, ...]

_ABSENT = object()
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_TIME_FIELDS = ("%Y", "%y", "%m", "%d", "%H", "%I", "%M", "%S")


@dataclass(frozen=True)
class Difference:
    address: str
    what: str
    ignored_because: str = ""


def differences(one: Any, other: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Where two parsed JSON values differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from differences(one.get(key, _ABSENT), other.get(key, _ABSENT), (*path, key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from differences(pair[0], pair[1], (*path, index))
    elif one != other or isinstance(one, bool) != isinstance(other, bool):
        yield path, one, other


def same(one: Any, other: Any) -> bool:
    return next(differences(one, other), None) is None


def edited_in_state(planned: State, current: State) -> list[str]:
    """The addresses at which two states, both from before refresh, differ."""
    edited = [
        address
        for address, _, one, other in unlike_instances(planned, current)
        if not (one and other and one.status == other.status and same(_attributes(one), _attributes(other)))
    ]
    outputs = differences(planned.output_values(), current.output_values())
    return edited + list(dict.fromkeys(f"output.{path[0]}" for path, _, _ in outputs))


def _attributes(instance: Instance) -> dict[str, Any]:
    return instance.attributes or instance.attributes_flat or {}


@dataclass
class Comparison:
    """Collects the differences between two plans, with the reason for each one that does not count."""

    approved: PlanDocument
    scope: Scope
    patterns: Sequence[str]
    plan_times: tuple[str, str] | None
    """When each plan was made, if the configuration calls `plantimestamp()`."""
    found: list[Difference] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._changes = _managed(self.approved.resource_changes)
        self._touched = {
            address
            for address, resource in self._changes.items()
            if resource.change.actions != ("no-op",) or resource.change.importing or resource.previous_address
        }
        if not self._changes:
            self._touched = set(_managed(self.approved.resource_drift))
        self._excused: dict[str, str] = {}
        self._reported: set[str] = set()
        self._remote_state_changed = False

    def compare_objects(self, planned: State, current: State) -> None:
        """Compare the real objects, as each plan found them when it refreshed."""
        for address, resource, one, other in unlike_instances(planned, current):
            if resource.mode != "managed":
                self._remote_state_changed |= resource.type == "terraform_remote_state" and one != other
            elif one and other:
                sensitive = one.sensitive_names() | other.sensitive_names()
                for path, _, _ in differences(_attributes(one), _attributes(other)):
                    self._add(address, _name(path, sensitive), self._excuse(address, resource.type, path))
            else:
                self._add(
                    address, "changed or deleted" if one else "exists again", self._excuse(address, resource.type)
                )
        self._reported = {difference.address for difference in self.found if not difference.ignored_because}

    def compare_changes(self, second: PlanDocument) -> None:
        """Compare what each plan would do. Call `compare_objects` first."""
        others = _managed(second.resource_changes)
        pairs = [
            (address, resource.type, self._changes.get(address), others.get(address))
            for address, resource in (self._changes | others).items()
            if address not in self._reported
        ]
        # A change that only an ignored difference calls for makes values unknown, in its dependants too.
        knock_on = any(
            one and other and address in self._excused and one.change.actions != other.change.actions
            for address, _, one, other in pairs
        )
        for address, kind, one, other in pairs:
            if one and other:
                self._compare_change(address, kind, one.change, other.change, knock_on)
            else:
                what = "no longer planned" if one else "newly planned"
                self._add(address, what, self._excuse(address, kind))
        # Outputs often carry values of the moment, but those taken from another stack must be current.
        if self._remote_state_changed:
            for name, change in self.approved.output_changes.items():
                again = second.output_changes.get(name)
                if again and not same(decode(change.after), decode(again.after)):
                    self._add(f"output.{name}", "planned value", self._by_pattern(f"output.{name}", "output", ()))

    def _compare_change(self, address: str, kind: str, one: ValueChange, other: ValueChange, knock_on: bool) -> None:
        count = len(self.found)
        if one.after != other.after:
            unknown = decode(other.after_unknown)
            sensitive = _marked(decode(one.after_sensitive)) | _marked(decode(other.after_sensitive))
            for path, old, new in differences(decode(one.after), decode(other.after)):
                why = self._excuse(address, kind, path)
                if not why and self.plan_times and _follows_clock(old, new, *self.plan_times):
                    why = "follows plantimestamp()"
                if not why and (knock_on or address in self._excused) and _is_unknown(unknown, path):
                    why = "follows from an ignored difference"
                if path:
                    self._add(address, f"planned {_name(path, sensitive)}", why)
        if one.actions != other.actions and all(difference.ignored_because for difference in self.found[count:]):
            what = f"would now {' and '.join(other.actions)}, not {' and '.join(one.actions)}"
            # An ignored value can call for an update or a replacement, but never takes a resource out of the source.
            follows = "" if {("delete",), ("forget",)} & {one.actions, other.actions} else self._excused.get(address)
            self._add(address, what, follows or self._excuse(address, kind))

    def _add(self, address: str, what: str, ignored_because: str) -> None:
        self.found.append(Difference(address, what, ignored_because))
        if ignored_because:
            self._excused.setdefault(address, ignored_because)

    def _excuse(self, address: str, kind: str, path: Path = ()) -> str:
        if self.scope == "touched" and address not in self._touched:
            return "the plan does not touch it"
        names = [step for step in path if isinstance(step, str)]
        if moves_by_itself(kind, names):
            return "moves by itself"
        return self._by_pattern(address, kind, path)

    def _by_pattern(self, address: str, kind: str, path: Path) -> str:
        attributes = [".".join(map(str, path[:length])) for length in range(1, len(path) + 1)]
        owners = {address, re.sub(r'\[(\d+|"(?:[^"\\]|\\.)*")\]$', "", address), kind}
        names = [*owners, *attributes, *(f"{owner}.{attribute}" for owner in owners for attribute in attributes)]
        for pattern in self.patterns:
            if any(matches(name, [pattern]) for name in names):
                return f"matches {pattern}"
        return ""


def _managed(changes: list[ResourceChange]) -> dict[str, ResourceChange]:
    return {with_deposed(change.address, change.deposed): change for change in changes if change.mode == "managed"}


def _name(path: Path, sensitive: set[str]) -> str:
    # The keys of a sensitive map are part of the secret.
    return ".".join(map(str, path[:1] if path and path[0] in sensitive else path))


def _has_mark(mask: Any) -> bool:
    if isinstance(mask, dict | list):
        return any(map(_has_mark, mask.values() if isinstance(mask, dict) else mask))
    return mask is True


def _marked(mask: Any) -> set[str]:
    return {name for name, item in mask.items() if _has_mark(item)} if isinstance(mask, dict) else set()


def _is_unknown(mask: Any, path: Path) -> bool:
    for step in path:
        if isinstance(mask, dict):
            mask = mask.get(step)
        elif isinstance(mask, list) and isinstance(step, int) and step < len(mask):
            mask = mask[step]
    return mask is True


def _follows_clock(old: Any, new: Any, then: str, now: str) -> bool:
    """Whether two texts differ only as the two plans' times do, directly or through `timeadd` or `formatdate`."""
    if not isinstance(old, str) or not isinstance(new, str):
        return False
    try:
        first, second = datetime.fromisoformat(then), datetime.fromisoformat(now)
        if _TIME.sub(lambda m: f"{datetime.fromisoformat(m[0]) + (second - first):%Y-%m-%dT%H:%M:%SZ}", old) == new:
            return True
    except (ValueError, OverflowError):
        return False
    fields = [(first.strftime(code), second.strftime(code)) for code in _TIME_FIELDS]

    def spelled(one: str, other: str) -> bool:
        return one == other or any(
            one.startswith(a) and other.startswith(b) and spelled(one[len(a) :], other[len(b) :]) for a, b in fields
        )

    olds, news = re.split(r"(\d+)", old), re.split(r"(\d+)", new)
    return len(olds) == len(news) and all(
        one == other or (len(one) <= 14 and spelled(one, other)) for one, other in zip(olds, news, strict=True)
    )
