"""Gathers all that travels with a saved plan, on the machine that made it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from reviewer.engine.recording import record_origin
from reviewer.engine.show import engine_that_made
from reviewer.planfile.commits import read_history
from reviewer.planfile.document import read_plan
from reviewer.planfile.file_reads import named_in_values, read_by_functions
from reviewer.planfile.packing import choose_files
from reviewer.planfile.saved import read_saved_plan
from reviewer.planfile.source import Source


@dataclass(frozen=True)
class FileOptions:
    base: Path | None = None
    exclude: Sequence[str] = ()
    include: Sequence[str] = ()


@dataclass(frozen=True)
class Gathered:
    root: str
    files: Path
    origin: Path


def gather(
    plan: Path,
    plan_json: bytes,
    root: Path,
    options: FileOptions,
    into: Path,
    warn: Callable[[str], None],
    applied_commit: str | None = None,
) -> Gathered:
    """Write the tar of files and the record of the plan's origin into a folder. Raises PlanFileError.

    `applied_commit` is as `read_history` takes it.
    """
    saved, document = read_saved_plan(plan), read_plan(plan_json)
    read = read_by_functions(Source(saved), document) | named_in_values(plan_json)
    chosen = choose_files(root, saved, base=options.base, exclude=options.exclude, include=options.include, read=read)
    gathered = Gathered(chosen.root, into / "files.tar.gz", into / "origin.json")
    chosen.write(gathered.files)
    origin = record_origin(plan, saved, document, chosen, lambda: engine_that_made(saved, root).path, warn)
    origin = replace(origin, history=read_history(root.resolve(), saved, chosen.named, applied_commit))
    gathered.origin.write_bytes(msgspec.json.encode(origin, order="sorted"))
    return gathered
