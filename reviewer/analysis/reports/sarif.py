"""Reads SARIF 2.1.0, as Trivy and Checkov write it."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import Struct, field

from reviewer.analysis.reports.places import Places
from reviewer.analysis.reports.results import ScanResult
from reviewer.analysis.review import Severity
from reviewer.analysis.scrubber import Scrubber
from reviewer.planfile.errors import PlanFileError
from reviewer.wording import shortened

_LEVELS: dict[str, Severity] = {"error": "high", "warning": "medium"}
_SCORES: list[tuple[float, Severity]] = [(9, "critical"), (7, "high"), (4, "medium"), (0, "low")]


class Text(Struct):
    text: str = ""


class Configuration(Struct):
    level: str = "warning"


class Rule(Struct, rename="camel"):
    id: str = ""
    short_description: Text = field(default_factory=Text)
    help: Text = field(default_factory=Text)
    help_uri: str | None = None
    default_configuration: Configuration = field(default_factory=Configuration)
    properties: dict[str, Any] = {}


class Driver(Struct):
    name: str
    rules: list[Rule] | None = None


class Tool(Struct):
    driver: Driver


class ArtifactLocation(Struct):
    uri: str = ""


class Region(Struct, rename="camel"):
    start_line: int = 0


class PhysicalLocation(Struct, rename="camel"):
    artifact_location: ArtifactLocation = field(default_factory=ArtifactLocation)
    region: Region = field(default_factory=Region)


class Location(Struct, rename="camel"):
    physical_location: PhysicalLocation = field(default_factory=PhysicalLocation)


class Suppression(Struct):
    status: str = "accepted"


class Result(Struct, rename="camel"):
    message: Text
    rule_id: str = ""
    kind: str = "fail"
    level: str = ""
    locations: list[Location] | None = None
    suppressions: list[Suppression] | None = None


class Invocation(Struct, rename="camel"):
    execution_successful: bool = True


class Run(Struct):
    tool: Tool
    results: list[Result] | None = None
    invocations: list[Invocation] = []


class Log(Struct):
    runs: list[Run]
    version: str


def checked(log: Log, name: str) -> Log:
    """Refuses the log of a scan that did not run, which would otherwise read as one that found nothing."""
    if not log.version.startswith("2."):
        raise PlanFileError(f"{name} is not of SARIF's version 2.")
    for run in log.runs:
        if run.results is None or not all(each.execution_successful for each in run.invocations):
            raise PlanFileError(f"{name} says that the scanner failed, so it has no results to go by.")
    return log


def tool_of(run: Run, scrubber: Scrubber) -> str:
    return shortened(scrubber.clean(run.tool.driver.name), 60)


def results_of(run: Run, places: Places, scrubber: Scrubber) -> Iterator[ScanResult]:
    rules = {rule.id: rule for rule in run.tool.driver.rules or ()}
    seen = set()
    for result in run.results or ():
        rule, first_of_rule = rules.get(result.rule_id, Rule()), result.rule_id not in seen
        seen.add(result.rule_id)
        if result.kind in ("pass", "notApplicable") or any(s.status == "accepted" for s in result.suppressions or ()):
            continue
        where = result.locations[0].physical_location if result.locations else PhysicalLocation()
        file, line = unquote(where.artifact_location.uri).removeprefix("file://"), where.region.start_line
        text = scrubber.scrub(result.message.text)
        if _labelled(text, "Type") == "terraformplan":
            file, line = "", 0  # Trivy scans plan JSON as a main.tf that it has made up.
        resources = places.blocks_at(file, line)
        if first_of_rule and not resources:  # Checkov names only a rule's first resource.
            resources = places.blocks_named(_labelled(rule.help.text, "Resource"))
        url = rule.help_uri or ""
        yield ScanResult(
            tool=tool_of(run, scrubber),
            rule=shortened(scrubber.clean(result.rule_id), 100),
            severity=_severity(result, rule),
            message=shortened(scrubber.clean(_labelled(text, "Message") or text or rule.short_description.text), 500),
            file=shortened(scrubber.clean(file), 300),
            line=line,
            help_url=url if re.fullmatch(r"https://[!-~]{1,500}", url) and scrubber.scrub(url) == url else "",
            resources=resources,
            keys=places.keys_of(resources),
        )


def _labelled(text: str, label: str) -> str:
    found = re.search(rf"^{label}: (.*)", text, re.M)
    return found[1].strip() if found else ""


def _severity(result: Result, rule: Rule) -> Severity:
    try:
        score = float(rule.properties["security-severity"])
    except (KeyError, TypeError, ValueError):
        return _LEVELS.get(result.level or rule.default_configuration.level, "low")
    return next((severity for least, severity in _SCORES if score >= least), "low")
