"""Behind a real TLS proxy: signing in, cookies, redirects, the client's address, and what the log holds."""

import http.client
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network

import httpx
import pytest
from django.http import HttpResponse

from reviewer.operations.proxy import behind_proxy
from tests.certificates import self_signed
from tests.installation import PASSWORD, eventually
from tests.operations.sites import upload, web_site

VISITOR = "203.0.113.7"


class Proxy(BaseHTTPRequestHandler):
    """Does what the manual asks of a proxy, for a visitor from far away."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chain = ", ".join(filter(None, [self.headers["X-Forwarded-For"], VISITOR]))
        upstream = http.client.HTTPConnection(self.server.upstream)
        headers = dict(self.headers) | {"X-Forwarded-For": chain, "X-Forwarded-Proto": "https"}
        upstream.request(self.command, self.path, body, headers)
        response = upstream.getresponse()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name not in ("Connection", "Transfer-Encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.read())
        upstream.close()

    do_GET = do_POST = forward


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    certificate, key = self_signed(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        public = f"https://127.0.0.1:{proxy.server_port}"
        env = {"REVIEWER_PUBLIC_URL": public, "REVIEWER_TRUSTED_PROXIES": "127.0.0.1", "REVIEWER_LOG_FORMAT": "json"}
        with web_site(folder, env=env) as site:
            proxy.upstream, site.public = site.address, public
            site.trust = ssl.create_default_context(cafile=certificate)
            threading.Thread(target=proxy.serve_forever, daemon=True).start()
            yield site
            proxy.shutdown()


@pytest.fixture
def browser(site):
    with httpx.Client(base_url=site.public, verify=site.trust, headers={"Origin": site.public}, timeout=120) as client:
        yield client


def sign_in(browser, **request):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get("/accounts/login/").text)[1]
    form = {"login": "reviewer", "password": PASSWORD, "csrfmiddlewaretoken": token}
    return browser.post("/accounts/login/", data=form, **request)


def logged(site, **wanted):
    def find():
        lines = [json.loads(line) for line in site.output().splitlines() if line.startswith("{")]
        return next((line for line in reversed(lines) if wanted.items() <= line.items()), None)

    return eventually(find, f"a log line with {wanted}", 20)


def test_signing_in_works_with_secure_cookies_and_hsts(site, browser):
    assert browser.get("/").next_request.url == f"{site.public}/accounts/login/?next=/"
    assert sign_in(browser).next_request.url == f"{site.public}/"
    assert {cookie.name for cookie in browser.cookies.jar if cookie.secure} >= {"sessionid", "csrftoken"}
    page = browser.get("/")
    assert page.status_code == 200
    assert page.headers["Strict-Transport-Security"] == "max-age=31536000"
    assert logged(site, path="/", status=200)["actor"] == "reviewer"


def test_a_form_sent_from_another_origin_is_refused(browser):
    assert sign_in(browser, headers={"Origin": "https://elsewhere.example.com"}).status_code == 403


def test_a_visit_over_plain_http_is_sent_to_the_public_address(site):
    response = httpx.get(f"{site.url}/stacks/?q=a", headers={"X-Forwarded-Proto": "http"})
    assert (response.status_code, response.headers["Location"]) == (308, f"{site.public}/stacks/?q=a")


def test_a_request_line_says_who_did_what_from_where(site, browser):
    plan = upload(site).json()
    assert plan["url"].startswith(site.public)
    headers = {"Authorization": f"Bearer {site.tokens['ci']}", "X-Forwarded-For": "198.51.100.1"}
    browser.get(f"/api/v1/plans/{plan['id']}", headers=headers)
    line = logged(site, path=f"/api/v1/plans/{plan['id']}")
    assert (line["method"], line["status"], line["client"], line["actor"]) == ("GET", 200, VISITOR, "ci")


def test_the_log_holds_no_link_token_password_or_query(site, browser):
    link = site.run("admin", "add-user", "newcomer", "--role", "auditor").stdout.strip()
    assert browser.get(link).status_code == 200
    assert browser.post(link).status_code == 403  # Django logs a missing CSRF token, with the path.
    browser.get(link.rstrip("/"))
    browser.get(f"{link}mistyped")
    sign_in(browser, params={"code": "CANARY"})
    assert logged(site, method="POST", status=403, logger="reviewer.requests")["path"].endswith("/<key>/")
    logged(site, method="POST", status=302)
    for secret in (link.split("/")[-2], site.tokens["ci"], PASSWORD, "CANARY"):
        assert secret not in site.output()


@pytest.mark.parametrize(
    ("trusted", "chain", "client"),
    [
        ([], "203.0.113.7", "10.0.0.1"),
        (["192.168.0.0/16"], "203.0.113.7", "10.0.0.1"),
        (["10.0.0.0/8"], "198.51.100.1, 203.0.113.7, 10.0.0.2", "203.0.113.7"),
        (["10.0.0.0/8"], "203.0.113.7:4711", "203.0.113.7"),
        (["10.0.0.0/8"], "[2001:db8::1]:4711", "2001:db8::1"),
        (["10.0.0.0/8"], "unknown", "10.0.0.1"),
    ],
)
def test_only_a_trusted_proxy_is_believed(rf, settings, trusted, chain, client):
    settings.PROXY_NETWORKS = list(map(ip_network, trusted))
    request = rf.get("/", REMOTE_ADDR="10.0.0.1", HTTP_X_FORWARDED_FOR=chain, HTTP_X_FORWARDED_PROTO="https")
    behind_proxy(lambda request: HttpResponse())(request)
    assert request.META["REMOTE_ADDR"] == client
    assert not request.is_secure()
    assert "HTTP_X_FORWARDED_FOR" not in request.META
