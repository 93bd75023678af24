"""Finds things in the plan's `configuration`, whose shape differs between engine versions."""

from collections.abc import Iterator
from typing import Any

from reviewer.planfile.document import PlanDocument

# Each resource block, by its address without instance keys.
Configuration = dict[str, dict[str, Any]]


def resource_blocks(document: PlanDocument) -> Configuration:
    return dict(_blocks(section(document.configuration, "root_module"), ""))


def _blocks(module: dict[str, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for resource in entries(module, "resources"):
        yield f"{prefix}{resource.get('address')}", resource
    for name, call in section(module, "module_calls").items():
        yield from _blocks(section(call, "module"), f"{prefix}module.{name}.")


def references_in(expression: Any) -> Iterator[str]:
    """What an expression or a block of them refers to, with the most exact form of each reference first."""
    if isinstance(expression, list):
        for item in expression:
            yield from references_in(item)
    elif isinstance(expression, dict):
        for name, item in expression.items():
            if name == "references" and isinstance(item, list):
                yield from (reference for reference in item if isinstance(reference, str))
            elif name != "constant_value":
                yield from references_in(item)


def section(parent: Any, name: str) -> dict[str, Any]:
    """A nested object, or an empty one."""
    found = parent.get(name) if isinstance(parent, dict) else None
    return found if isinstance(found, dict) else {}


def entries(parent: Any, name: str) -> list[dict[str, Any]]:
    """The objects in a nested list."""
    found = parent.get(name) if isinstance(parent, dict) else None
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []
