"""A log line for each request. A path can hold a one-time link, so none is logged as it came."""

import logging
import re
import time

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.urls import Resolver404, resolve

from reviewer.operations.proxy import Handler
from reviewer.worker.protocol import ROUTE

logger = logging.getLogger("reviewer.requests")

_PARAMETER = re.compile(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>")
_PROBES = {"/healthz", "/metrics", f"/api/{ROUTE}/heartbeat"}


class HidePaths(logging.Filter):
    """Django names the path when a request fails."""

    def filter(self, record: logging.LogRecord) -> bool:
        request = getattr(record, "request", None)
        if isinstance(request, HttpRequest) and isinstance(record.args, tuple):
            escaped = request.path.encode("unicode_escape").decode()
            record.args = tuple(safe_path(request) if each in (request.path, escaped) else each for each in record.args)
        return True


def safe_path(request: HttpRequest) -> str:
    """Return the request's route, with only its numbers filled in."""
    try:
        match = request.resolver_match or resolve(request.path_info)
    except Resolver404:
        return "(no such route)"

    def shown(parameter: re.Match[str]) -> str:
        name = parameter[1] or parameter[2]
        value = str(match.kwargs.get(name))
        return value if name.endswith(("id", "pk")) and re.fullmatch("[0-9]{1,19}", value) else f"<{name}>"

    return "/" + _PARAMETER.sub(shown, match.route).strip("^$")


def log_requests(get_response: Handler) -> Handler:
    if not settings.LOG_REQUESTS:
        raise MiddlewareNotUsed

    def middleware(request: HttpRequest) -> HttpResponseBase:
        started = time.monotonic()
        response = get_response(request)
        if response.status_code >= 400 or request.path not in _PROBES:
            fields = {
                "method": request.method,
                "path": safe_path(request),
                "status": response.status_code,
                "duration_ms": round((time.monotonic() - started) * 1000),
                "client": request.META.get("REMOTE_ADDR"),
                "actor": _actor(request),
            }
            logger.info("%s %s %s %sms %s %s", *fields.values(), extra={"fields": fields})
        return response

    return middleware


def _actor(request: HttpRequest) -> str:
    """Name who made the request, without a query, since the database may be what failed."""
    if actor := getattr(getattr(request, "auth", None), "actor", None):
        return str(actor.name)
    return str(getattr(getattr(request, "_cached_user", None), "username", ""))
