"""Reads the JSON or YAML document that a string holds."""

import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from reviewer.analysis.marks import canonical, members

_MAX_DEPTH = 24
_MAX_YAML_CHARACTERS = 4 * 1024 * 1024
_MAX_YAML_ALIASES = 24  # each can double the size of the document


def parse_embedded(text: str) -> Any:
    """The object or list that a string holds, or None. Repeated keys would hide a value, so they count as text."""
    try:
        value = json.loads(text, parse_float=Decimal, parse_constant=int, object_pairs_hook=_without_repeats)
        canonical(value)  # refuses a lone surrogate
    except (ValueError, ArithmeticError, RecursionError):
        return None
    return value if type(value) in (dict, list) and _within(value, _MAX_DEPTH) else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("repeated key")
    return value


def _within(value: Any, depth: int) -> bool:
    return depth > 0 and all(_within(item, depth - 1) for _, item in members(value) if type(item) in (dict, list))


def parse_json_or_yaml(text: str) -> Any:
    """The object or list that a string holds, or None. Every scalar of a YAML document is a string."""
    return parse_embedded(text) or _parse_yaml(text)


def _parse_yaml(text: str) -> Any:
    import yaml  # here, since most plans hold no YAML and the import is slow

    try:
        if len(text) > _MAX_YAML_CHARACTERS or not _is_modest(yaml.parse(text, yaml.CBaseLoader)):
            return None
        value = yaml.load(text, yaml.CBaseLoader)
    except yaml.YAMLError:
        return None
    return value if type(value) in (dict, list) else None


def _is_modest(events: Iterable[Any]) -> bool:
    import yaml

    depth = aliases = 0
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > _MAX_DEPTH or aliases > _MAX_YAML_ALIASES:
            return False
    return True
