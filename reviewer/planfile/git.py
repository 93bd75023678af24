"""Finds the files of a repository that git does not ignore, with or without git."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec


def patterns_in(*files: Path) -> list[str]:
    return [line for file in files if file.is_file() for line in file.read_text("utf-8-sig", "replace").splitlines()]


def listed_by_git(repository: Path) -> Iterator[Path]:
    command = ["git", "--git-dir=.git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    output = subprocess.run(command, cwd=repository, capture_output=True, check=True).stdout
    for name in filter(None, output.split(b"\0")):
        path = repository / os.fsdecode(name)
        if not path.is_symlink() and (path / ".git").exists():
            if not {".terraform", ".terragrunt-cache"} & set(path.relative_to(repository).parts):
                yield from listed_by_git(path)
        else:
            yield path


class GitIgnore:
    def __init__(self, repository: Path) -> None:
        self.repository = repository
        self.specs = {
            repository: GitIgnoreSpec.from_lines(
                patterns_in(repository / ".git/info/exclude", repository / ".gitignore")
            )
        }

    def __call__(self, path: Path) -> bool:
        slash = "/" if path.is_dir() and not path.is_symlink() else ""
        for folder in path.parents[: len(path.relative_to(self.repository).parts)]:
            if folder not in self.specs:
                self.specs[folder] = GitIgnoreSpec.from_lines(patterns_in(folder / ".gitignore"))
            ignored = self.specs[folder].check_file(path.relative_to(folder).as_posix() + slash).include
            if ignored is not None:
                return ignored
        return False
