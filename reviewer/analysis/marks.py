"""Lays a plan's masks over its values, so that later steps meet `Secret` and `PENDING` objects in their place."""

from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import Any

import msgspec

from reviewer.analysis.scrubber import MIN_SECRET_LENGTH
from reviewer.analysis.secret_forms import SECRET_NAME
from reviewer.planfile.document import NULL, ValueChange, decode

# True, or a dict from key or index to the mask of that member. None where nothing is marked.
Mask = Any

# Attributes that providers fill from another, dropping its marks.
_ECHOES = {"input": ("output",), "tags": ("tags_all",), "labels": ("effective_labels", "terraform_labels")}


class Gap(Enum):
    ABSENT = "\0absent"
    PENDING = "\0known after apply"


ABSENT, PENDING = Gap.ABSENT, Gap.PENDING


class Secret:
    """A value that is never shown. `marked` is false if only the other side of the change calls it sensitive."""

    __slots__ = ("marked", "value")

    def __init__(self, value: Any, marked: bool) -> None:
        self.value = value
        self.marked = marked


def revealed(value: Any) -> Any:
    return value.value if type(value) is Secret else value


# Real values as bytes that are equal only if the values are; unlike `==`, it tells true from 1.
canonical = msgspec.json.Encoder(enc_hook=revealed, decimal_format="number", order="sorted").encode


def read_mask(raw: msgspec.Raw) -> Mask:
    """The result is shared between callers, and must not be modified."""
    return _read_mask(bytes(raw))


@lru_cache(maxsize=4096)
def _read_mask(text: bytes) -> Mask:
    return _trimmed(decode(text)) if b"true" in text else None


def _trimmed(mask: Any) -> Mask:
    if isinstance(mask, dict | list):
        return {key: kept for key, item in members(mask) if (kept := _trimmed(item))} or None
    return True if mask is True else None


def members(value: Any) -> Iterator[tuple[Any, Any]]:
    return iter(value.items()) if type(value) is dict else enumerate(value)


def union(first: Mask, second: Mask) -> Mask:
    if first is None or first is second or second is True:
        return second
    if second is None or first is True:
        return first
    return {key: union(first.get(key), second.get(key)) for key in {**first, **second}}


def masks_of(change: ValueChange) -> tuple[Mask, Mask]:
    """What is sensitive before and after. Engines before 0.15 mark nothing, so there attribute names decide."""
    if change.before_sensitive == NULL and change.after_sensitive == NULL:
        guessed = union(_by_name(decode(change.before)), _by_name(decode(change.after)))
        return guessed, guessed
    return _read_mask(bytes(change.before_sensitive)), _read_mask(bytes(change.after_sensitive))


def _by_name(value: Any) -> Mask:
    if not isinstance(value, dict | list):
        return None
    return {
        key: mask
        for key, item in members(value)
        if (mask := True if type(item) is type(key) is str and SECRET_NAME.search(key) else _by_name(item))
    } or None


def with_pending(value: Any, mask: Mask) -> Any:
    """Puts `PENDING` wherever the mask says "known after apply". Modifies the value."""
    if mask is None:
        return value
    if mask is True:
        return PENDING
    if type(next(iter(mask))) is int:
        value = value if type(value) is list else []
        value += [None] * (max(mask) + 1 - len(value))
        for index, inner in mask.items():
            value[index] = with_pending(value[index], inner)
    else:
        value = value if type(value) is dict else {}
        for key, inner in mask.items():
            value[key] = PENDING if inner is True else with_pending(value.get(key), inner)
    return value


def _fits(value: Any, mask: Mask) -> bool:
    kind = type(value)
    return (kind is dict or kind is list) and any(type(key) is (str if kind is dict else int) for key in mask)


def _marked_members(value: Any, mask: Mask) -> Iterator[tuple[Any, Any, Mask]]:
    for key, inner in mask.items():
        if key in value if type(value) is dict else type(key) is int and key < len(value):
            yield key, value[key], inner


def with_secrets(value: Any, mask: Mask, own: Mask) -> Any:
    """A copy with a `Secret` wherever `mask` says so. `own` is the part of the mask that this side states."""
    if mask is None or value is None:
        return value
    if mask is not True and value is PENDING:
        return value
    if mask is True or not _fits(value, mask):
        return Secret(value, own is not None)
    value = value.copy()
    for key, item, inner in _marked_members(value, mask):
        value[key] = with_secrets(item, inner, own.get(key) if type(own) is dict else own)
    return value


def marked_values(value: Any, mask: Mask) -> Iterator[Any]:
    if mask is True:
        yield value
    elif mask is not None and _fits(value, mask):
        for _, item, inner in _marked_members(value, mask):
            yield from marked_values(item, inner)


def echoed(mask: dict[Any, Mask]) -> Mask:
    for source, echoes in _ECHOES.items():
        if source in mask:
            mask = union(mask, dict.fromkeys(echoes, mask[source]))
    return mask


def with_copies(mask: Mask, *sides: Any) -> Mask:
    """Widens a resource's mask to unmarked copies of marked structures, whose secrets may be too short to scrub."""
    if type(mask) is not dict:
        return mask
    mask = echoed(mask)
    if any(_escapes_scrubbing(value) for side in sides for value in marked_values(side, mask)):
        originals: dict[Any, Mask] = {}
        for side in sides:
            if type(side) is dict:
                for _, item, inner in _marked_members(side, mask):
                    _note_originals(item, inner, originals)
        for side in sides if originals else ():
            mask = union(mask, _copies(side, originals))
    return mask


def _escapes_scrubbing(value: Any) -> bool:
    if type(value) is str:
        return 0 < len(value.strip()) < MIN_SECRET_LENGTH
    return value is not None and value is not PENDING and value != [] and value != {}


def _note_originals(value: Any, mask: Mask, originals: dict[Any, Mask]) -> None:
    if type(value) not in (dict, list) or not value:
        return
    originals[canonical(value)] = mask
    if mask is not True and _fits(value, mask):
        for key, item, inner in _marked_members(value, mask):
            if inner is True and type(key) is str and _escapes_scrubbing(item):
                originals[key, canonical(item)] = True
            _note_originals(item, inner, originals)


def _copies(value: Any, originals: dict[Any, Mask]) -> Mask:
    if type(value) not in (dict, list):
        return None
    found = {}
    for key, item in members(value):
        text = canonical(item)
        if mask := originals.get((key, text)) or union(originals.get(text), _copies(item, originals)):
            found[key] = mask
    return found or None


def is_empty(value: Any) -> bool:
    """Providers use null, "", false, 0, [] and {} interchangeably for "not set"."""
    return value is ABSENT or not revealed(value)


def equal(first: Any, second: Any) -> bool:
    if type(first) in (dict, list, Secret) or type(second) is Secret:
        return canonical(first) == canonical(second)
    return bool(first == second) and (type(first) is bool) == (type(second) is bool)
