"""Settings for how the installation is reached."""

import re
from ipaddress import ip_network
from urllib.parse import urlsplit

from reviewer.settings.environment import DATA_DIR, env
from reviewer.settings.variables import wrong


def _origin(text: str) -> str:
    """As a browser writes it in the Origin header."""
    if not re.fullmatch(r"https?://(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(:\d+)?/?", text := text.lower()):
        raise ValueError
    url = urlsplit(text)
    usual = 443 if url.scheme == "https" else 80
    return text.rstrip("/").removesuffix(f":{usual}" if url.port == usual else "")


# The web server notes its address here, so that a command beside it makes the same links.
SERVED_URL_FILE = DATA_DIR / "served_url"
_served_url = SERVED_URL_FILE.read_text() if SERVED_URL_FILE.exists() else ""
PUBLIC_URL = env.parsed(
    "PUBLIC_URL",
    _served_url or "http://127.0.0.1:8000",
    _origin,
    "an address with no path, such as https://reviewer.example.com",
)
_other_hosts: list[str] = env.list("ALLOWED_HOSTS", default=[])
if not all(re.fullmatch(r"\*|[\w.-]+|\[[0-9A-Fa-f:]+\]", host) for host in _other_hosts):
    raise wrong("ALLOWED_HOSTS", "host names separated by commas, with no scheme or port")
_host = re.sub(r":\d+$", "", urlsplit(PUBLIC_URL).netloc)
ALLOWED_HOSTS = [_host, "localhost", "127.0.0.1", "[::1]", *_other_hosts]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https://")
SECURE_HSTS_SECONDS = env.number("HSTS_SECONDS", 365 * 86400, least=0)
PROXY_NETWORKS = env.parsed(
    "TRUSTED_PROXIES",
    "",
    lambda text: [ip_network(each, strict=False) for each in text.replace(",", " ").split()],
    "IP addresses or ranges separated by commas, such as 127.0.0.1,10.0.0.0/8",
)
