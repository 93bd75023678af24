"""The digest that an approval names: a hash of everything that a worker would be given."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from reviewer.planfile.bundle import BundledFile


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(
    stack: str,
    root: str,
    plan_json: Path,
    plan_file: Path | None,
    files: Iterable[BundledFile] | None,
    origin: Path | None = None,
) -> str:
    """Hash an upload. The files count and not their tar, so packing the same files again gives the same digest."""
    manifest = {
        "version": 1,
        "stack": stack,
        "root": root,
        "plan_json": file_hash(plan_json),
        "plan_file": file_hash(plan_file) if plan_file else None,
        "files": None
        if files is None
        else sorted([each.path, each.mode, each.sha256, each.link or ""] for each in files),
    }
    if origin:
        manifest |= {"version": 2, "origin": file_hash(origin)}
    return "sha256:" + hashlib.sha256(json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
