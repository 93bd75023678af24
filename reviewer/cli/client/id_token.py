"""Finds the ID token with which a CI job signs in."""

import os
import re
from collections.abc import Callable
from functools import partial

import httpx

from reviewer.cli.client.console import Failure


def id_token_source(url: str) -> Callable[[], str] | None:
    """Return a function that gives this job's ID token for the server at `url`, or None if the job has none."""
    if given := os.environ.get("REVIEWER_ID_TOKEN", "").strip():
        if not re.fullmatch(r"[!-~]+", given):
            raise Failure("REVIEWER_ID_TOKEN holds something other than a token.")
        return lambda: given
    if os.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL") and os.environ.get("ACTIONS_ID_TOKEN_REQUEST_TOKEN"):
        # The server never chooses the audience: it could ask for a token that opens a cloud account.
        return partial(_from_github, os.environ.get("REVIEWER_AUDIENCE", "").strip() or url.lower())
    return None


def how_to_get_one() -> str:
    """Say what this CI service needs for a job to have an ID token. Empty outside those that issue them."""
    if os.environ.get("GITHUB_ACTIONS"):
        return " Or give the job `permissions: id-token: write`. A fork's pull request gets neither."
    if os.environ.get("GITLAB_CI"):
        return " Or give the job REVIEWER_ID_TOKEN under `id_tokens`, with the server's address as its `aud`."
    return ""


def _from_github(audience: str) -> str:
    url = httpx.URL(os.environ["ACTIONS_ID_TOKEN_REQUEST_URL"]).copy_add_param("audience", audience)
    headers = {"Authorization": f"Bearer {os.environ['ACTIONS_ID_TOKEN_REQUEST_TOKEN']}"}
    return str(httpx.get(url, headers=headers, timeout=30).raise_for_status().json()["value"])
