"""Puts a plan's values into the sentences of findings, redacted and in words that people use."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from reviewer.analysis.changes import without_keys
from reviewer.analysis.configuration import Configuration, references_in, section
from reviewer.analysis.diff import Differ
from reviewer.analysis.encoded import decoded
from reviewer.analysis.findings.resources import Resource
from reviewer.analysis.findings.values import SECONDS, number_of, values_at
from reviewer.analysis.marks import PENDING, is_empty
from reviewer.analysis.review import SENSITIVE
from reviewer.wording import counted, listed, shortened

_LONGEST_QUOTED = 200
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_NEEDS_NO_QUOTES = re.compile(r"true|false|-?\d+")
_AZURE_ID = re.compile(r"/subscriptions/[^/]+/resourceGroups/", re.IGNORECASE)
_SECONDS_IN = {"year": 365 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
# What the name of an attribute says about its unit.
_UNITS = [
    (re.compile(r"_ms$"), Decimal("0.001")),
    (re.compile(r"(?<![a-z])seconds|retention_policy\.retention_period$"), Decimal(1)),
    (re.compile(r"(?<![a-z])hours"), Decimal(3600)),
    (re.compile(r"(?<![a-z])days|(backup|snapshot)_retention_(period|limit)$|delete_after$|\.age$"), Decimal(86400)),
]


class Wording:
    def __init__(self, differ: Differ, configuration: Configuration) -> None:
        self._differ = differ
        self._configuration = configuration

    def value(self, value: Any) -> str:
        if type(value) is dict:
            entries = [f"{self.plain(key)} = {self.value(item)}" for key, item in value.items() if not is_empty(item)]
            return shortened(", ".join(entries), 120) or "an empty block"
        if type(value) is list:
            return self.values(value)
        if type(value) is str and _NEEDS_NO_QUOTES.fullmatch(value):
            return self.plain(value)
        shown = self._differ.display(value)
        return shortened(_AZURE_ID.sub("…/", shown), 120)

    def values(self, values: Iterable[Any]) -> str:
        return listed(list(dict.fromkeys(self.value(value) for value in values if value != ""))) or "not set"

    def plain(self, text: str) -> str:
        """A name, without quotes."""
        return shortened(self._differ.scrubber.clean(text), 120)

    def addresses(self, addresses: Iterable[str]) -> str:
        return listed(list(dict.fromkeys(map(self._differ.scrubber.address, addresses))), 3)

    def durations(self, path: str, old: Any, new: Any) -> str | None:
        """Such as "30 → 7 days", or "never → 30 days" for an `old` of None. None if the path is no length of time."""
        sides = ["never" if value is None else _duration(path, value) for value in (old, new)]
        if not all(sides) or SENSITIVE in self.values([old, new]):
            return None
        (number, _, unit), (_, _, new_unit) = (side.partition(" ") for side in sides)
        return f"{number if unit and unit.rstrip('s') == new_unit.rstrip('s') else sides[0]} → {sides[1]}"

    def filled(self, template: str, resource: Resource) -> str:
        """Fills in each {path}. Of {one|another|plain words}, the first that has a value is used."""

        def fill(match: re.Match[str]) -> str:
            for path in match[1].split("|"):
                if " " in path:
                    return path
                values = [value for value in values_at(resource.values, path) if not is_empty(value)]
                if known := [value for value in values if value is not PENDING]:
                    return (len(known) == 1 and self._length_of_time(path, known[0])) or self.values(known)
                if values and (source := self._source_of(resource, path)):
                    return source
            return "one that is not known yet"

        return _PLACEHOLDER.sub(fill, template)

    def _length_of_time(self, path: str, value: Any) -> str:
        return "" if SENSITIVE in self.value(value) else _duration(path, value)

    def _source_of(self, resource: Resource, path: str) -> str:
        """What the configuration takes an unknown value from."""
        arguments = section(self._configuration.get(without_keys(resource.address)), "expressions")
        references = references_in(arguments.get(path.partition(".")[0]))
        return self.plain(next(references, ""))


def _duration(path: str, value: Any) -> str:
    seconds = number_of(value)
    unit = Decimal(1) if str(value)[-1:] in SECONDS else next((n for name, n in _UNITS if name.search(path)), None)
    if seconds is None or unit is None:
        return ""
    seconds *= unit
    for name, length in _SECONDS_IN.items():
        is_stated_in_years = str(value).endswith("Y")
        if seconds % length == 0 and (name != "year" or is_stated_in_years):
            return counted(int(seconds / length), name)
    return ""


def fits_a_sentence(value: Any) -> bool:
    """Blocks, documents and scripts are left to the diff."""
    if type(value) is not str:
        return type(value) is not dict
    return (
        len(value) <= _LONGEST_QUOTED and "\n" not in value and not value.startswith(("{", "[")) and not decoded(value)
    )


def placeholders(template: str) -> list[str]:
    """The paths that a sentence names."""
    return [path for match in _PLACEHOLDER.findall(template) for path in match.split("|") if " " not in path]
