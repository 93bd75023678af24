"""An issuer of CI jobs' ID tokens on the loopback address. It rotates its keys, and serves jobs as GitHub does."""

import time
from functools import cache

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.json_server import JsonServer

SHA = "a" * 40
GITHUB_PUSH = {
    "repository_id": "74",
    "repository": "Acme/infra",
    "ref": "refs/heads/main",
    "ref_type": "branch",
    "sha": SHA,
    "actor": "octocat",
    "event_name": "push",
    "head_ref": "",
}
GITLAB_PUSH = {
    "project_id": "74",
    "project_path": "acme/platform/infra",
    "ref": "main",
    "ref_type": "branch",
    "ref_protected": "true",
    "sha": SHA,
    "user_login": "tanuki",
    "pipeline_source": "push",
}


@cache
def rsa_key(number):
    return rsa.generate_private_key(65537, 2048)


class Issuer(JsonServer):
    def __init__(self):
        self.published, self.claims, self.down = [0], GITHUB_PUSH, False

    def rotate(self, keep_old=True):
        self.published = [*self.published * keep_old, self.published[-1] + 1]

    def token(self, claims, audience, key=None, **more):
        now, key = int(time.time()), self.published[-1] if key is None else key
        standard = {"iss": self.url, "aud": audience, "iat": now, "nbf": now - 5, "exp": now + 300}
        stated = {name: value for name, value in (standard | claims | more).items() if value is not None}
        return jwt.encode(stated, rsa_key(key), "RS256", {"kid": f"key-{key}"})

    @property
    def github_variables(self):
        """Those that a job with `id-token: write` has. Its tokens hold `self.claims`."""
        return {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/job?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "the-jobs-own",
        }

    def answer(self, request):
        match request.path:
            case _ if self.down:
                return 503, {}
            case "/.well-known/openid-configuration":
                return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
            case "/keys":
                as_jwk = jwt.algorithms.RSAAlgorithm.to_jwk
                keys = [as_jwk(rsa_key(n).public_key(), as_dict=True) | {"kid": f"key-{n}"} for n in self.published]
                return 200, {"keys": keys}
            case "/job" if request.headers["Authorization"] == "Bearer the-jobs-own" and "api-version" in request.query:
                return 200, {"value": self.token(self.claims, request.query["audience"])}
        return 404, {}
