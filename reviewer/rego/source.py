"""A policy's files: what they may be, their hash, and how they are read from a folder."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from reviewer.refusals import Invalid

MOST_FILES = 200
MOST_BYTES = 2**20
SUFFIXES = (".rego", ".json", ".yaml", ".yml")

_PATH = re.compile(r"(\w[\w .+@-]{0,100}/){0,10}\w[\w .+@-]{0,100}")


class Source(Struct, frozen=True):
    """Rego and data files by path, and the packages whose rules count. With none named, all do."""

    files: dict[str, str]
    namespaces: list[str]

    @property
    def digest(self) -> str:
        return (
            "sha256:" + hashlib.sha256(json.dumps([self.files, self.namespaces], sort_keys=True).encode()).hexdigest()
        )


def source_of(files: Mapping[str, str], namespaces: Sequence[str] = ()) -> Source:
    """Checks the files, and evens out their line ends, so that the hash is the same from a form or any checkout."""
    if len(files) > MOST_FILES or sum(map(len, files.values())) > MOST_BYTES:
        raise Invalid(f"A policy has at most {MOST_FILES} files, and {MOST_BYTES >> 20} MiB in all.")
    for name, text in files.items():
        if not (_PATH.fullmatch(name) and name.endswith(SUFFIXES)):
            raise Invalid(f"{name[:80]!r} is not the relative path of a file that ends in {', '.join(SUFFIXES)}.")
        if any(other.startswith(f"{name}/") for other in files):
            raise Invalid(f"{name} is both a file and a folder.")
        if re.search("[\x00\ud800-\udfff]", text):
            raise Invalid(f"{name} is not text. Save it as UTF-8.")
    even = {name: files[name].removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n" for name in sorted(files)}
    if not any(name.endswith(".rego") for name in even):
        raise Invalid("A policy needs at least one .rego file.")
    return Source(even, sorted(set(namespaces)))


def read_files(path: Path) -> dict[str, str]:
    """Reads one file, or a folder's policies and data. Hidden files and the policies' own tests are left out."""
    if not path.exists():
        raise Invalid(f"There is no file or folder {path}.")
    found = (
        {path.name: path} if path.is_file() else {each.relative_to(path).as_posix(): each for each in path.rglob("*")}
    )
    wanted = {
        name: file
        for name, file in found.items()
        if name.endswith(SUFFIXES) and not name.endswith("_test.rego") and "/." not in f"/{name}" and file.is_file()
    }
    if sum(file.stat().st_size for file in wanted.values()) > MOST_BYTES:
        raise Invalid(f"{path} holds more than {MOST_BYTES >> 20} MiB of policies and data.")
    return {name: file.read_bytes().decode(errors="surrogateescape") for name, file in wanted.items()}
