"""Works out who is calling, and over what, believing only the proxies that a setting names."""

from collections.abc import Callable
from ipaddress import IPv6Address, ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase

Handler = Callable[[HttpRequest], HttpResponseBase]


def behind_proxy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        meta = request.META
        # Removed, so that no library further in can be misled by them.
        forwarded = {name: meta.pop(name) for name in list(meta) if name.startswith("HTTP_X_FORWARDED_")}
        # The web server never speaks TLS itself, so the public address says what the browser uses.
        scheme = meta["wsgi.url_scheme"] = settings.PUBLIC_URL.partition(":")[0]
        if _is_trusted(meta.get("REMOTE_ADDR", "")):
            meta["REMOTE_ADDR"] = _client(meta["REMOTE_ADDR"], forwarded.get("HTTP_X_FORWARDED_FOR", ""))
            if scheme == "https" and forwarded.get("HTTP_X_FORWARDED_PROTO", "").lower() == "http":
                return HttpResponse(status=308, headers={"Location": settings.PUBLIC_URL + request.get_full_path()})
        return get_response(request)

    return middleware


def _client(peer: str, chain: str) -> str:
    """Find the client: the last address in the chain that is not a trusted proxy. Earlier ones may be forged."""
    for hop in reversed(chain.split(",")):
        hop = hop.strip()
        try:
            # Some load balancers add the port.
            peer = str(ip_address(hop.rpartition(":")[0].strip("[]") if hop.count(":") == 1 or "]:" in hop else hop))
        except ValueError:
            break
        if not _is_trusted(peer):
            break
    return peer


def _is_trusted(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(address in network for network in settings.PROXY_NETWORKS)
