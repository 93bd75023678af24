"""Splits the contents of a tar into parts, so that what several uploads share is sent and stored once.

A thin tar is one in which a file may be empty, with PAX headers that say in which part its contents are. A part is
the contents of a few neighbouring files. Whether a part ends after a file depends on that file alone, so an edit
changes the one part that it is in.
"""

import hashlib
import posixpath
import re
import tarfile
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from reviewer.planfile.bundle import MAX_FILES, MAX_UNPACKED_BYTES, NARROW, open_tar
from reviewer.planfile.errors import PlanFileError, TooLargeError

USUAL_PART_BYTES = 2**18
_LEAST_WEIGHT = USUAL_PART_BYTES // 256  # So that a part of tiny files holds a few hundred.
_PLACE = "REVIEWER.part"
_CHUNK = 2**18


@dataclass
class Part:
    members: list[tarfile.TarInfo] = field(default_factory=list)
    hash: str = ""


class _Place(NamedTuple):
    part: str
    offset: int
    size: int


def split(path: Path, own: Container[str] = ()) -> list[Part]:
    """List the parts of a plain tar. `own` names files that other stacks' tars lack, which are kept apart."""
    parts: list[Part] = []
    growing: dict[bool, Part] = {}
    with open_tar(path) as tar:
        for member in tar:
            if not (member.isreg() and member.size):
                continue
            name = posixpath.normpath(member.name)
            apart = name in own or "/.terraform" in f"/{name}"
            if apart not in growing:
                growing[apart] = Part()
                parts.append(growing[apart])
            growing[apart].members.append(member)
            lot = int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) % USUAL_PART_BYTES
            if lot < max(member.size, _LEAST_WEIGHT):
                del growing[apart]
    for part in parts:
        # The prefix keeps a part's hash from being that of a file, which a plan's page shows.
        digest = hashlib.sha256(b"plan-reviewer part\0")
        for chunk in contents_of(path, part):
            digest.update(chunk)
        part.hash = digest.hexdigest()
    return parts


def contents_of(path: Path, part: Part) -> Iterator[bytes]:
    """Yield a part's bytes from the plain tar that it was found in."""
    with path.open("rb") as tar:
        for member in part.members:
            tar.seek(member.offset_data)
            for start in range(0, member.size, _CHUNK):
                yield tar.read(min(_CHUNK, member.size - start))


def write_thin(path: Path, left_out: list[tuple[Part, str]], out: Path) -> None:
    """Copy a whole tar, gzipped, without the contents of these parts. Each comes with the name that stands for it."""
    places = {}
    for part, name in left_out:
        offset = 0
        for member in part.members:
            places[member.offset] = f"{name} {offset} {member.size}"
            offset += member.size
    with open_tar(path) as tar, tarfile.open(out, "w:gz", encoding="utf-8", compresslevel=6) as thin:
        for member in tar:
            header = _header(member)
            if member.offset in places:
                header.size, header.pax_headers = 0, {**header.pax_headers, _PLACE: places[member.offset]}
            thin.addfile(header, tar.extractfile(member) if header.size else None)


def parts_named_in(path: Path) -> set[str]:
    """List the parts that a tar leaves out. Raises PlanFileError."""
    with open_tar(path) as tar:
        return {place.part for _, place in _members(tar) if place}


def write_whole(path: Path, out: Path, contents: IO[bytes], spans: Mapping[str, range]) -> None:
    """Write the plain tar that a thin one stands for. `spans` says where in `contents` each part is."""
    with open_tar(path) as tar, tarfile.open(out, "w", encoding="utf-8") as whole:
        for member, place in _members(tar):
            header = _header(member)
            if place is None:
                whole.addfile(header, tar.extractfile(member) if header.size else None)
            elif place.part in spans and place.offset + place.size <= len(spans[place.part]):
                header.size = place.size
                contents.seek(spans[place.part].start + place.offset)
                whole.addfile(header, contents)
            else:
                raise _wrong_place(member)


def _members(tar: tarfile.TarFile) -> Iterator[tuple[tarfile.TarInfo, _Place | None]]:
    """Yield each member, with the place of its contents if it is thin. Raises PlanFileError past a limit."""
    total = 0
    for count, member in enumerate(tar, 1):
        place = None
        if _PLACE in member.pax_headers:
            found = re.fullmatch(r"([0-9a-f]{64}) ([0-9]{1,12}) ([0-9]{1,12})", member.pax_headers[_PLACE])
            if not (found and member.isreg()):
                raise _wrong_place(member)
            place = _Place(found[1], int(found[2]), int(found[3]))
        total += place.size if place else max(member.size, 0)
        if count > 2 * MAX_FILES:
            raise TooLargeError(f"The tar holds more than {MAX_FILES:,} files. {NARROW}")
        if total > MAX_UNPACKED_BYTES:
            raise TooLargeError(f"The files unpack to more than {MAX_UNPACKED_BYTES >> 20} MiB. {NARROW}")
        yield member, place


def _header(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Copy what counts of a member: its name, type, mode, time and size."""
    header = tarfile.TarInfo(member.name)
    header.type = tarfile.REGTYPE if member.isreg() else member.type
    header.linkname, header.mode = member.linkname, member.mode
    header.size = max(member.size, 0) if member.isreg() else 0
    header.pax_headers = {"mtime": member.pax_headers.get("mtime", str(member.mtime))}
    return header


def _wrong_place(member: tarfile.TarInfo) -> PlanFileError:
    return PlanFileError(f"The files were refused: the {_PLACE} header of {member.name[:200]!r} names no contents.")
