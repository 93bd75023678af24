"""The one definition of "the same plan": two plans are the same if nothing that their applies would do differs.

That is their changes, with each import's id and each move's source; their outputs and actions; their variables, and
what data sources read if a provisioner can use it; every file sent, which covers provisioners and providers; and how
and where they were planned. Secrets count, through keyed hashes.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reviewer.analysis.compare import Comparison, SourceLine, compare_fingerprints
from reviewer.analysis.configuration import resource_blocks
from reviewer.analysis.marks import canonical
from reviewer.analysis.matching import match_lines
from reviewer.analysis.review import Change
from reviewer.analysis.rows import rows
from reviewer.analysis.scrubber import Scrubber
from reviewer.planfile.document import decode
from reviewer.planfile.source import Source
from reviewer.plans.models import Plan
from reviewer.plans.provenance import Provenance
from reviewer.plans.reviews import change_of, source_of
from reviewer.plans.uploads import Contents, fingerprint_key

_SETTINGS = {
    "engine": "the engine",
    "engine_version": "the engine's version",
    "mode": "the planning mode",
    "targets": "the targets",
    "excludes": "what is excluded",
}
_CONTEXT = 2


@dataclass(frozen=True)
class Differences:
    changes: Comparison
    others: list[str]
    """Such as "the variable size" or "the output url"."""
    files: list[str]
    complete: bool
    """False if one of the plans is too old, or too bare, to have all of its parts compared."""

    @property
    def same_changes(self) -> bool:
        return not (self.changes.added or self.changes.altered or self.changes.removed)

    @property
    def same_plan(self) -> bool:
        return self.same_changes and self.complete and not (self.others or self.files)


def hash_parts(contents: Contents, scrubber: Scrubber) -> dict[str, str]:
    """Hash what the stored changes and files do not cover, for `Provenance.parts`. Each is named as a page words it."""
    key = fingerprint_key()
    return {
        scrubber.clean(name): hashlib.blake2b(canonical(value), key=key, digest_size=8).hexdigest()
        for name, value in _parts(contents)
    }


def _parts(contents: Contents) -> Iterator[tuple[str, Any]]:
    document, saved = contents.document, contents.saved
    for name, value in document.variable_values().items():
        yield f"the variable {name}", value
    for name, output in document.output_changes.items():
        yield f"the output {name}", [output.actions, decode(output.after), decode(output.after_unknown)]
    yield (
        "the actions",
        sorted(canonical([each.address, decode(each.config_values)]) for each in document.action_invocations),
    )
    imports = [(each.address, each.change.importing) for each in document.resource_changes if each.change.importing]
    yield "the imports", imports
    provisioners = {
        address: block["provisioners"]
        for address, block in resource_blocks(document).items()
        if "provisioners" in block
    }
    yield "a provisioner", provisioners
    if saved:
        yield (
            "the state",
            [saved.backend.partial_location, saved.backend.workspace, contents.origin.backend_environment],
        )
        yield "a provider", saved.providers
        if Source(saved).mentions(rb"provisioner"):
            read = {each.address: [instance.values for instance in each.read()] for each in saved.state.data_sources()}
            yield "what data sources read, which a provisioner may use", read


def differences(earlier: Plan, plan: Plan) -> Differences:
    old, new = Provenance.of(earlier.provenance), Provenance.of(plan.provenance)
    others = [words for name, words in _SETTINGS.items() if getattr(earlier, name) != getattr(plan, name)]
    if old.parts and new.parts:
        others += [name for name in old.parts | new.parts if old.parts.get(name) != new.parts.get(name)]
    others += ["the accounts"] * (old.accounts != new.accounts)
    old_files, new_files = (
        {(file.path, file.sha256, file.mode) for file in source_of(each)} for each in (earlier, plan)
    )
    return Differences(
        compare_fingerprints(_fingerprints(earlier), _fingerprints(plan)),
        others,
        sorted({path for path, _, _ in old_files ^ new_files}),
        complete=bool(old.parts and new.parts and earlier.plan_file_hash and plan.plan_file_hash),
    )


def _fingerprints(plan: Plan) -> dict[str, str]:
    """A stored fingerprint leaves out the import's id and the move's source, so that like changes fold together."""
    changes = plan.changes.order_by("position")
    if plan.counts.get("import"):
        return {
            row.key: f"{row.fingerprint} {row.previous_address} {change_of(row).import_id}"
            for row in changes.iterator()
        }
    return {
        key: f"{fingerprint} {moved} "
        for key, fingerprint, moved in changes.values_list("key", "fingerprint", "previous_address")
    }


def lines_that_differ(old: Change, new: Change) -> list[SourceLine | None]:
    """Write both changes as lines, and keep those that differ, with a few around them. None is a gap."""
    olds, news = list(_lines(old)), list(_lines(new))
    lines = [
        SourceLine("remove", None, None, olds[i or 0])
        if j is None
        else SourceLine("add" if i is None else "same", None, None, news[j])
        for i, j in match_lines(olds, news)
    ]
    near = {at + step for at, line in enumerate(lines) if line.op != "same" for step in range(-_CONTEXT, _CONTEXT + 1)}
    return [line if at in near else None for at, line in enumerate(lines) if at in near or at - 1 in near]


def _lines(change: Change) -> Iterator[str]:
    yield change.action
    yield from [f"import id: {change.import_id}"] * change.imported
    yield from [f"moved from: {change.moved_from}"] * bool(change.moved_from)
    for row in rows(change.diff):
        label = "" if row.kind == "line" else f"{row.label}: "
        yield f"{'  ' * row.depth}{row.symbol} {label}{' → '.join(filter(None, [row.before, row.after]))}"
