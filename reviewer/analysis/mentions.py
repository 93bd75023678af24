"""Finds the resources whose values name another resource, whether or not the configuration has a reference."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from reviewer.analysis.changes import without_keys
from reviewer.analysis.configuration import Configuration, section
from reviewer.planfile.document import PlanDocument, ResourceChange, decode

_ADDRESSES = ("arn", "self_link")
_IDS = ("id", *_ADDRESSES, "email", "member", "principal_id", "dns_name", "invoke_arn", "repository_url")
NAMES = ("name", "bucket", "identifier", "function_name", "metadata.name")
_SHORTEST_UNIQUE_ID = 12
_LAST_WORD = re.compile(r"([a-z]+)(?:_v\d)?$")


class Mention(NamedTuple):
    user: ResourceChange
    path: str  # of the user's attribute
    name: str
    stays: bool  # the attribute still holds the name once the plan is applied


class Names:
    """The ids and names by which some resources are known."""

    def __init__(self, resources: Iterable[ResourceChange]) -> None:
        # The address of each text's owner, and the word that an attribute needs in its name to mean that owner.
        self._owners: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for resource in resources:
            change = resource.change
            values = decode(change.after if change.actions == ("create",) else change.before)
            if resource.mode == "managed" and not resource.deposed and type(values) is dict and _has_own_id(values):
                word = match[1] if (match := _LAST_WORD.search(resource.type)) else resource.type
                for path, text in strings_in({name: values.get(name) for name in (*_IDS, *NAMES, "metadata")}):
                    if path in _IDS or path in NAMES:
                        is_unique = path in _IDS and len(text) >= _SHORTEST_UNIQUE_ID and text != values.get("name")
                        self._owners[text].append((resource.address, "" if is_unique else word))

    def texts(self) -> Iterable[str]:
        return self._owners.keys()

    def owners(self, path: str, value: Any) -> set[str]:
        """Whom an attribute's value names. A plain name such as "web" counts only where the path suits the type."""
        found = self._owners.get(value, ()) if type(value) is str else ()
        return {address for address, word in found if word in path}


def _has_own_id(values: dict[str, Any]) -> bool:
    """False for a resource such as a bucket's policy, which borrows the id of its parent."""
    if any(name in values for name in _ADDRESSES):
        return True
    own_id = values.get("id")
    borrowed = (value == own_id for name, value in values.items() if name not in (*_IDS, "name", "project_id"))
    return not any(borrowed) if own_id else "name" in values or "metadata" in values


class Mentions:
    def __init__(self, document: PlanDocument, configuration: Configuration) -> None:
        self._document = document
        self._configuration = configuration

    def of(self, resources: Iterable[ResourceChange]) -> dict[str, list[Mention]]:
        """By address, where each of the resources is named today by one that the plan does not destroy."""
        names = Names(resources)
        wanted = {text.encode() for text in names.texts()}
        found: dict[str, list[Mention]] = defaultdict(list)
        for user in self._document.resource_changes if wanted else ():
            # Only what the configuration sets counts: a computed list of children depends on none of them.
            arguments = section(self._configuration.get(without_keys(user.address)), "expressions")
            stays = user.mode == "managed" and user.change.actions != ("delete",)
            if not arguments or not stays or wanted.isdisjoint(bytes(user.change.before).split(b'"')):
                continue
            after = set(_settings(decode(user.change.after), arguments))
            for path, text in _settings(decode(user.change.before), arguments):
                for address in names.owners(path, text) - {user.address}:
                    found[address].append(Mention(user, path, text, (path, text) in after))
        return found


def _settings(values: Any, arguments: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if type(values) is dict:
        yield from strings_in({name: values.get(name) for name in arguments if name not in ("tags", "description")})


def strings_in(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Every string that is not empty, with its dotted path."""
    if type(value) is dict:
        for key, item in value.items():
            yield from strings_in(item, f"{path}.{key}" if path else key)
    elif type(value) is list:
        for item in value:
            yield from strings_in(item, path)
    elif value and type(value) is str:
        yield path, value
