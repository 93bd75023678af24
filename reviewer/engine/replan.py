"""Makes a second plan, only to compare it with the approved one and throw it away."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reviewer.engine.compare import Comparison, Difference, Scope, edited_in_state
from reviewer.engine.job import Job
from reviewer.engine.redaction import Redactor
from reviewer.engine.results import Check, Stop
from reviewer.engine.sandbox import Sandbox
from reviewer.engine.states import read_state
from reviewer.engine.transcript import read_transcript
from reviewer.engine.tree import Tree
from reviewer.engine.verdict import LOCK_HELD
from reviewer.planfile.document import PlanDocument, read_plan
from reviewer.planfile.saved import SavedPlan, read_saved_plan, read_states
from reviewer.wording import listed

MAX_NAMED = 20
MAX_IGNORED = 200

_SECONDS_TO_STOP = 30
# The same source planned without these errors, so what it reads must have changed.
_INPUT_CHANGED = (
    "Resource precondition failed",
    "Resource postcondition failed",
    "Module output value precondition failed",
    "Instance cannot be destroyed",
    "Invalid index",
    "Unsupported attribute",
    "Cannot import non-existent remote object",
)
_FILE_MISSING = ("Invalid function argument", "Error in function call", "Archive creation error")


@dataclass
class SecondPlan:
    job: Job
    sandbox: Sandbox
    tree: Tree
    saved: SavedPlan
    document: PlanDocument
    redactor: Redactor
    tick: Callable[[], None]

    def verify(self, check: Check, scope: Scope, patterns: Sequence[str], time_limit: float) -> None:
        """Raises Stop unless the world is as it was planned. The approved files are back in place afterwards."""
        before = self.tree.archive_times()
        path = self._plan(scope, time_limit)
        if path:
            second = read_saved_plan(path)
            self._check_state(path, second)
            if scope != "off":
                self._check_drift(check, path, second, scope, patterns)
        rewritten = [archive for archive, time in self.tree.archive_times().items() if before.get(archive) != time]
        if wrong := self.tree.restore(rewritten):
            names = listed([*dict.fromkeys(self.redactor.address(archive.address) for archive in wrong)], MAX_NAMED)
            raise Stop(
                "drifted", f"An archive is not the one that was planned: {names}. Nothing was changed. Plan again."
            )
        check.detail = {
            "all": "A second plan found the same real objects and the same changes.",
            "touched": "A second plan found no change in the resources that this plan touches.",
            "off": "Switched off for this stack, so real objects were not compared.",
        }[scope]
        if not path:
            check.detail += " The second plan failed, so neither was the state's content."

    def _arguments(self, scope: Scope) -> list[str]:
        saved = self.saved
        if saved.invokes:
            return [f"-invoke={address}" for address in saved.invokes]
        mode = {"normal": ["-refresh=false"] if scope == "off" else [], "destroy": ["-destroy"]}
        replaced = (c.address for c in self.document.resource_changes if c.action_reason == "replace_by_request")
        return [
            *mode.get(saved.mode, ["-refresh-only"]),
            *(f"-target={address}" for address in saved.targets),
            *(f"-exclude={address}" for address in saved.excludes),
            *(f"-replace={address}" for address in replaced),
        ]

    def _plan(self, scope: Scope, time_limit: float) -> Path | None:
        sandbox, run = self.sandbox, self.job.check
        written = sandbox.data / "second.tfplan"
        arguments = ["plan", "-json", "-input=false", f"-lock-timeout={sandbox.settings.lock_wait}s"]
        arguments += [f"-var-file={sandbox.variables}", f"-out={written}", *self._arguments(scope)]
        # It holds the state lock, so like an apply it must be able to end properly without the worker.
        run.start(sandbox, arguments, time_limit)
        try:
            while not run.wait(0.25):
                self.tick()
        except BaseException:
            run.cancel()
            run.wait(_SECONDS_TO_STOP)
            raise
        self.tick()
        if run.result().status != 0:
            stop = self._explain_failure()
            # Switching the check off is the way out for a configuration that cannot be planned on a worker.
            locked = read_transcript(run.output).has_error(LOCK_HELD)
            if scope == "off" and run.result().status == 1 and stop.kind in ("retry", "drifted") and not locked:
                return None
            raise stop
        private = sandbox.private / written.name
        with sandbox.open_written(written) as source, private.open("xb") as copy:
            shutil.copyfileobj(source, copy)
        return private

    def _explain_failure(self) -> Stop:
        run = self.job.check
        transcript = read_transcript(run.output, run.errors)
        errors = [error.describe(self.redactor) for error in transcript.errors[:3]]
        problem = self.redactor.engine_error("\n".join(errors or transcript.outputs.get("", [])))
        if (status := run.result().status) and status < 0:
            problem = f"The engine was killed by signal {-status}, as happens when memory runs out.\n{problem}"
        if transcript.has_error(LOCK_HELD):
            return Stop("retry", f"The state lock is held. Nothing was changed. Retry when it is free.\n{problem}")
        pulled = self.sandbox.read_state(self.tick)
        with suppress(ValueError):
            if not pulled.status and read_state(pulled.output).serial != self.saved.serial:
                return Stop("stale", "The state changed during the checks. Nothing was changed. Plan again.")
        if transcript.has_error(*_INPUT_CHANGED):
            reason = "Something that the configuration reads has changed, so that it no longer plans."
            return Stop("drifted", f"{reason} Nothing was changed. Plan again.\n{problem}")
        if transcript.has_error(*_FILE_MISSING):
            reason = "The configuration does not plan with the files that were sent, so its apply could fail midway."
            return Stop("failed", f"{reason} Nothing was changed. Submit it with every file that it reads.\n{problem}")
        reason = "The second plan, which looks for drift, failed. Nothing was changed. Fix the cause and retry."
        return Stop("retry", f"{reason}\n{problem}".strip())

    def _check_state(self, path: Path, second: SavedPlan) -> None:
        if second.serial != self.saved.serial or (self.saved.lineage and second.lineage != self.saved.lineage):
            raise Stop("stale", "The state changed during the checks. Nothing was changed. Plan again.")
        planned, (current, refreshed) = read_states(self.sandbox.plan)[0], read_states(path)
        if planned != current:
            self.redactor = self.redactor.with_state(current)
        self.redactor = self.redactor.with_state(refreshed)
        if edited := edited_in_state(read_state(planned), read_state(current)):
            raise Stop(
                "stale",
                "The state was edited after planning, though its serial is the same: "
                f"{listed([*map(self.redactor.address, edited)], MAX_NAMED)}. Nothing was changed. Plan again.",
            )

    def _check_drift(self, check: Check, path: Path, second: SavedPlan, scope: Scope, patterns: Sequence[str]) -> None:
        uses_clock = any(b"plantimestamp" in source for source in self.saved.sources.values())
        times = (self.saved.timestamp, second.timestamp) if uses_clock else None
        comparison = Comparison(self.document, scope, patterns, times)
        comparison.compare_objects(read_state(read_states(self.sandbox.plan)[1]), read_state(read_states(path)[1]))
        # Equal bytes need no `show`, which takes seconds with a large provider.
        if second.changes_digest != self.saved.changes_digest:
            comparison.compare_changes(self._show(path))
        ignored = [
            f"{self.redactor.address(each.address)}: {self.redactor.text(each.what)} ({each.ignored_because})"
            for each in list(dict.fromkeys(each for each in comparison.found if each.ignored_because))
        ]
        check.ignored = ignored[:MAX_IGNORED]
        if len(ignored) > MAX_IGNORED:
            check.ignored.append(f"and {len(ignored) - MAX_IGNORED:,} more")
        if drift := [each for each in comparison.found if not each.ignored_because]:
            raise Stop("drifted", f"Changed since planning: {self._name(drift)}. Nothing was applied. Plan again.")

    def _show(self, path: Path) -> PlanDocument:
        shared = Path(shutil.copyfile(path, self.sandbox.inputs / path.name))
        self.sandbox.share_inputs()
        shown = self.sandbox.run(
            ["show", "-json", "-no-color", *self.sandbox.static_variables("show"), str(shared)], self.tick
        )
        shared.unlink()
        if shown.status:
            problem = self.redactor.engine_error(shown.errors)
            raise Stop("retry", f"The engine could not read the second plan. Nothing was changed.\n{problem}")
        document = read_plan(shown.output)
        self.redactor = self.redactor.with_plan(document)
        return document

    def _name(self, drift: list[Difference]) -> str:
        by_address: dict[str, dict[str, None]] = {}
        for each in drift:
            by_address.setdefault(each.address, {})[self.redactor.text(each.what)] = None
        named = [f"{self.redactor.address(a)} ({listed([*what], MAX_NAMED)})" for a, what in by_address.items()]
        return listed(named, MAX_NAMED)
