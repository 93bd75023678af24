"""Decides which elements of two lists, or which lines of two texts, belong together."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from reviewer.analysis.marks import PENDING, canonical, equal, is_empty

# Attributes that name an element, most telling first.
_NAMING = ("Sid", "sid", "name", "Name", "key", "device_name", "id", "description")
# Blocks that the most used providers declare as sets.
_SETS_OF_BLOCKS = {
    "ingress", "egress", "route", "security_rule", "subnet", "allow", "deny", "access", "backend", "named_port",
    "parameter", "setting", "option", "tag", "attribute", "global_secondary_index", "local_secondary_index", "replica",
    "ebs_block_device", "ephemeral_block_device", "load_balancer", "listener", "subnet_mapping", "origin", "grant",
    "capacity_provider_strategy", "inline_policy", "target_group", "database_flags", "authorized_networks",
    "audit_log_config", "host_rule", "connection_string", "record", "geo_location", "enabled_log", "http_listener",
    "backend_address_pool", "backend_http_settings", "request_routing_rule", "probe", "vpc", "taint", "column_family",
}  # fmt: skip
_MAX_COMPARISONS = 2_500


def name_of(element: Any) -> str | None:
    if type(element) is dict:
        for key in _NAMING:
            if type(name := element.get(key)) is str and name:
                return name
    return None


def is_set(name: Any, before: list[Any], after: list[Any]) -> bool:
    """Plan JSON writes a set as a list, but always a sorted one. For blocks, the attribute's name has to decide."""
    kinds = {type(element) for element in before + after if element is not PENDING}
    if kinds == {dict}:
        return name in _SETS_OF_BLOCKS
    known = ([element for element in side if element is not PENDING] for side in (before, after))
    return kinds in ({str}, {int}) and all(side == sorted(set(side)) for side in known)


def match_elements(before: list[Any], after: list[Any]) -> dict[int, int]:
    """The old index of each new element that has one: the equal element, its namesake, or the most similar."""
    if not before or not after:
        return {}
    if len(before) == len(after) == 1:
        return {0: 0}
    pairs: dict[int, int] = {}
    old, new = dict(enumerate(before)), dict(enumerate(after))

    def pair(old_index: int, new_index: int) -> None:
        pairs[new_index] = old_index
        del old[old_index], new[new_index]

    def pair_by(identity: Callable[[Any], Hashable]) -> None:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, element in old.items():
            waiting[identity(element)].append(index)
        waiting.pop(None, None)
        for index, element in list(new.items()):
            if candidates := waiting.get(identity(element)):
                pair(candidates.popleft(), index)

    pair_by(canonical)
    pair_by(name_of)
    if len(old) * len(new) <= _MAX_COMPARISONS:
        scores = [(-_similarity(old[i], new[j]), abs(i - j), i, j) for i in old for j in new]
        for score, _, i, j in sorted(scores):
            if score <= -0.5 and i in old and j in new:
                pair(i, j)
    for index in old.keys() & new.keys():
        if type(old[index]) is not dict or type(new[index]) is not dict:
            pair(index, index)
    return pairs


def _similarity(first: Any, second: Any) -> float:
    if type(first) is not dict or type(second) is not dict:
        return 0
    keys = [key for key in {**first, **second} if not (is_empty(first.get(key)) and is_empty(second.get(key)))]
    return sum(equal(first.get(key), second.get(key)) for key in keys) / len(keys) if keys else 1


def out_of_order(pairs: dict[int, int]) -> set[int]:
    """The fewest new indexes whose moving explains the new order. Elements pushed along by others are left out."""
    tails: list[int] = []
    tail_indexes: list[int] = []
    previous: dict[int, int | None] = {}
    for index in sorted(pairs):
        length = bisect_left(tails, pairs[index])
        previous[index] = tail_indexes[length - 1] if length else None
        tails[length : length + 1] = [pairs[index]]
        tail_indexes[length : length + 1] = [index]
    moved = set(pairs)
    kept = tail_indexes[-1] if tail_indexes else None
    while kept is not None:
        moved.remove(kept)
        kept = previous[kept]
    return moved


def match_lines(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[int | None, int | None]]:
    """The old and new index of every line, in reading order, with None on the side that lacks it."""
    old_position = new_position = 0
    for i, j in _common_lines(before, after):
        if (i, j) != (old_position, new_position):
            yield from ((index, None) for index in range(old_position, i))
            yield from ((None, index) for index in range(new_position, j))
        yield i, j
        old_position, new_position = i + 1, j + 1
    yield from ((index, None) for index in range(old_position, len(before)))
    yield from ((None, index) for index in range(new_position, len(after)))


def _common_lines(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[int, int]]:
    from rapidfuzz.distance import Levenshtein  # here, since most plans change no text and the import is slow

    # A line that only one side has cannot match. Leaving those out keeps the work small when most lines are new.
    numbers = {line: number for number, line in enumerate(dict.fromkeys(filter(set(after).__contains__, before)))}
    old, new = ([index for index, line in enumerate(lines) if line in numbers] for lines in (before, after))
    # With a hint, the search starts in a narrow band, so its time follows the number of edits.
    edits = Levenshtein.editops([numbers[before[i]] for i in old], [numbers[after[j]] for j in new], score_hint=64)
    for block in edits.as_matching_blocks():
        yield from zip(old[block.a : block.a + block.size], new[block.b : block.b + block.size], strict=True)
