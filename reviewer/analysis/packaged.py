"""Finds the files behind a changed hash, such as the source that is packed into a function's archive."""

import posixpath
import re
from functools import cached_property
from typing import Any, NamedTuple

from reviewer.analysis.changes import Sides
from reviewer.analysis.mentions import strings_in
from reviewer.analysis.review import Change
from reviewer.analysis.scrubber import Scrubber
from reviewer.planfile.document import PlanDocument, decode

_HASH_ATTRIBUTE = re.compile(r"hash$|^etag$|md5")
_FILE_ATTRIBUTES = ("filename", "source", "zip_deploy_file")
_HASHES_OF_AN_ARCHIVE = ("output_md5", "output_sha", "output_sha256", "output_base64sha256", "output_base64sha512")


class _Archive(NamedTuple):
    path: str
    hashes: list[str]
    inputs: list[str]


class PackagedFiles:
    def __init__(self, document: PlanDocument, scrubber: Scrubber) -> None:
        self._document = document
        self._scrubber = scrubber

    @cached_property
    def _archives(self) -> list[_Archive]:
        """What each `archive_file` packed while planning."""
        values = self._document.prior_state and self._document.prior_state.values
        stored = values.root_module.walk() if values and values.root_module else ()
        found = [decode(each.values) for each in stored if (each.mode, each.type) == ("data", "archive_file")]
        return [
            _Archive(
                "".join(_texts(each, "output_path")),
                _texts(each, *_HASHES_OF_AN_ARCHIVE),
                _texts(each, "source_dir", "source_file"),
            )
            for each in found
        ]

    def behind(self, change: Change, sides: Sides) -> list[str]:
        """The files and folders, from the root module, whose new contents an update or a replacement deploys."""
        edited = [node.label for node in change.diff if not node.sensitive]
        files = _texts(sides.masked_after, *_FILE_ATTRIBUTES) if any(map(_HASH_ATTRIBUTE.search, edited)) else []
        new_values = "\n".join(_texts(sides.masked_after, *edited)) if self._archives else ""
        paths = []
        for archive in self._archives:
            if archive.path in files or any(digest in new_values for digest in archive.hashes):
                paths += archive.inputs
                files = [file for file in files if file != archive.path]
        return list(dict.fromkeys(self._scrubber.clean(posixpath.normpath(path)) for path in paths + files))


def _texts(values: Any, *names: str) -> list[str]:
    return [text for name in names for _, text in strings_in(values.get(name))] if type(values) is dict else []
