"""The first step of an apply: decrypts the artifacts, and checks that they are what was approved, for this stack."""

from collections.abc import Callable
from pathlib import Path

from django.conf import settings

from reviewer.applies.models import Apply
from reviewer.engine.prepare import Request
from reviewer.engine.results import Check, Stop
from reviewer.planfile.bundle import read_bundle
from reviewer.planfile.digest import digest, file_hash
from reviewer.planfile.errors import PlanFileError
from reviewer.planfile.saved import read_saved_plan
from reviewer.plans import artifacts
from reviewer.plans.models import Artifact, Plan
from reviewer.plans.pins import check_pin
from reviewer.refusals import Conflict, Unavailable

Kind = Artifact.Kind


def verified_request(attempt: Apply, inbox: Path, on_check: Callable[[Check], None]) -> Request:
    """Raises Stop unless the files are those that the approvals name."""
    plan, stack = attempt.plan, attempt.plan.stack
    on_check(Check("Approvals", detail=f"Approved by {', '.join(attempt.approvers)}, within the rules and in time."))
    name = "Digest"
    try:
        paths = decrypt_and_check(plan, inbox)
        on_check(Check(name, detail=f"The stored files have the approved digest, {plan.digest}."))
        name = "Backend"
        if not stack.backend_type:
            raise Conflict("The stack's backend is not pinned.")
        check_pin(stack, read_saved_plan(paths[Kind.PLAN_FILE]))
        on_check(Check(name, detail=f"{stack.backend_location}, as pinned."))
    except (Unavailable, OSError) as error:
        on_check(Check(name, False, str(error)))
        raise Stop(
            "retry", f"{str(error).rstrip('.')}. Nothing was changed. Fix that on the worker and retry."
        ) from error
    except (artifacts.DamagedArtifact, PlanFileError, Conflict) as error:
        on_check(Check(name, False, str(error)))
        raise Stop("failed", f"Verification failed. {error} Nothing was changed.") from error
    return Request(
        plan_file=paths[Kind.PLAN_FILE],
        plan_json=paths[Kind.PLAN_JSON].read_bytes(),
        files=paths.get(Kind.FILES),
        root=plan.root,
        engines_dir=settings.ENGINES_DIR,
        drift_scope=attempt.policy["drift_scope"],
        drift_ignore=attempt.policy["drift_ignore"],
        pinned_lineage=stack.lineage,
        user=settings.ENGINE_USER,
        plugin_cache=settings.PLUGIN_CACHE_DIR,
        time_limit=settings.APPLY_TIME_LIMIT_SECONDS,
    )


def decrypt_and_check(plan: Plan, inbox: Path) -> dict[str, Path]:
    paths = {}
    for artifact in plan.artifacts.exclude(kind=Kind.ERRORED_STATE):
        paths[artifact.kind] = inbox / Kind(artifact.kind)
        artifacts.restore(artifact, paths[artifact.kind])
    if not {Kind.PLAN_JSON, Kind.PLAN_FILE} <= paths.keys():
        raise artifacts.DamagedArtifact("The plan's files are no longer stored.")
    files = read_bundle(paths[Kind.FILES]) if Kind.FILES in paths else None
    found = digest(plan.submitted_as, plan.root, paths[Kind.PLAN_JSON], paths[Kind.PLAN_FILE], files)
    if found != plan.digest or file_hash(paths[Kind.PLAN_FILE]) != plan.plan_file_hash:
        raise artifacts.DamagedArtifact("The stored files do not have the approved digest.")
    return paths
