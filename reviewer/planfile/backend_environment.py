"""Carries a state's location from the planning machine's environment to the worker's, leaving credentials behind.

A saved plan holds only the backend settings that were in the source or given to `init`.
"""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode, urlsplit

from reviewer.planfile.backends import SECRET_NAME, Backend, connection_parts, read_backend

Variables = dict[str, str]

_URLS = {f"TF_HTTP_{name.upper()}": name for name in ("address", "lock_address", "unlock_address")}
_METHODS = {f"TF_HTTP_{name.upper()}": name for name in ("update_method", "lock_method", "unlock_method")}
_SERVER = {"PGHOST": "host", "PGPORT": "port", "PGDATABASE": "dbname"}
# For each backend, the variables that name the state, with the setting that each stands in for.
_SETTINGS = {
    "http": _URLS | _METHODS,
    "pg": {f"PG_{name.upper()}": name for name in ("schema_name", "table_name", "index_name")} | _SERVER,
    "kubernetes": {"KUBE_NAMESPACE": "namespace"},
}
_LOOPBACK = ("", "localhost", "127.0.0.1", "::1")


def naming_the_state(backend: Backend, environment: Mapping[str, str]) -> Variables | None:
    """The variables that complete the backend's location, or None if this environment does not say where it is."""
    stated = backend.settings | connection_parts(str(backend.settings.get("conn_str", "")))
    if backend.type == "pg" and "conn_str" not in stated:
        parts = connection_parts(environment.get("PG_CONN_STR", ""))
        environment = {**environment, **{name: parts[part] for name, part in _SERVER.items() if parts.get(part)}}
    found = {
        name: _without_credentials(environment[name]) if name in _URLS else environment[name]
        for name, setting in _SETTINGS.get(backend.type, {}).items()
        if environment.get(name) and setting not in stated
    }
    needed = {"http": ("address", "TF_HTTP_ADDRESS"), "pg": ("conn_str", "PGHOST", "PGDATABASE")}.get(backend.type)
    return None if needed and not {*stated, *found} & {*needed} else found


def located(backend: Backend, variables: Variables | None) -> Backend:
    """The backend with the location that these variables give it. Raises ValueError if they cannot be parsed."""
    if not variables:
        return backend
    given = {setting: variables[name] for name, setting in _SETTINGS.get(backend.type, {}).items() if name in variables}
    settings = given | backend.settings
    if backend.type == "pg":
        settings["conn_str"] = _connection(given | connection_parts(str(settings.get("conn_str", ""))))
    complete = read_backend(backend.type, backend.workspace, settings)
    return replace(backend, partial_location=complete.partial_location, location=complete.location)


def pointed_at(backend_type: str, variables: Variables | None, own: Mapping[str, str]) -> Variables:
    """A worker's environment, with the plan's state in place of any that it names. Its credentials stay."""
    if variables is None:
        return dict(own)
    names = _SETTINGS.get(backend_type, {})
    wanted = {name: value for name, value in variables.items() if name in names}
    result = {name: value for name, value in own.items() if name not in names or name in _METHODS | _SERVER}
    for name in wanted.keys() & _URLS:
        wanted[name] = _with_credentials(wanted[name], own.get(name, ""))
    if backend_type == "pg":
        parts = connection_parts(own.get("PG_CONN_STR", ""))
        # A tunnel on the planning machine says nothing about how the worker reaches the same server.
        if wanted.get("PGHOST", "") in _LOOPBACK and (parts.get("host") or own.get("PGHOST", "")) not in _LOOPBACK:
            wanted = {name: value for name, value in wanted.items() if name not in ("PGHOST", "PGPORT")}
        elif "PGHOST" in wanted:
            wanted.setdefault("PGPORT", "5432")
        if parts:
            server = {part: wanted[name] for name, part in _SERVER.items() if name in wanted}
            wanted["PG_CONN_STR"] = _connection(parts | server)
    return result | wanted


def _connection(parts: Mapping[str, str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", "'": "\\'"})
    return " ".join(f"{name}='{value.translate(escapes)}'" for name, value in parts.items() if value)


def _without_credentials(address: str) -> str:
    url = urlsplit(address)
    query = parse_qsl(url.query, keep_blank_values=True)
    kept = [pair for pair in query if not SECRET_NAME.search(pair[0])]
    return url._replace(
        netloc=url.netloc.rpartition("@")[2], query=url.query if kept == query else urlencode(kept)
    ).geturl()


def _with_credentials(address: str, own: str) -> str:
    if _without_credentials(own) == address:
        return own
    url, known = urlsplit(address), urlsplit(own)
    same_server = (url.scheme, url.netloc) == (known.scheme, known.netloc.rpartition("@")[2])
    return url._replace(netloc=known.netloc).geturl() if same_server else address
