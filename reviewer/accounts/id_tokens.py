"""Verifies the signature, audience and lifetime of a CI job's ID token, with the keys that its issuer publishes."""

import hashlib
import re
from collections.abc import Collection
from typing import Any

import httpx
import jwt
from django.conf import settings
from django.core.cache import cache

from reviewer.refusals import Forbidden, Unavailable
from reviewer.wording import shortened

Claims = dict[str, Any]

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "ES256", "ES384"]
LONGEST_TOKEN = 16_000
LEEWAY_SECONDS = 30
# A key that its issuer has withdrawn is accepted for at most this long.
KEYS_KEPT_SECONDS = 3600
# Anyone can send a token that names an unknown key, so that must not cause a request each time.
REFETCH_SECONDS = 10


def is_secure(url: str) -> bool:
    """Whether an address uses HTTPS, or stays on this machine."""
    return bool(re.fullmatch(r"(https://[\w.-]+|http://(localhost|127\.0\.0\.1))(:\d{1,5})?(/[!-~]*)?", url, re.ASCII))


def verify(token: str, issuers: Collection[str]) -> Claims:
    """Return the claims of a token from one of these issuers. No other issuer is ever contacted."""
    try:
        unverified = jwt.decode_complete(token[:LONGEST_TOKEN], options={"verify_signature": False})
    except jwt.PyJWTError:
        raise Forbidden("This is not an ID token.") from None
    header, stated = unverified["header"], unverified["payload"]
    issuer = stated.get("iss")
    if not isinstance(issuer, str) or issuer.rstrip("/") not in issuers:
        raise Forbidden(f"The claim `iss` is {shown(issuer)}, and no trust rule names that issuer.")
    key = _key(issuer.rstrip("/"), header.get("kid"))
    required = ["exp", "aud"]
    try:
        return jwt.decode(
            token, key, ALGORITHMS, {"require": required}, audience=settings.PUBLIC_URL, leeway=LEEWAY_SECONDS
        )
    except jwt.ExpiredSignatureError:
        raise Forbidden("The ID token has expired: its claim `exp` is in the past.") from None
    except jwt.ImmatureSignatureError:
        raise Forbidden("The claim `nbf` or `iat` is in the future. Check the server's clock.") from None
    except jwt.InvalidAudienceError:
        raise Forbidden(f"The claim `aud` is {shown(stated['aud'])}, and must be {settings.PUBLIC_URL}.") from None
    except jwt.MissingRequiredClaimError as error:
        raise Forbidden(f"The ID token lacks the claim `{error.claim}`.") from None
    except jwt.PyJWTError as error:
        raise Forbidden(f"The ID token is not valid: {error}.") from None


def shown(claim: object) -> str:
    return "missing" if claim in (None, "") else shortened(ascii(claim).strip("'"), 200)


def cache_entry(issuer: str) -> str:
    return f"issuer-keys-{hashlib.sha256(issuer.encode()).hexdigest()}"


def _key(issuer: str, key_id: str | None) -> jwt.PyJWK:
    """Find a signing key. The issuer is asked again for one that is not known, since it rotates them."""
    entry = cache_entry(issuer)
    keys = cache.get(entry, {})
    if key_id not in keys:
        if not cache.add(f"{entry}-asked", True, REFETCH_SECONDS):
            raise Unavailable(f"The key {shown(key_id)} of {issuer} is not known yet. Try again in a few seconds.")
        keys = _published_keys(issuer)
        cache.set(entry, keys, KEYS_KEPT_SECONDS)
    try:
        return jwt.PyJWK(keys[key_id])
    except (KeyError, jwt.PyJWTError):
        raise Forbidden(f"The ID token's `kid` is {shown(key_id)}, which is no signing key of {issuer}.") from None


def _published_keys(issuer: str) -> dict[str | None, dict[str, Any]]:
    try:
        discovery = httpx.get(f"{issuer}/.well-known/openid-configuration", timeout=5).raise_for_status().json()
        if discovery["issuer"].rstrip("/") != issuer or not is_secure(discovery["jwks_uri"]):
            raise Forbidden(f"The configuration of {issuer} names another issuer, or keys without HTTPS.")
        published = httpx.get(discovery["jwks_uri"], timeout=5).raise_for_status().json()
        return {key.get("kid"): key for key in published["keys"] if key.get("use", "sig") == "sig"}
    except (httpx.HTTPError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise Unavailable(f"The server could not fetch the signing keys of {issuer} ({cause}).") from error
