"""Notices firewall rules that let the whole internet reach ports it could not reach before."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from reviewer.analysis.diff import Differ
from reviewer.analysis.findings.knowledge import Ingress, holds_for, values_at
from reviewer.analysis.marks import PENDING, is_empty
from reviewer.wording import listed

_EVERYONE = {"*", "any", "internet", "0.0.0.0", "/0"}
_WIDEST_PRIVATE_PREFIX = 7  # fc00::/7 and 10.0.0.0/8 are private; anything wider is a large part of the internet
_PROTOCOLS = {"-1": "all", "*": "all", "any": "all", "6": "tcp", "17": "udp", "1": "icmp", "58": "icmpv6"}
_ALL_PORTS = (0, 65535)
_PORTS = re.compile(r"(\d{1,5})(?:\s*-\s*(\d{1,5}))?")


class _Opening(NamedTuple):
    source: str
    protocol: str
    first: int
    last: int


def opened(rules: list[Ingress], before: dict[str, Any], after: dict[str, Any], differ: Differ) -> Iterator[str]:
    rules = [rule for rule in rules if before or rule.on_create]
    old = {opening for rule in rules for opening in _openings(rule, before)}
    by_source: dict[str, list[str]] = {}
    for opening in sorted({opening for rule in rules for opening in _openings(rule, after)} - old):
        if not _was_open(opening, old):
            by_source.setdefault(opening.source, []).append(_describe(opening))
    for source, ports in by_source.items():
        yield differ.scrubber.clean(f"Ingress opens to the world: {listed(ports, 6)} from {source}.")


def _openings(rule: Ingress, attributes: dict[str, Any]) -> Iterator[_Opening]:
    for block in values_at(attributes, rule.rules) if attributes else ():
        if type(block) is not dict or not holds_for(block, rule.where, rule.unless):
            continue
        sources = [value for path in rule.sources for value in values_at(block, path)]
        limits = (value for path in rule.open_without for value in values_at(block, path))
        if rule.open_without and not sources and all(map(is_empty, limits)):
            sources = ["0.0.0.0/0"]
        for source in filter(_is_world, sources):
            for entry in values_at(block, rule.openings):
                stated = next(iter(values_at(entry, rule.protocol)), "all")
                protocol = "all" if stated is PENDING else _PROTOCOLS.get(str(stated).lower(), str(stated).lower())
                yield from (_Opening(source, protocol, *ports) for ports in _port_ranges(rule, entry, protocol))


def _is_world(source: Any) -> bool:
    if type(source) is not str:
        return False
    try:
        return source.lower() in _EVERYONE or ipaddress.ip_network(source, False).prefixlen < _WIDEST_PRIVATE_PREFIX
    except ValueError:
        return False


def _port_ranges(rule: Ingress, entry: Any, protocol: str) -> list[tuple[int, int]]:
    if protocol.startswith("icmp"):
        return [_ALL_PORTS]
    if rule.port_range:
        ends = [value for path in rule.port_range for value in values_at(entry, path) if type(value) is int]
        return [(ends[0], ends[1])] if len(ends) == 2 and ends[0] >= 0 and protocol != "all" else [_ALL_PORTS]
    matches = [_PORTS.fullmatch(str(value)) for path in rule.ports for value in values_at(entry, path) if value != ""]
    return [(int(match[1]), int(match[2] or match[1])) if match else _ALL_PORTS for match in matches] or [_ALL_PORTS]


def _was_open(opening: _Opening, old: set[_Opening]) -> bool:
    reached = opening.first - 1
    for earlier in sorted(old, key=lambda earlier: earlier.first):
        same_reach = earlier.protocol in ("all", opening.protocol) and _includes(earlier.source, opening.source)
        if same_reach and earlier.first <= reached + 1:
            reached = max(reached, earlier.last)
    return reached >= opening.last


def _includes(outer: str, inner: str) -> bool:
    if outer == inner or outer.lower() in _EVERYONE:
        return True
    return outer.endswith("/0") and (":" in outer) == (":" in inner)


def _describe(opening: _Opening) -> str:
    _, protocol, first, last = opening
    if protocol.startswith("icmp"):
        return protocol
    if (first, last) == _ALL_PORTS:
        return "all traffic" if protocol == "all" else f"every {protocol} port"
    ports = f"port {first}" if first == last else f"ports {first}-{last}"
    return ports if protocol == "all" else f"{ports}/{protocol}"
