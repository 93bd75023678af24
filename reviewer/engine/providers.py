"""Shares downloaded providers between jobs.

The engines' own plugin cache rewrites packages in place, which breaks an apply that is running them. Here an entry is
named for its checksum, appears in one rename, never changes, and belongs to the worker rather than to the engine.
"""

import base64
import hashlib
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from reviewer.engine.sandbox import Sandbox
from reviewer.planfile.platforms import this_platform
from reviewer.planfile.saved import SavedPlan

_SOURCE = re.compile(r"[\w-][\w.:-]*/[\w-]+/[\w-]+")


def link_cached(cache: Path, saved: SavedPlan, data: Path) -> None:
    """Put each cached provider where `init` will take it as installed, after checking it against the lock file."""
    for source, package, checksums in _packages(saved):
        entries = (cache / source / checksum for checksum in checksums)
        if entry := next((entry for entry in entries if (entry / this_platform()).is_dir()), None):
            (data / package).parent.mkdir(parents=True, exist_ok=True)
            (data / package).symlink_to(entry.absolute() / this_platform())


def keep_downloaded(cache: Path, saved: SavedPlan, sandbox: Sandbox) -> None:
    """Copy what `init` downloaded into the cache. A failure costs only a later download."""
    for source, package, checksums in _packages(saved):
        if (sandbox.data / package).is_symlink() or not (sandbox.data / package).is_dir():
            continue
        with suppress(OSError):
            for folder in (cache, *(cache / parent for parent in reversed(Path(source, "entry").parents))):
                if not folder.is_dir():
                    folder.mkdir(parents=True, exist_ok=True)
                    folder.chmod(0o755)
            with tempfile.TemporaryDirectory(dir=cache, prefix=".draft-") as draft:
                entry = Path(draft, "entry")
                checksum = _copy(sandbox, sandbox.data / package, entry / this_platform())
                if checksum in checksums:
                    for parent, _, _ in os.walk(entry):
                        Path(parent).chmod(0o755)
                    entry.rename(cache / source / checksum)


def _packages(saved: SavedPlan) -> list[tuple[str, Path, list[str]]]:
    return [
        (
            source,
            Path("providers", source, version, this_platform()),
            [base64.b64decode(checksum).hex() for checksum in saved.provider_checksums[source]],
        )
        for source, version in saved.providers.items()
        if _SOURCE.fullmatch(source) and version[0].isdigit()
    ]


def _copy(sandbox: Sandbox, package: Path, to: Path) -> str:
    """Returns the copy's `h1:` checksum in hex: the hash of a sorted list of each file's hash and name."""
    listing = hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*") if not path.is_dir()):
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        with sandbox.open_written(package / name) as source, (to / name).open("x+b") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
            copy.seek(0)
            listing.update(f"{hashlib.file_digest(copy, 'sha256').hexdigest()}  {name}\n".encode())
        (to / name).chmod(0o755)
    return listing.hexdigest()
