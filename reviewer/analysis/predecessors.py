"""Finds the old value of a secret that is being rotated.

A plan holds only the new value of a sensitive variable. Where the old one was copied without its mark, nothing
calls it secret, except that it stands where the new one is about to.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from reviewer.analysis.encoded import decoded
from reviewer.analysis.matching import match_elements
from reviewer.analysis.scrubber import INSTANCE_KEY, Scrubber
from reviewer.planfile.document import PlanDocument

_CONTEXT_WIDTHS = (200, 40, 12)
_LONGEST_SECRET = 16_384


def predecessors(before: Any, after: Any, scrubber: Scrubber) -> Iterator[str]:
    """Texts in `before` that give way to a known secret, and are not known themselves."""
    if type(before) is not type(after) or before == after:
        return
    if type(after) is str:
        yield from _in_text(before, after, scrubber)
    elif type(after) is list:
        for new_index, old_index in match_elements(before, after).items():
            yield from predecessors(before[old_index], after[new_index], scrubber)
    elif type(after) is dict:
        for key, value in after.items():
            yield from predecessors(before.get(key), value, scrubber)
        gone, new = before.keys() - after.keys(), after.keys() - before.keys()
        if len(gone) == len(new) == 1:
            yield from _in_text(gone.pop(), new.pop(), scrubber)


def former_keys(document: PlanDocument, scrubber: Scrubber) -> Iterator[str]:
    """Instance keys that are destroyed while a secret becomes a key of the same block."""
    keys: dict[tuple[str, ...], dict[str, list[str]]] = {("create",): {}, ("delete",): {}}
    for resource in document.resource_changes:
        if resource.change.actions in keys and '["' in resource.address:
            block = INSTANCE_KEY.sub("[]", resource.address)
            keys[resource.change.actions].setdefault(block, []).append(resource.address)
    for block, created in keys["create",].items():
        secret = next((address for address in created if scrubber.spans(address)), None)
        for address in keys["delete",].get(block, ()) if secret else ():
            for old, new in zip(INSTANCE_KEY.findall(address), INSTANCE_KEY.findall(secret or ""), strict=True):
                yield from _in_text(old, new, scrubber)


def _in_text(old: str, new: str, scrubber: Scrubber) -> Iterator[str]:
    spans = scrubber.spans(new)
    if not spans:
        return
    if (was := decoded(old)) and (now := decoded(new)) and not scrubber.holds_verbatim(new):
        yield from _in_text(was.text, now.text, scrubber)
        return
    edges = [0, *(edge for span in spans for edge in span), len(new)]
    contexts = [new[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    kept = {old[start:end] for start, end in scrubber.spans(old)}
    for (start, end), text in zip(spans, _between(old, contexts), strict=True):
        if text and new[start:end] not in kept and not scrubber.spans(text):
            yield text
            if "\\" in text:
                yield _unescaped(text)


def _between(text: str, contexts: list[str]) -> Iterator[str]:
    """What stands in the text between each context and the next, or "" where that cannot be told."""
    anchors = _Anchors(text, contexts)
    position = 0
    for left, right in pairwise(contexts):
        start = position + len(left) if text.startswith(left, position) else anchors.end_of(left)
        if start is None:
            yield ""
            continue
        ends = (text.find(right[:width], start, start + _LONGEST_SECRET) for width in (*_CONTEXT_WIDTHS, 2, 1))
        position = next((end for end in ends if end >= 0), start) if right else len(text)
        yield text[start:position]


class _Anchors:
    """Finds where the last characters of a context occur just once, in one pass for all anchors of a length."""

    def __init__(self, text: str, contexts: list[str]) -> None:
        self._text = text
        self._anchors = {context[-width:] for context in contexts for width in _CONTEXT_WIDTHS}
        self._ends = cache(self._find_ends)

    def end_of(self, context: str) -> int | None:
        anchors = (context[-width:] for width in _CONTEXT_WIDTHS)
        return next((ends[0] for anchor in anchors if len(ends := self._ends(len(anchor))[anchor]) == 1), None)

    def _find_ends(self, length: int) -> dict[str, list[int]]:
        ends: dict[str, list[int]] = defaultdict(list)
        for end in range(length, len(self._text) + 1):
            if (piece := self._text[end - length : end]) in self._anchors:
                ends[piece].append(end)
        return ends


def _unescaped(text: str) -> str:
    try:
        return str(json.loads(f'"{text}"'))
    except ValueError:
        return text
