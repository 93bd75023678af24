"""Collects the findings of one plan: first from each change alone, then from the changes together."""

from collections.abc import Iterator, Sequence
from typing import Any

from reviewer.analysis.changes import Sides
from reviewer.analysis.configuration import Configuration
from reviewer.analysis.diff import Differ
from reviewer.analysis.drift import reverts_drift
from reviewer.analysis.findings import ingress, policies, settings
from reviewer.analysis.findings.knowledge import Knowledge, holds_for, knowledge_of, values_at
from reviewer.analysis.findings.provisioners import Provisioners
from reviewer.analysis.findings.renames import index_shifts, likely_renames
from reviewer.analysis.groups import KIND_ORDER
from reviewer.analysis.marks import PENDING
from reviewer.analysis.review import Change, DriftEntry, Finding, FindingKind, Review, SourceInput
from reviewer.planfile.document import ResourceChange
from reviewer.wording import counted, listed, shortened

_MAX_SENTENCES = 6
_IN_A_SECRET: dict[FindingKind, str] = {
    "protection_lowered": "A protection is weakened inside a sensitive value, which cannot be shown.",
    "access_widened": "Access is widened inside a sensitive value, which cannot be shown.",
}


class Inspector:
    def __init__(self, configuration: Configuration, sources: Sequence[SourceInput], differ: Differ) -> None:
        self._differ = differ
        self._provisioners = Provisioners(configuration, sources, differ)
        self._findings: list[Finding] = []
        self._store_ranks: dict[str, int] = {}
        self._destroyed_names: set[str] = set()
        self._lost_guards: list[tuple[Finding, set[str]]] = []

    def inspect(self, resource: ResourceChange, change: Change, sides: Sides) -> None:
        """Sees real values, so every value goes through the differ on its way into a message."""
        if change.action == "unknown":
            self._add("unknown_action", change, change.reason)
        if change.action != "update" and (running := self._provisioners.run_by(resource, change)):
            message, script = running
            self._findings.append(Finding("runs_code", change.address, message, change.key, script=script))
        if resource.mode != "managed":
            return
        knowledge = knowledge_of(_type_of(resource, sides))
        if change.action in ("delete", "replace"):
            self._inspect_destroy(change, sides, knowledge)
        if change.action in ("create", "update", "replace"):
            self._inspect_settings(change, sides, knowledge)

    def ignores(self, update: Change) -> bool:
        """Whether such an update raises nothing, whatever else the resource holds."""
        watched = knowledge_of(update.type).watched
        return "_manifest" not in update.type and not any(n.label in watched or "polic" in n.label for n in update.diff)

    def _add(self, kind: FindingKind, change: Change, message: str) -> None:
        self._findings.append(Finding(kind, change.address, message, change.key))

    def _inspect_destroy(self, change: Change, sides: Sides, knowledge: Knowledge) -> None:
        before, known = sides.before, knowledge.entries
        store = next((store for store in known.store if holds_for(before, store.where)), None)
        outcomes = [outcome for outcome in known.outcome if holds_for(before, outcome.where)] if store else []
        if store and not any(outcome.survives for outcome in outcomes):
            cause = "".join(change.reason.rstrip(".").partition(" because ")[1:])
            if change.action == "delete":
                lead = f"Destroying it deletes {store.holds}."
            else:
                lead = f"It is replaced{cause}, and {store.holds} will not carry over."
            self._add("data_loss", change, " ".join([lead, *(outcome.says for outcome in outcomes)]))
            self._store_ranks[change.key] = knowledge.store_rank
        guard = next((guard for guard in known.guard if holds_for(before, guard.where)), None)
        if guard and change.action == "delete" and not change.deposed:
            kind: FindingKind = "access_widened" if guard.opens_access else "protection_lowered"
            finding = Finding(kind, change.address, f"It is destroyed, so {guard.says}.", change.key)
            self._lost_guards.append((finding, {value for value in before.values() if type(value) is str and value}))
        elif not guard and change.action == "delete":
            self._destroyed_names.update(before[name] for name in ("id", "arn") if type(before.get(name)) is str)

    def _inspect_settings(self, change: Change, sides: Sides, knowledge: Knowledge) -> None:
        changed = [node.label for node in change.diff]
        with_policy = []
        if knowledge.entries.policies:
            with_policy = [name for name in changed if "polic" in name and policies.has_policy(sides.after.get(name))]
        if not with_policy and knowledge.watched.isdisjoint(changed):
            return
        found = dict(self._weakened(sides.before, sides.after, changed, with_policy, knowledge))
        if found and sides.masked_after is not sides.after:
            shown = dict(self._weakened(sides.masked_before, sides.masked_after, changed, with_policy, knowledge))
            found = {kind: shown.get(kind, _IN_A_SECRET[kind]) for kind in found}
        for kind, message in found.items():
            self._add(kind, change, message)

    def _weakened(
        self,
        before: dict[str, Any],
        after: dict[str, Any],
        changed: list[str],
        with_policy: list[str],
        knowledge: Knowledge,
    ) -> Iterator[tuple[FindingKind, str]]:
        known, differ = knowledge.entries, self._differ
        touched = {name for name in changed if after.get(name) is not PENDING}
        if before and (lowered := list(settings.weakened(known.protection, touched, before, after, differ))):
            yield "protection_lowered", _joined(lowered)
        widened = [
            *(sentence for name in with_policy for sentence in policies.widened(before.get(name), after[name], differ)),
            *ingress.opened(known.ingress, before, after, differ),
            *settings.weakened(known.access, touched, before, after, differ),
        ]
        if widened:
            yield "access_widened", _joined(widened)

    def conclude(self, changes: list[Change], drift: list[DriftEntry], review: Review) -> list[Finding]:
        """All findings, most dangerous first."""
        findings = self._findings
        shifted: set[str] = set()
        for finding, members in index_shifts(changes):
            findings.append(finding)
            shifted.update(change.key for change in members)
        renames = list(likely_renames([change for change in changes if change.key not in shifted]))
        renamed = {finding.key for finding in renames}
        findings += renames
        # A protection that goes together with what it protects, or that comes straight back, is no news.
        findings += [
            finding
            for finding, names in self._lost_guards
            if not review.destroys_everything and finding.key not in renamed and names.isdisjoint(self._destroyed_names)
        ]
        for entry in drift:
            if entry.reverted:
                stores = [store for store in knowledge_of(entry.type).entries.store if not store.where]
                findings.append(reverts_drift(entry, stores[0].holds if stores else ""))
        for action in review.actions:
            given = [f"{node.label} = {shortened(node.after, 60)}" for node in action.diff if node.after]
            message = f"Applying runs this {action.type} action{f' ({listed(given)})' if given else ''}."
            findings.append(Finding("runs_code", action.address, f"{message} {action.trigger}"))
        return sorted(findings, key=lambda f: (KIND_ORDER.index(f.kind), self._store_ranks.get(f.key, 0)))


def _type_of(resource: ResourceChange, sides: Sides) -> str:
    """A Kubernetes manifest is known by its kind, as "kubernetes_manifest/Namespace"."""
    if not resource.type.endswith("_manifest"):
        return resource.type
    kinds = [
        kind
        for side in (sides.before, sides.after)
        for path in ("manifest.kind", "kind")
        for kind in values_at(side, path)
    ]
    return next((f"{resource.type}/{kind}" for kind in kinds if type(kind) is str), resource.type)


def _joined(sentences: list[str]) -> str:
    sentences = list(dict.fromkeys(sentences))
    if len(sentences) > _MAX_SENTENCES:
        sentences[_MAX_SENTENCES:] = [f"The diff has {counted(len(sentences) - _MAX_SENTENCES, 'more such change')}."]
    return " ".join(sentences)
