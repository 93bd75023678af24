"""Chooses the files that an apply may need, and packs them into a tar."""

import glob
import gzip
import io
import os
import re
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pathspec import GitIgnoreSpec

from reviewer.planfile.bundle import MAX_FILES, MAX_UNPACKED_BYTES, NARROW
from reviewer.planfile.errors import PlanFileError, TooLargeError
from reviewer.planfile.git import GitIgnore, listed_by_git, patterns_in
from reviewer.planfile.platforms import PLATFORM_MARKER, USUAL_PLATFORM, this_platform
from reviewer.planfile.saved import SavedPlan, is_saved_plan

AUTO_LOADED_VARIABLES = re.compile(r"(terraform|.*\.auto)\.tfvars(\.json)?")

_NEVER = re.compile(
    r"\.git|\.terragrunt-cache|\.terraformrc|\.tofurc|terraform\.tfstate\.d"
    r"|.*\.tfstate(\.\d+)?(\.backup)?|\..*\.tfstate\.lock\.info|.*\.tfplan(\.json)?|" + AUTO_LOADED_VARIABLES.pattern
)
_ONLY_BY_NAME = re.compile(r"\.env(\..*)?|\.envrc")
_ENGINE_DATA = ("providers", "plugins", "plugin-cache", "environment", "modules/modules.json")


@dataclass(frozen=True)
class Chosen:
    base: Path
    root: str
    """The root module's path inside the tar."""
    entries: dict[str, Path | str]
    """For each name in the tar, the file or folder to read, or the target of the link."""
    named: list[Path]
    """What the configuration or the user names, beyond the modules' folders."""
    ignored_by_git: list[str] | None
    """None outside a repository."""
    platform_marker: str | None

    def write(self, out: Path) -> None:
        """Write a gzipped tar."""
        size = sum(each.stat().st_size for each in self.entries.values() if isinstance(each, Path) and each.is_file())
        if len(self.entries) >= MAX_FILES or size > MAX_UNPACKED_BYTES:
            raise TooLargeError(
                f"There are {len(self.entries):,} files to send, of {size >> 20:,} MiB; the limits are "
                f"{MAX_FILES:,} files and {MAX_UNPACKED_BYTES >> 20:,} MiB. {NARROW}"
            )
        folders = {str(parent): self.base / parent for name in self.entries for parent in Path(name).parents}
        with (
            out.open("wb") as file,
            gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=6, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w", encoding="utf-8") as tar,
        ):
            for name, source in sorted((folders | self.entries).items()):
                _add(tar, Path(name).as_posix(), source)
            if self.platform_marker:
                tar.addfile(tarfile.TarInfo(self.platform_marker), io.BytesIO())


def pack(root_dir: Path, saved: SavedPlan, out: Path, *, base: Path | None = None) -> str:
    """Write the usual files to `out`, and return the root module's path among them."""
    chosen = choose_files(root_dir, saved, base=base)
    chosen.write(out)
    return chosen.root


def choose_files(
    root_dir: Path,
    saved: SavedPlan,
    *,
    base: Path | None = None,
    exclude: Iterable[str] = (),
    include: Iterable[str] = (),
    read: Iterable[str] = (),
) -> Chosen:
    """List what to send. It starts at `base`, by default the repository's root.

    `exclude` adds patterns, written as in .gitignore and relative to `base`, to those of .terraformignore. `include`
    holds the user's own globs, and `read` the patterns of `file_reads.py`.
    """
    root = root_dir.resolve()
    modules = [_normal(root / module.dir) for module in saved.modules if not module.is_absolute]
    repository = _repository(root)
    whole = base.resolve() if base else _default_base(root, modules, repository)
    archived = [Path(path) for archive in saved.archives for path in (archive.path, *archive.inputs)]
    named = [_normal(root / path) for path in archived if not path.is_absolute() or _normal(path).is_relative_to(whole)]
    named += [found for pattern in read for found in _read(root, whole, pattern)]
    named += [found for pattern in include for found in _included(root, whole, pattern)]
    # Named files may lie further out. The tar then starts there, but takes nothing else from those folders.
    base = whole if base else Path(os.path.commonpath([whole, *named]))
    if not root.is_relative_to(base):
        raise PlanFileError(f"The files cannot start at {base}, because the root module {root} is not inside it.")
    chooser = _Chooser(base, root, exclude)
    in_repository = _not_ignored(repository, base, chooser) if repository else set()
    # Generated files count even when git ignores them: those in a module, and those that the configuration names.
    named = [
        path
        for path in named
        if path.is_relative_to(base) and not any(map(_NEVER.fullmatch, path.relative_to(base).parts))
    ]
    needed = [path for path in {*modules, *named} if path.is_relative_to(base)]
    generated = {file for path in (needed if repository else [whole, *needed]) for file in chooser.walk(path)}
    generated = {file for file in generated if file in named or not file.name.endswith((".tfvars", ".tfvars.json"))}
    entries = chooser.entries(in_repository | generated, needed)
    own = {name: path for name, path in sorted(entries.items()) if isinstance(path, Path) and path.is_file()}
    own = {name: path for name, path in own.items() if not path.is_relative_to(chooser.data)}
    ignored = (
        [name for name, path in own.items() if path not in in_repository] if repository else _ignored_in_unit(root, own)
    )
    marker = None
    if saved.single_platform_providers and this_platform() != USUAL_PLATFORM:
        marker = (root / PLATFORM_MARKER / this_platform()).relative_to(base).as_posix()
    return Chosen(base, root.relative_to(base).as_posix(), entries, named, ignored, marker)


def _read(root: Path, whole: Path, pattern: str) -> Iterator[Path]:
    """The paths that a pattern of the configuration names. A guess that would take a whole repository names none."""
    fixed, wildcard, rest = pattern.partition("*")
    folder_name, _, name_start = fixed.rpartition("/")
    start = _normal(root / (folder_name if wildcard else fixed))
    if Path(pattern).is_absolute() and not start.is_relative_to(whole):
        return
    if not wildcard:
        if start.is_file() or (start.is_dir() and not whole.is_relative_to(start) and not root.is_relative_to(start)):
            yield start
    elif not root.is_relative_to(start) or (start.is_relative_to(whole) and (name_start + rest).strip("*/")):
        wanted = str(_normal(Path(glob.escape(str(root)), pattern)))
        for folder, folders, files in os.walk(start):
            folders[:] = [name for name in folders if name != ".terraform" and not _NEVER.fullmatch(name)]
            paths = (Path(folder, name) for name in files if not _ONLY_BY_NAME.fullmatch(name))
            yield from (path for path in paths if fnmatchcase(str(path), wanted))


def _included(root: Path, whole: Path, pattern: str) -> list[Path]:
    for start, wanted in ((Path.cwd(), pattern), (root, pattern), (whole, pattern), (whole, f"**/{pattern}")):
        if found := glob.glob(wanted, root_dir=start, recursive=True, include_hidden=True):  # noqa: PTH207
            return [_normal(start.resolve() / name) for name in found]
    raise PlanFileError(f"--include {pattern} matches no file here, in {root} or in {whole}. Nothing was sent.")


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _repository(root: Path) -> Path | None:
    if ".terragrunt-cache" in root.parts:
        return None
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)


def _ignored_in_unit(root: Path, files: dict[str, Path]) -> list[str] | None:
    """Terragrunt copies a unit's own files into its cache, those that git ignores too."""
    if ".terragrunt-cache" not in root.parts:
        return None
    unit = Path(*root.parts[: root.parts.index(".terragrunt-cache")])
    if (repository := _repository(unit)) is None:
        return None
    listed = _not_ignored(repository, repository, _Chooser(repository, unit, ()))
    originals = {(path.name, path.stat().st_size) for path in listed if path.is_file()}
    return [name for name, path in files.items() if (path.name, path.stat().st_size) not in originals]


def _default_base(root: Path, modules: list[Path], repository: Path | None) -> Path:
    folders = [repository or root, *modules]
    if ".terragrunt-cache" in root.parts:
        # Terragrunt copies all that precedes `//` in a unit's source to .terragrunt-cache/<hash>/<hash>.
        cache = max(index for index, part in enumerate(root.parts) if part == ".terragrunt-cache")
        folders.append(Path(*root.parts[: cache + 3]))
    return Path(os.path.commonpath(folders))


class _Chooser:
    def __init__(self, base: Path, root: Path, exclude: Iterable[str]) -> None:
        self.base, self.root = base, root
        self.specs = [(base, GitIgnoreSpec.from_lines(exclude))]
        for folder in {base, root}:
            self.specs.append((folder, GitIgnoreSpec.from_lines(patterns_in(folder / ".terraformignore"))))
        self.data = _normal(root / os.environ.get("TF_DATA_DIR", ".terraform"))
        self.engine_data = {self.data / name for name in _ENGINE_DATA} | {root / "terraform.d"}

    def left_out(self, path: Path) -> bool:
        """Whether a file or folder stays behind, whatever git says. Its parents are not looked at."""
        if _NEVER.fullmatch(path.name) or _ONLY_BY_NAME.fullmatch(path.name) or path in self.engine_data:
            return True
        return (path.name == ".terraform" and path != self.data) or (path / "pyvenv.cfg").exists()

    def named_by_user(self, path: Path) -> bool:
        # The usual `.terraform/` line is about providers. Downloaded modules' data files are needed all the same.
        if path.is_relative_to(self.data / "modules"):
            return False
        return any(
            path.is_relative_to(folder) and spec.match_file(path.relative_to(folder).as_posix())
            for folder, spec in self.specs
            if len(spec)
        )

    def walk(self, path: Path, skip: Callable[[Path], bool] = lambda path: False) -> Iterator[Path]:
        """Files, links and empty folders at or below a path, which is itself followed if it is a link to a folder."""
        if path.is_file():
            yield path
        elif path.is_dir():
            if not any(path.iterdir()):
                yield path
            for child in path.iterdir():
                if self.left_out(child) or skip(child):
                    continue
                if child.is_symlink():
                    yield child
                else:
                    yield from self.walk(child, skip)

    def entries(self, files: set[Path], needed: list[Path]) -> dict[str, Path | str]:
        entries: dict[str, Path | str] = {}
        waiting = sorted(files, reverse=True)
        seen = set(files)
        while waiting:
            path = waiting.pop()
            if self.named_by_user(path):
                continue
            link = self._first_link(path)
            more: Iterable[Path] = ()
            if link is None:
                if path.is_symlink() and path.is_dir():
                    more = self.walk(path)
                elif path.is_dir() or (path.is_file() and not _is_plan(path)):
                    entries[path.relative_to(self.base).as_posix()] = path
            elif (target := Path(os.path.realpath(link))).is_relative_to(self.base):
                if link.exists():
                    entries[link.relative_to(self.base).as_posix()] = Path(
                        os.path.relpath(target, link.parent)
                    ).as_posix()
                    more = [path.resolve()] if link != path and path.resolve().is_relative_to(self.base) else ()
            elif link.is_relative_to(self.data):
                continue  # Nobody chooses what a downloaded module holds. If it is read, the checks find it missing.
            elif link.exists() and any(path.is_relative_to(folder) for folder in needed):
                raise PlanFileError(
                    f"{link} is a link to a place outside {self.base}, so the worker could not follow it. "
                    "Start the files at a folder that holds both, or name the link in .terraformignore."
                )
            for file in set(more) - seen:
                seen.add(file)
                waiting.append(file)
        return entries

    def _first_link(self, path: Path) -> Path | None:
        at = self.base
        for part in path.relative_to(self.base).parts:
            at = at / part
            # The engine links a module whose source is an absolute path, so its files are copied instead.
            if at.parent != self.data / "modules" and at.is_symlink():
                return at
        return None


def _is_plan(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"PK"):
        return is_saved_plan(path)
    return bool(re.match(rb'\{"format_version":"[\d.]+","terraform_version":', start))


def _not_ignored(repository: Path, base: Path, chooser: _Chooser) -> set[Path]:
    try:
        listed = list(listed_by_git(repository))
    except (OSError, subprocess.CalledProcessError):
        # Slim CI images have no git, and git refuses a checkout that another user owns.
        listed = list(chooser.walk(repository, GitIgnore(repository)))
    verdicts: dict[Path, bool] = {base: True}

    def allowed(path: Path) -> bool:
        if path not in verdicts:
            verdicts[path] = allowed(path.parent) and not chooser.left_out(path)
        return verdicts[path]

    return {path for path in listed if path.is_relative_to(base) and allowed(path)}


def _add(tar: tarfile.TarFile, name: str, source: Path | str) -> None:
    member = tarfile.TarInfo(name)
    if isinstance(source, str):
        member.type, member.linkname, member.mode = tarfile.SYMTYPE, source, 0o777
        tar.addfile(member)
        return
    status = source.stat()
    seconds, nanoseconds = divmod(max(status.st_mtime_ns, 0), 10**9)
    member.mode, member.mtime = status.st_mode & 0o777, seconds
    member.pax_headers = {"mtime": f"{seconds}.{nanoseconds:09}"}
    if source.is_dir():
        member.type = tarfile.DIRTYPE
        tar.addfile(member)
    else:
        member.size = status.st_size
        with source.open("rb") as content:
            tar.addfile(member, content)
