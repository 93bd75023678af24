"""Says at upload why a saved plan cannot be applied, or what may break when it is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from reviewer.planfile.bundle import BundledFile
from reviewer.planfile.document import PlanDocument, decode
from reviewer.planfile.platforms import PLATFORM_MARKER, USUAL_PLATFORM, this_platform
from reviewer.planfile.saved import SavedPlan
from reviewer.wording import listed

_COMMENT_LINE = re.compile(rb"^\s*(#|//).*$", re.M)
_WORKING_FOLDER = re.compile(rb"\bpath\.cwd\b|\babspath\s*\(")
_PROVISIONER = re.compile(rb'^\s*(provisioner\s+"|"provisioner"\s*:)', re.M)
_READS_FILE = re.compile(rb"\b(templatefile|file(base64|md5|sha\d+|base64sha\d+|set)?)\s*\(")
_LOCAL_FILES = ("local_file", "local_sensitive_file")


@dataclass(frozen=True)
class Obstacle:
    reason: str
    fix: str
    """May span several lines; show it preformatted."""


def obstacle(saved: SavedPlan, stack_name: str) -> Obstacle | None:
    """Why no worker can run this plan, if that is so."""
    backend = saved.backend
    if saved.errored:
        return Obstacle("Planning ended in an error, so the plan is incomplete.", "Fix the error and plan again.")
    if backend.type in ("cloud", "remote"):
        return Obstacle(
            f"The state is in the `{backend.type}` backend, whose own service applies plans.",
            "Use the approval as a gate with `reviewer submit --wait --gate`, or move the state to another backend.",
        )
    if not backend.type:
        return Obstacle("The plan names no backend.", "Keep the state in a backend such as s3, gcs, azurerm or pg.")
    if backend.type == "local" and not backend.location:
        return Obstacle(
            "The state is a local file with a relative path, which the worker cannot reach.",
            _move_state(saved, stack_name),
        )
    if any(module.is_absolute for module in saved.modules):
        return Obstacle(
            "The plan names its modules by absolute paths, which do not exist on the worker.",
            "Unset TF_DATA_DIR or make it relative, then run init and plan again.",
        )
    return None


def _move_state(saved: SavedPlan, stack_name: str) -> str:
    folder = "/var/lib/terraform/" + re.sub(r"[^\w./-]", "-", stack_name)
    setting = f'path = "{folder}/terraform.tfstate"'
    if saved.backend.workspace != "default":
        setting = f'workspace_dir = "{folder}"'
    return (
        "Keep the state in a shared backend such as s3, gcs, azurerm or pg. If plans are made on the worker's "
        "machine, an absolute path that both can write is enough:\n\n"
        f'terraform {{\n  backend "local" {{\n    {setting}\n  }}\n}}\n\n'
        f"Then run `{'tofu' if saved.engine == 'opentofu' else 'terraform'} init -migrate-state` and plan again."
    )


def warnings(saved: SavedPlan, document: PlanDocument, files: Sequence[BundledFile] | None) -> list[str]:
    """What is likely to stop or spoil the apply. `files` is None or empty when no tar was sent.

    The messages hold names of settings, files, variables and resources, and no values or instance keys.
    """
    found = []
    if names := saved.backend.credential_settings:
        found.append(
            f"The plan holds backend credentials ({listed(names)}). The worker must use those very ones, so the apply "
            "fails if they expire first. Give them to `init` through environment variables instead."
        )
    if paths := _matching(saved, _WORKING_FOLDER):
        found.append(
            f"`path.cwd` or `abspath()` is used in {listed(paths)}. The worker runs in another folder, so a value "
            "made from it will differ and stop the apply. Use `path.module` or `path.root`."
        )
    if resources := list(dict.fromkeys(_relative_local_files(document))):
        found.append(
            f"A managed local file has a relative path ({listed(resources)}). The worker's folder is temporary, so "
            "the file will be lost after the apply and may look deleted before it. Use an absolute path."
        )
    if variables := ephemeral_variables(saved, document):
        found.append(
            f"Ephemeral variables are not stored in the plan ({listed(variables)}). The worker needs each as "
            "TF_VAR_<name> in its own environment, and the approval does not cover their values."
        )
    if not files and (paths := _matching(saved, _PROVISIONER)):
        found.append(
            f"A provisioner is defined in {listed(paths)}, but no files were sent. If it runs a script, the apply "
            "will fail midway. Use `reviewer submit`, which sends them."
        )
    if not files and (paths := _matching(saved, _READS_FILE)):
        found.append(
            f"Files are read in {listed(paths)}, but none were sent, so the checks before the apply will fail. "
            "Use `reviewer submit`, which sends them."
        )
    markers = [file.path.rpartition("/")[2] for file in files or () if PLATFORM_MARKER in file.path]
    planned_on = markers[0] if markers else USUAL_PLATFORM
    if saved.single_platform_providers and planned_on != this_platform():
        found.append(
            f"The lock file has checksums for one platform only ({listed(saved.single_platform_providers)}), and it "
            f"seems not to be this server's. Run `providers lock -platform={this_platform()}` and plan again."
        )
    return found


def ephemeral_variables(saved: SavedPlan, document: PlanDocument) -> list[str]:
    """Root variables whose planned value is unrecoverable: set when planning, or declared with no default."""
    declared = declared_variables(document)
    required = (name for name, facts in declared.items() if facts.get("ephemeral") and "default" not in facts)
    return sorted({*saved.ephemeral_variables, *required})


def declared_variables(document: PlanDocument) -> dict[str, dict[str, Any]]:
    root = document.configuration.get("root_module")
    declared = root.get("variables") if isinstance(root, dict) else None
    if not isinstance(declared, dict):
        return {}
    return {name: facts for name, facts in declared.items() if isinstance(facts, dict)}


def _matching(saved: SavedPlan, pattern: re.Pattern[bytes]) -> list[str]:
    return [
        path
        for path, source in saved.sources.items()
        if any(pattern.search(line) and not _COMMENT_LINE.match(line) for line in source.splitlines())
    ]


def _relative_local_files(document: PlanDocument) -> Iterator[str]:
    for resource in document.resource_changes:
        if resource.mode == "managed" and resource.type in _LOCAL_FILES:
            values = decode(resource.change.after) or decode(resource.change.before)
            filename = values.get("filename") if isinstance(values, dict) else None
            if isinstance(filename, str) and not filename.startswith("/"):
                yield f"{resource.type}.{resource.name}"
