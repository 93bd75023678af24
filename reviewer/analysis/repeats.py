"""Recognises an update that repeats an earlier one byte for byte, without parsing its values.

A very large plan is nearly always one edit made to thousands of resources. This is only a short cut: whatever it
declines is read in full, with the same result.
"""

from collections.abc import Hashable
from itertools import compress
from operator import ne

import msgspec
from msgspec import Raw, Struct

from reviewer.analysis.marks import echoed, masks_of, union
from reviewer.analysis.review import SENSITIVE, Change
from reviewer.planfile.document import NULL, ResourceChange

_REMEMBERED = 2_000
_LARGEST_REMEMBERED = 65_536
_HIDDEN = Raw(msgspec.json.encode(SENSITIVE))

_split = msgspec.json.Decoder(dict[str, Raw]).decode
_encode = msgspec.json.Encoder().encode


class Outline(Struct, gc=False):
    edit: Hashable  # equal for updates with the same diff
    attributes: dict[str, Raw]
    marked: tuple[str, ...]


class Repeats:
    def __init__(self) -> None:
        self._first: dict[Hashable, Change] = {}
        self._marked: dict[Hashable, tuple[str, ...] | None] = {}

    def outline(self, resource: ResourceChange) -> Outline | None:
        """None if the diff may depend on more than the attributes that change."""
        planned = resource.change
        if resource.previous_address or resource.deposed or planned.importing or planned.before_sensitive == NULL:
            return None
        masks = bytes(planned.before_sensitive), bytes(planned.after_sensitive), bytes(planned.after_unknown)
        if masks not in self._marked:
            mask = union(*masks_of(planned)) or {}
            simple = b"true" not in masks[2] and mask is not True and all(inner is True for inner in mask.values())
            self._marked[masks] = tuple(echoed(mask)) if simple else None
        if (marked := self._marked[masks]) is None or planned.replace_paths or resource.action_reason:
            return None
        try:
            before, after = _split(planned.before), _split(planned.after)
        except msgspec.ValidationError:
            return None
        if len(before) != len(after):
            return None
        changed = [*compress(after, map(ne, map(before.get, after), after.values()))]
        values = _encode([*map(before.get, changed), *map(after.get, changed)])
        # A marked list or object is also hidden wherever else the resource repeats it.
        for name in marked:
            if bytes(before.get(name, NULL))[0] in b"[{" or bytes(after.get(name, NULL))[0] in b"[{":
                return None
        if len(values) > _LARGEST_REMEMBERED or not all(map(before.__contains__, changed)):
            return None
        # Whether a marked attribute is set decides whether a change of its mark shows.
        marks = masks if masks[0] == masks[1] else (masks, _encode([*map(after.get, marked)]))
        return Outline((resource.type, marks, values, *changed), after, marked)

    def remember(self, outline: Outline, change: Change) -> None:
        if len(self._first) > _REMEMBERED:
            self._first.clear()
        if all(node.label in outline.attributes for node in change.diff):
            self._first[outline.edit] = change

    def first(self, outline: Outline) -> Change | None:
        return self._first.get(outline.edit)

    def context(self, outline: Outline, first: Change) -> dict[str, Raw]:
        """The attributes that are not in the diff, with the marked ones hidden but not yet scrubbed."""
        rest = outline.attributes
        for node in first.diff:
            del rest[node.label]
        for name in outline.marked:
            if rest.get(name, NULL) != NULL:
                rest[name] = _HIDDEN
        return rest
