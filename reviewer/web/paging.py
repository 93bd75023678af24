"""Cuts a long list into batches that load on demand, and reads where one starts from the address."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import get_template
from django.utils.cache import patch_vary_headers
from django.utils.safestring import SafeString, mark_safe

T = TypeVar("T")

MOST_SHOWN = 2_000
MOST_BYTES = 80_000
MOST_TAGS = 3_400  # Opening and closing, so about half as many elements.


@dataclass(frozen=True)
class Batch:
    html: SafeString
    following: int | None  # Where the next one starts.


def render_batch(template: str, contexts: Iterable[dict[str, Any]], start: int) -> Batch:
    """Renders the items from number `start` on while they fit. Their HTML is measured: a plan decides its size."""
    render_item = get_template(template).render
    pieces: list[str] = []
    size = tags = 0
    for context in contexts:
        piece = render_item(context)
        size, tags = size + len(piece.encode()), tags + piece.count("<")
        if pieces and (size > MOST_BYTES or tags > MOST_TAGS):
            return Batch(mark_safe("".join(pieces)), start + len(pieces))
        pieces.append(piece)
    return Batch(mark_safe("".join(pieces)), None)


def window(request: HttpRequest, items: Sequence[T], size: int) -> tuple[Sequence[T], int | None]:
    """Returns the items that `?from=` asks for, and where the next ones start.

    A list that refreshes itself says with `?shown=` how far it was unfolded, and gets as many again.
    """
    start, size = number_in(request, "from"), max(size, min(number_in(request, "shown"), MOST_SHOWN))
    return items[start : start + size], start + size if start + size < len(items) else None


def is_partial(request: HttpRequest) -> bool:
    return request.headers.get("HX-Request") == "true"


def page_or_part(request: HttpRequest, template: str, page: str, context: dict[str, Any]) -> HttpResponse:
    """Renders the template inside `page` for a browser, and on its own for htmx."""
    response = render(request, template, context | {"layout": "partials/part.html" if is_partial(request) else page})
    patch_vary_headers(response, ["HX-Request"])
    return response


def text_in(request: HttpRequest, name: str) -> str:
    return request.GET.get(name, "").replace("\x00", "")


def number_in(request: HttpRequest, name: str) -> int:
    """Returns a number from the query string, or zero for anything but one that a database can hold."""
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 19 else 0
