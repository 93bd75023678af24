"""Asks git who wrote a stack's unapplied commits, and where the planned commit stands in the history."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from reviewer.planfile.origin import MOST_ANCESTORS, MOST_AUTHORS, History
from reviewer.planfile.saved import SOURCE_SUFFIXES, SavedPlan

_DEPTHS = (50, 500)
_SECONDS = 60
_PEOPLE = "--format=%an <%ae>%n%(trailers:key=Co-authored-by,valueonly)"


def read_history(root: Path, saved: SavedPlan, read: Iterable[Path], applied: str | None) -> History | None:
    """Return None outside a repository. `read` holds the files outside its modules that the configuration names.

    `applied` is the commit that the stack last applied: empty if there is none, and None for a preview. Without one,
    only the last commit and what it merged count, or a stack's first plan would have everyone for its author.
    """
    unit = Path(*root.parts[: root.parts.index(".terragrunt-cache")]) if ".terragrunt-cache" in root.parts else root
    top = _git(unit, "rev-parse", "--show-toplevel")
    if not top or not (head := _git(unit, "cat-file", "commit", "HEAD")):
        return None
    repository = Path(top).resolve()
    # The commit itself names its parents, even where a shallow clone lacks them.
    parents = [line.split()[1] for line in head.partition("\n\n")[0].splitlines() if line.startswith("parent ")]
    base = (applied if _is_commit(applied) else None) or "".join(parents[:1])
    complete = _reaches(repository, base) if applied is None else deepen(repository, base)
    if not complete:
        # It is out of reach, as after a force push or for an old job. The plan before still gives its authors.
        base = "".join(parents[:1])
    cut_off = _shallow_commits(repository)
    has_base = base and _git(repository, "rev-parse", "--quiet", "--verify", f"{base}^{{commit}}")
    commits = ["HEAD", *(f"^{each}" for each in (*cut_off, *[base] * bool(has_base)))]
    paths = _paths_of_the_stack(repository, root, unit, saved, read)
    people = _git(
        repository, "log", "--no-show-signature", "--no-merges", "--full-history", _PEOPLE, *commits, "--", *paths
    )
    ancestors = _git(repository, "rev-list", f"--max-count={MOST_ANCESTORS}", "HEAD").split()
    return History(
        commit=ancestors[0],
        committed_at=int(_git(repository, "log", "-1", "--no-show-signature", "--format=%ct") or 0),
        ancestors=list(dict.fromkeys(each[:12] for each in (*parents, *ancestors[1:])))[:MOST_ANCESTORS],
        authors=[line[:300] for line in dict.fromkeys(people.splitlines()) if line and line.isprintable()][
            :MOST_AUTHORS
        ],
        complete=complete,
    )


def deepen(repository: Path, base: str) -> bool:
    """Fetch more of a shallow clone's history until it reaches `base`, and say whether it does."""
    if base and not _is_commit(base):
        return False
    for depth in _DEPTHS:
        if _reaches(repository, base):
            return True
        if _shallow_commits(repository):
            head = _git(repository, "rev-parse", "HEAD")
            _git(repository, "fetch", "--quiet", "--no-tags", f"--deepen={depth}", "origin", head)
    return _reaches(repository, base)


def _is_commit(text: str | None) -> bool:
    return bool(re.fullmatch("[0-9a-f]{7,}", text or ""))


def _reaches(repository: Path, base: str) -> bool:
    """Whether the clone holds every commit since `base`, with the parent that each is a change to."""
    since = _git(repository, "rev-list", "HEAD", *[f"^{base}"] * bool(base), default="?")
    return since != "?" and not (base and _shallow_commits(repository) & set(since.split()))


def _shallow_commits(repository: Path) -> set[str]:
    """List the commits at which a shallow clone is cut off. To git they seem to add every file."""
    path = repository / _git(repository, "rev-parse", "--git-path", "shallow")
    return set(path.read_text().split()) if path.is_file() else set()


def _paths_of_the_stack(repository: Path, root: Path, unit: Path, saved: SavedPlan, read: Iterable[Path]) -> list[str]:
    """List git's pathspecs for the stack's modules, the files that they read, and variable files of no other stack."""
    folders = {unit, *read, *(Path(os.path.normpath(root / module.dir)) for module in saved.modules)}
    names = _git(repository, "ls-files", "-z").split("\0")
    tracked = [
        repository / name for name in names if name.endswith((*SOURCE_SUFFIXES, ".hcl", ".yaml")) or ".tfvars" in name
    ]
    sources = [path for path in tracked if path.name.endswith(SOURCE_SUFFIXES) or path.name == "terragrunt.hcl"]
    if unit != root:
        # Terragrunt plans a copy of the module, and takes settings from the folders above the unit.
        copied = {(Path(name).name, content) for name, content in saved.sources.items()}
        copied_names = {name for name, _ in copied}
        folders |= {
            each.parent
            for each in sources
            if each.name in copied_names and each.is_file() and (each.name, each.read_bytes()) in copied
        }
        folders |= {path for path in tracked if path.suffix in (".hcl", ".yaml") and path.parent in unit.parents}
    others = {path.parent for path in sources} - folders
    folders |= {path for path in tracked if ".tfvars" in path.name and not others & set(path.parents[:2])}
    # Another stack may lie inside this one's folder.
    nested = {
        path for path in others if folders & {*path.parents} and not any(each.is_relative_to(path) for each in folders)
    }
    specs = [("literal", path) for path in folders if path.is_relative_to(repository)]
    specs += [("exclude,literal", path) for path in nested]
    listed = [f":({magic}){path.relative_to(repository).as_posix()}" for magic, path in sorted(specs)]
    return [*listed, ":(exclude,glob,icase)**/*.md"]


def _git(folder: Path, *arguments: str, default: str = "") -> str:
    try:
        result = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            start_new_session=True,  # With no terminal, ssh cannot ask for a password either.
        )
    except (OSError, subprocess.TimeoutExpired):
        return default
    return default if result.returncode else result.stdout.decode(errors="replace").strip()
