"""Recognises an update that repeats an earlier one byte for byte, without parsing its values.

A very large plan is nearly always one edit made to thousands of resources. This is only a short cut: whatever it
declines is read in full, with the same result.
"""

from collections.abc import Hashable
from functools import lru_cache
from itertools import compress
from operator import ne

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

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
    names: tuple[str, ...]
    values: tuple[Raw, ...]
    marked: tuple[str, ...]


class _Layout:
    """Splits objects that have exactly these attributes, several times quicker than into dictionaries."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.positions = {name: position for position, name in enumerate(names)}
        fields = {f"field{position}": name for position, name in enumerate(names)}
        shape = msgspec.defstruct(
            "Attributes", [(each, Raw) for each in fields], rename=fields, forbid_unknown_fields=True, gc=False
        )
        self.decode = msgspec.json.Decoder(shape).decode


class Repeats:
    def __init__(self) -> None:
        self._first: dict[Hashable, Change] = {}
        self._marked: dict[Hashable, tuple[str, ...] | None] = {}
        self._layouts: dict[str, _Layout] = {}
        self._layout_with = lru_cache(maxsize=_REMEMBERED)(_Layout)

    def _sides(self, resource: ResourceChange) -> tuple[_Layout, tuple[Raw, ...], tuple[Raw, ...]] | None:
        """Split the values before and after. None unless they are objects with the same attributes."""
        planned = resource.change
        if layout := self._layouts.get(resource.type):
            try:
                return layout, astuple(layout.decode(planned.before)), astuple(layout.decode(planned.after))
            except msgspec.ValidationError:
                pass
        try:
            layout = self._layouts[resource.type] = self._layout_with(tuple(_split(planned.after)))
            return layout, astuple(layout.decode(planned.before)), astuple(layout.decode(planned.after))
        except (msgspec.ValidationError, ValueError):  # The latter is for a name that no struct can have.
            return None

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
        if (sides := self._sides(resource)) is None:
            return None
        layout, before, after = sides
        differs = [*map(ne, before, after)]
        values = _encode([*compress(before, differs), *compress(after, differs)])
        present = [layout.positions[name] for name in marked if name in layout.positions] if marked else ()
        # A marked list or object is also hidden wherever else the resource repeats it.
        for position in present:
            if bytes(before[position])[0] in b"[{" or bytes(after[position])[0] in b"[{":
                return None
        if len(values) > _LARGEST_REMEMBERED:
            return None
        # Whether a marked attribute is set decides whether a change of its mark shows.
        marks = masks if masks[0] == masks[1] else (masks, _encode({layout.names[at]: after[at] for at in present}))
        return Outline((resource.type, marks, values, *compress(layout.names, differs)), layout.names, after, marked)

    def remember(self, outline: Outline, change: Change) -> None:
        if len(self._first) > _REMEMBERED:
            self._first.clear()
        if all(node.label in outline.names for node in change.diff):
            self._first[outline.edit] = change

    def first(self, outline: Outline) -> Change | None:
        return self._first.get(outline.edit)

    def context(self, outline: Outline, first: Change) -> dict[str, Raw]:
        """The attributes that are not in the diff, with the marked ones hidden but not yet scrubbed."""
        rest = dict(zip(outline.names, outline.values, strict=True))
        for node in first.diff:
            del rest[node.label]
        for name in outline.marked:
            if rest.get(name, NULL) != NULL:
                rest[name] = _HIDDEN
        return rest
