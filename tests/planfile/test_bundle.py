"""A tar is read and unpacked only if everything in it stays inside its folder."""

import gzip
import hashlib
import io
import os
import tarfile
from tarfile import CHRTYPE, DIRTYPE, FIFOTYPE, LNKTYPE, SYMTYPE

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reviewer.planfile import bundle
from reviewer.planfile.bundle import clean_root, read_bundle, unpack
from reviewer.planfile.errors import PlanFileError, TooLargeError


def tar_of(*members):
    """Each member is (name, content), or (name, type, link target)."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 1:
                info.size, info.mode = len(rest[0]), 0o4750
                tar.addfile(info, io.BytesIO(rest[0]))
            else:
                info.type, info.linkname = rest
                tar.addfile(info)
    return data.getvalue()


@pytest.fixture
def write(tmp_path):
    def write(data):
        (tmp_path / "files").write_bytes(data)
        return tmp_path / "files"

    return write


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_what_is_listed_is_what_is_unpacked(write, tmp_path, compress):
    members = [("./", DIRTYPE, ""), ("./é/run", b"hi"), ("b/link", SYMTYPE, "../é/run"), ("twin", LNKTYPE, "./é/run")]
    path = write(compress(tar_of(*members, ("other", b"x"))))

    files = read_bundle(path, contents_of=lambda name: name.startswith("é/"))

    assert [(f.path, f.mode, f.size, f.link, f.content) for f in files] == [
        ("b/link", 0o777, 0, "../é/run", None),
        ("other", 0o750, 1, "", None),
        ("twin", 0o750, 2, "", b"hi"),
        ("é/run", 0o750, 2, "", b"hi"),
    ]
    assert files[-1].sha256 == hashlib.sha256(b"hi").hexdigest()
    unpack(path, tmp_path / "out")
    assert [(tmp_path / "out" / name).read_bytes() for name in ("b/link", "twin")] == [b"hi", b"hi"]
    assert (tmp_path / "out/é/run").stat().st_mode & 0o7777 == 0o750


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("../x", b"")], "leaves the folder"),
        ([("/x", b"")], "leaves the folder"),
        ([("a", SYMTYPE, "/x")], "link that leaves"),
        ([("a/b", SYMTYPE, "../../x")], "link that leaves"),
        ([("here", SYMTYPE, "."), ("up", SYMTYPE, "here/..")], "link that leaves"),
        ([("a", SYMTYPE, "b"), ("b", SYMTYPE, "a")], "never ends"),
        ([("a", SYMTYPE, "b"), ("a/x", b"")], "beneath a link"),
        ([("a/x", b""), ("a", SYMTYPE, "b")], "occurs twice"),
        ([("a", b"1"), ("./a", b"2")], "occurs twice"),
        ([("a", LNKTYPE, "../x")], "not a plain file"),
        ([("a", CHRTYPE, "")], "not a plain file"),
        ([("a", FIFOTYPE, "")], "not a plain file"),
        ([("a\nb", b"")], "control character"),
        ([("a" * 300, b"")], "too long"),
        ([("a/" * 2**20, b"")], "not a whole tar"),
    ],
)
def test_an_unsafe_member_is_refused(write, tmp_path, members, cause):
    path = write(tar_of(*members))
    for read in (read_bundle, lambda path: unpack(path, tmp_path / "out")):
        with pytest.raises(PlanFileError, match=cause):
            read(path)
    assert {entry.name for entry in tmp_path.iterdir()} == {"files", "out"}


def test_a_link_that_leaves_a_downloaded_module_is_dropped(write, tmp_path):
    path = write(tar_of(("a/.terraform/modules/m/x", b"1"), ("a/.terraform/modules/m/link", SYMTYPE, "/nowhere")))
    assert [file.path for file in unpack(path, tmp_path / "out").files] == ["a/.terraform/modules/m/x"]
    assert not (tmp_path / "out/a/.terraform/modules/m/link").is_symlink()


def test_a_tar_cut_anywhere_is_refused(write):
    plain = tar_of(("a", b"a" * 600), ("b", b"b"))
    packed = gzip.compress(plain)
    wrong_sum = packed[:-8] + bytes(8)
    for data in (
        b"",
        b"PK\3\4",
        *(plain[:n] for n in (100, 700, 1536, 1600, 2560)),
        packed[:40],
        packed[:-4],
        wrong_sum,
    ):
        with pytest.raises(PlanFileError, match="not a whole tar"):
            read_bundle(write(data))


def test_the_limits_count_unpacked_bytes_and_files(write, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_UNPACKED_BYTES", 2**20)
    monkeypatch.setattr(bundle, "MAX_FILES", 3)
    with pytest.raises(TooLargeError, match="1 MiB"):
        read_bundle(write(gzip.compress(tar_of(("a", bytes(2**19 + 1)), ("b", LNKTYPE, "a")))))
    with pytest.raises(TooLargeError, match="3 files"):
        read_bundle(write(tar_of(*((name, b"") for name in "abcd"))))


paths = st.lists(st.sampled_from(["a", "b", "c", "..", "."]), min_size=1, max_size=3).map("/".join)
names = st.lists(st.sampled_from("abc"), min_size=1, max_size=2).map("/".join)


@given(st.dictionaries(names, paths, min_size=1, max_size=4))
def test_no_accepted_link_resolves_outside(tmp_path_factory, links):
    folder = tmp_path_factory.mktemp("links").resolve()
    (folder / "files").write_bytes(tar_of(*((name, SYMTYPE, target) for name, target in links.items())))
    try:
        unpack(folder / "files", folder / "out")
    except PlanFileError:
        return
    assert all(os.path.realpath(folder / "out" / name).startswith(str(folder / "out")) for name in links)


def test_the_root_has_one_spelling_and_stays_inside():
    assert [clean_root(root) for root in ("", "./", "./envs//prod/", "envs\\prod")] == [
        ".",
        ".",
        "envs/prod",
        "envs/prod",
    ]
    for root in ("..", "a/../..", "/srv", "C:\\work", "a\0b"):
        with pytest.raises(PlanFileError):
            clean_root(root)
