"""Checks that an approved plan is what was reviewed and that the world still matches it, touching nothing."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from reviewer.engine import providers
from reviewer.engine.binaries import EngineError, find_engine
from reviewer.engine.compare import Scope, same
from reviewer.engine.job import Job
from reviewer.engine.redaction import Redactor
from reviewer.engine.replan import SecondPlan
from reviewer.engine.results import Check, JobError, Stop
from reviewer.engine.sandbox import Finished, Sandbox, Settings
from reviewer.engine.states import read_state
from reviewer.engine.tree import Tree, nesting, remove_folder
from reviewer.planfile.appliable import declared_variables, ephemeral_variables, obstacle
from reviewer.planfile.backends import read_backend
from reviewer.planfile.bundle import clean_root
from reviewer.planfile.document import decode, parse_json, read_plan
from reviewer.planfile.errors import PlanFileError
from reviewer.planfile.saved import engine_of, read_saved_plan
from reviewer.wording import counted

_CONST = re.compile(rb'\bconst"?\s*[=:]\s*"?true')
_ENCRYPTION = re.compile(rb'^\s*encryption\s*\{|"encryption"\s*:', re.M)


@dataclass(frozen=True, kw_only=True)
class Request:
    plan_file: Path
    plan_json: bytes = field(repr=False)
    files: Path | None = None
    root: str = "."
    engines_dir: Path | None = None
    drift_scope: Scope = "all"
    drift_ignore: Sequence[str] = ()
    pinned_lineage: str = ""
    user: str = ""
    """The OS user that runs the engine. The worker must be root to name another than itself."""
    plugin_cache: Path | None = None
    time_limit: float = 3600
    """Seconds for all the checks together."""
    lock_wait: int = 10
    """Seconds to wait for the state lock, in the second plan and again in the apply."""


def prepare(
    job: Job,
    request: Request,
    *,
    on_check: Callable[[Check], None] = lambda check: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Make a new job ready to launch, or raise Stop. Either way, the caller removes the job in the end.

    `on_check` hears of each check as it ends. `should_stop` is asked a few times a second.
    """
    try:
        inbox = job.inbox()
        try:
            (job.folder / "inputs").mkdir(mode=0o700)
        except FileExistsError:
            raise JobError("This job was prepared before. Each attempt needs a new folder.") from None
        try:
            _Preparation(job, request, on_check, should_stop).run()
        finally:
            remove_folder(inbox)
    except PlanFileError as error:
        raise Stop("failed", f"{error} Nothing was changed.") from error
    except OSError as error:
        raise Stop("retry", _trouble(error)) from error


def _trouble(error: OSError) -> str:
    return f"The worker could not prepare the apply: {error}. Nothing was changed. Fix that on the worker and retry."


class _Preparation:
    def __init__(
        self, job: Job, request: Request, on_check: Callable[[Check], None], should_stop: Callable[[], bool]
    ) -> None:
        self.job, self.request, self.on_check, self.should_stop = job, request, on_check, should_stop
        self.deadline = time.monotonic() + request.time_limit
        # Only this copy is read and applied, so the caller's file cannot change in between.
        plan = Path(shutil.copyfile(request.plan_file, job.folder / "inputs" / "approved.tfplan"))
        self.saved = read_saved_plan(plan)
        self.document = read_plan(request.plan_json)
        self.root = clean_root(request.root)
        self.ephemeral = ephemeral_variables(self.saved, self.document)
        self.redactor = Redactor.for_plan(plan, self.saved, self.document)

    def run(self) -> None:
        if blocked := obstacle(self.saved, ""):
            raise Stop("failed", f"{blocked.reason} Nothing was changed.")
        with self.check("Engine") as check:
            self.sandbox = self.find_engine(check)
        with self.check("Files") as check:
            self.write_inputs()
            tree = Tree(self.sandbox, self.saved, self.request.files, self.root)
            override = tree.install_for_init()
            check.detail = f"The plan's own source, and {counted(tree.file_count, 'approved file')}."
        try:
            init = self.init()
        finally:
            tree.after_init(override)
        show = ["show", "-json", "-no-color", *self.sandbox.static_variables("show"), str(self.sandbox.plan)]
        with self.sandbox.start(show) as showing:
            with self.check("State") as check:
                self.check_state(check, init)
            with self.check("Plan") as check:
                self.check_json(check, showing.finish(self.tick))
        second = SecondPlan(self.job, self.sandbox, tree, self.saved, self.document, self.redactor, self.tick)
        with self.check("Drift") as check:
            seconds = self.deadline - time.monotonic()
            second.verify(check, self.request.drift_scope, self.request.drift_ignore, seconds)
        self.tick()
        self.job.mark_prepared(self.sandbox.settings, second.redactor)

    @contextmanager
    def check(self, name: str) -> Iterator[Check]:
        self.tick()
        check = Check(name)
        try:
            try:
                yield check
            except PlanFileError as error:
                raise Stop("failed", f"{error} Nothing was changed.") from error
        except Stop as stop:
            if stop.kind != "cancelled":
                self.on_check(Check(name, False, stop.reason, check.ignored))
            raise
        self.on_check(check)

    def tick(self) -> None:
        if self.should_stop() or self.job.cancel_requested():
            raise Stop("cancelled", "Stopped during the checks. Nothing was changed.")
        if time.monotonic() > self.deadline:
            raise Stop("retry", "The checks reached the time limit. Nothing was changed. Retry, or raise the limit.")

    def find_engine(self, check: Check) -> Sandbox:
        try:
            engine = find_engine(engine_of(self.saved, self.document), self.saved.version, self.request.engines_dir)
        except EngineError as error:
            raise Stop("retry", f"{error} Nothing was changed.") from error
        if absent := [f"TF_VAR_{name}" for name in self.ephemeral if f"TF_VAR_{name}" not in os.environ]:
            raise Stop(
                "retry",
                f"The plan uses ephemeral variables, and the worker's environment lacks {', '.join(absent)}. "
                "Nothing was changed. Set them on the worker and retry.",
            )
        settings = Settings(
            engine=engine.name,
            version=engine.version,
            program=str(engine.path),
            root=os.path.normpath(f"tree/{nesting(self.saved, self.root)}/{self.root}"),
            workspace=self.saved.backend.workspace,
            ephemeral_variables=self.ephemeral,
            user=self.request.user,
            lock_wait=self.request.lock_wait,
            has_const_variables=any(_CONST.search(source) for source in self.saved.sources.values()),
            encrypts_state=any(_ENCRYPTION.search(source) for source in self.saved.sources.values()),
        )
        try:
            sandbox = Sandbox(self.job.folder, settings)
        except KeyError:
            raise Stop("retry", f"The worker has no OS user named {settings.user}. Nothing was changed.") from None
        if sandbox.account:
            self.job.folder.chmod(0o711)
            self.try_user(sandbox)
        check.detail = f"{engine}, as in the plan" + (f", run as {settings.user}." if settings.user else ".")
        return sandbox

    def try_user(self, sandbox: Sandbox) -> None:
        if os.geteuid() != 0:
            raise Stop("retry", "Only a worker that is root can run the engine as another user. Nothing was changed.")
        if folder := sandbox.closed_folder(self.job.folder, Path(sandbox.program).resolve().parent):
            raise Stop(
                "retry",
                f"The engine's user, {sandbox.settings.user}, cannot enter {folder} on the worker. Nothing was "
                "changed. Allow it with `chmod o+x`, or move the jobs or engines folder, and retry.",
            )

    def write_inputs(self) -> None:
        declared = declared_variables(self.document)
        variables = {
            name: variable.value
            for name, variable in self.document.variables.items()
            if name in declared and name not in self.ephemeral and not declared[name].get("ephemeral")
        }
        self.sandbox.variables.write_bytes(msgspec.json.encode(variables))
        backend = msgspec.json.encode(self.saved.backend.settings)
        if self.sandbox.settings.at_least("opentofu", 1, 8):
            # It reads each string in this file as a template.
            backend = backend.replace(b"${", b"$${").replace(b"%{", b"%%{")
        self.sandbox.backend.write_bytes(backend)
        self.sandbox.share_inputs()
        data = Path(tempfile.mkdtemp(dir=self.sandbox.private))
        (data / "modules").mkdir()
        (data / "modules" / "modules.json").write_bytes(msgspec.json.encode({"Modules": self.saved.modules}))
        if self.request.plugin_cache:
            providers.link_cached(self.request.plugin_cache, self.saved, data)
        self.sandbox.hand_over(data, self.sandbox.data)

    def init(self) -> Finished:
        arguments = ["init", "-input=false", "-no-color", "-lockfile=readonly", "-get=false"]
        arguments += [f"-backend-config={self.sandbox.backend}", f"-var-file={self.sandbox.variables}"]
        init = self.sandbox.run(arguments, self.tick)
        if self.request.plugin_cache and not init.status:
            providers.keep_downloaded(self.request.plugin_cache, self.saved, self.sandbox)
        return init

    def check_state(self, check: Check, init: Finished) -> None:
        """A state that has moved on can make `init` fail, so it is looked at first: stale is the truer answer."""
        if not self.backend_is_ready():
            raise self.could_not("initialise the backend", init)
        pulled = self.sandbox.read_state(self.tick)
        if pulled.status:
            raise self.could_not("read the state", init if init.status else pulled)
        try:
            state = read_state(pulled.output)
        except ValueError:
            raise Stop("retry", "`state pull` printed something other than a state. Nothing was changed.") from None
        if self.saved.lineage and state.lineage != self.saved.lineage:
            now = "has been replaced by another" if state.serial else "is empty or out of the worker's reach"
            raise Stop("stale", f"The state that was planned against {now}. Nothing was changed. Plan again.")
        if state.serial != self.saved.serial:
            raise Stop(
                "stale",
                f"The state changed after planning: its serial was {self.saved.serial} and is now {state.serial}. "
                "Nothing was changed. Plan again.",
            )
        if self.request.pinned_lineage and self.saved.lineage != self.request.pinned_lineage:
            found = "another lineage" if self.saved.lineage else "an empty state"
            raise Stop(
                "failed",
                f"The stack is pinned to the state with lineage {self.request.pinned_lineage}, but the plan was made "
                f"against {found}. Nothing was changed. If the state was replaced on purpose, an admin can re-pin.",
            )
        if init.status:
            raise self.could_not("initialise", init)
        check.detail = f"Serial {state.serial}, as when planned." if state.serial else "Empty, as when planned."

    def backend_is_ready(self) -> bool:
        """`init` follows the embedded source and `apply` the plan's own record, so both must name one backend."""
        recorded = self.sandbox.read_written(self.sandbox.data / "terraform.tfstate")
        planned = self.saved.backend
        try:
            block = decode(recorded or b"{}")["backend"]
            used = read_backend(block["type"], planned.workspace, block["config"])
        except (msgspec.MsgspecError, KeyError, TypeError, ValueError):
            return False
        if (used.type, used.partial_location) != (planned.type, planned.partial_location):
            raise Stop("failed", "The plan's source names another backend than the plan does. Nothing was changed.")
        return True

    def check_json(self, check: Check, shown: Finished) -> None:
        if shown.status < 0 or "Failed to load plugin schemas" in shown.errors:
            raise self.could_not("read the saved plan", shown)
        if shown.status:
            problem = self.redactor.engine_error(shown.errors)
            raise Stop("failed", f"The engine cannot read the saved plan. Nothing was changed. Plan again.\n{problem}")
        reviewed = self.request.plan_json
        if shown.output.strip() != reviewed.strip() and not same(parse_json(shown.output), parse_json(reviewed)):
            raise Stop(
                "failed",
                "Verification failed: the JSON that was reviewed is not what the engine shows for the saved plan. "
                "Nothing was changed. Find out what altered it, then plan again.",
            )
        check.detail = "The saved plan holds exactly the values that were reviewed."

    def could_not(self, what: str, command: Finished) -> Stop:
        problem = self.redactor.engine_error(command.errors)
        return Stop("retry", f"The engine could not {what}. Nothing was changed. Fix the cause and retry.\n{problem}")
