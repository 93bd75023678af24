"""The API's URLs. Tokens guard them in place of the sign-in that pages need."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.urls import URLPattern, include, path, re_path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from reviewer.api.access import token_or_session
from reviewer.api.root import api
from reviewer.worker.protocol import ROUTE


@login_not_required
@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"detail": "There is no such route. /api/v1/openapi.json lists them."}, status=404)


_routes, _app, _namespace = api.urls
for _route in _routes:
    assert isinstance(_route, URLPattern)
    if _route.name == "openapi-json":
        _route.callback = login_not_required(require_safe(token_or_session(_route.callback)))
    elif _route.name == "openapi-view":
        _route.callback = require_safe(_route.callback)
    else:
        login_not_required(_route.callback)

urlpatterns = [
    path("v1/", (_routes, _app, _namespace)),
    path(f"{ROUTE}/", include("reviewer.api.worker")),
    re_path("", no_such_route),
]
