"""Tells a caller that its request created a stack, since a mistyped name does that too."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager

from django.http import HttpResponse

from reviewer.api.access import Request
from reviewer.audit.models import Event
from reviewer.stacks.models import Stack
from reviewer.stacks.names import check_name


@contextmanager
def noting_new_stack(request: Request, response: HttpResponse, name: str) -> Iterator[None]:
    """Set the header `Reviewer-Notice`, which the commands print, if the block creates a stack of this name."""
    request.auth.require_submitter(name, preview=True)  # The service that is called checks the rest.
    check_name(name)
    existed = Stack.objects.filter(name=name).exists()
    yield
    if not existed and Stack.objects.filter(name=name).exists():
        meant = _likely_meant(request, name)
        doubt = f" If you meant {meant}, an admin can delete the new one on its page." if meant else ""
        response["Reviewer-Notice"] = f"Created the new stack {name}.{doubt}"


def _likely_meant(request: Request, name: str) -> str | None:
    """Find the stack that had this name before, or else one with nearly this name."""
    others = Stack.objects.visible_to(request.auth).exclude(name=name).values_list("name", flat=True)
    renamed = Event.objects.filter(kind="stack.renamed", data__old_name=name).values("stack_id")
    similar = difflib.get_close_matches(name, others, n=1, cutoff=0.85)
    return others.filter(pk__in=renamed).first() or next(iter(similar), None)
