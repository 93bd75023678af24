"""Notices the commands that an apply will run."""

import re
from collections.abc import Sequence
from typing import Any

from reviewer.analysis.changes import without_keys
from reviewer.analysis.configuration import Configuration, entries, section
from reviewer.analysis.diff import Differ
from reviewer.analysis.review import Change, SourceInput
from reviewer.analysis.source import blocks, text_of
from reviewer.analysis.text import visible
from reviewer.planfile.document import ResourceChange
from reviewer.wording import listed, shortened

_BLOCK = re.compile(r'^[ \t]*(?:resource\s+"?([\w-]+)"?\s+"?([\w-]+)"?|removed)\s*\{', re.MULTILINE)
_PROVISIONER = re.compile(r'^[ \t]*provisioner\s+"?[\w-]+"?\s*\{', re.MULTILINE)
_ON_DESTROY = re.compile(r'(?:^|\{)[ \t]*when\s*=\s*"?destroy\b', re.MULTILINE)
_FROM = re.compile(r"\bfrom\s*=\s*(\S+)")
# A provisioner that runs on destroy may refer to nothing else.
_ALLOWED_ON_DESTROY = ("self", "count", "each", "path", "terraform")


class Provisioners:
    """Plan JSON lists provisioners but not when they run, and omits those of `removed` blocks. The source has both."""

    def __init__(self, configuration: Configuration, sources: Sequence[SourceInput], differ: Differ) -> None:
        self._differ = differ
        self._configured = {
            name: found for name, block in configuration.items() if (found := entries(block, "provisioners"))
        }
        self._on_destroy: dict[str, set[bool]] = {}  # by "type.name"; several modules may use one name
        self._removed: set[str] = set()
        for source in sources:
            if source.embedded and source.path.endswith((".tf", ".tofu")) and b"provisioner" in (source.content or b""):
                self._read_source(text_of(source))

    def _read_source(self, text: str) -> None:
        for start, end in blocks(text, _BLOCK):
            body = text[start:end]
            timings = {bool(_ON_DESTROY.search(body, i, j)) for i, j in blocks(body, _PROVISIONER)}
            if (head := _BLOCK.match(body)) and head[1]:
                self._on_destroy.setdefault(f"{head[1]}.{head[2]}", set()).update(timings)
            elif timings and (target := _FROM.search(body)):
                self._removed.add(target[1])

    def run_by(self, resource: ResourceChange, change: Change) -> str:
        """A sentence on what this change runs, or ""."""
        if change.action == "read" and resource.type == "external":
            return "Applying runs this data source's program."
        creates, destroys = ("create" in resource.change.actions), ("delete" in resource.change.actions)
        if not (creates or destroys) or resource.deposed or not (self._configured or self._removed):
            return ""
        block = without_keys(resource.address)
        if destroys and any(f".{block}".endswith(f".{target}") for target in self._removed):
            return "Destroying it runs the provisioner in its removed block."
        provisioners = self._configured.get(block, [])
        timings = self._on_destroy.get(f"{resource.type}.{resource.name}")
        if not creates:
            provisioners = [provisioner for provisioner in provisioners if _may_run_on_destroy(provisioner)]
        if not provisioners or (timings and not ((creates and False in timings) or (destroys and True in timings))):
            return ""
        what = listed([self._describe(provisioner) for provisioner in provisioners], 3)
        if creates or timings:
            return f"Applying runs {what}."
        return f"Destroying it runs {what}, if that has `when = destroy`. Plan JSON does not say: check the source."

    def _describe(self, provisioner: dict[str, Any]) -> str:
        expressions = section(provisioner, "expressions")
        constants = (section(expressions, name).get("constant_value") for name in ("command", "inline", "script"))
        command = next((f" ({shortened(self._differ.display(value))})" for value in constants if value), "")
        return f"its {visible(str(provisioner.get('type')))} provisioner{command}"


def _may_run_on_destroy(provisioner: dict[str, Any]) -> bool:
    expressions = [item for item in section(provisioner, "expressions").values() if isinstance(item, dict)]
    references = [str(reference) for item in expressions for reference in item.get("references") or ()]
    return all(reference.partition(".")[0] in _ALLOWED_ON_DESTROY for reference in references)
