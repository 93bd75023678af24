"""Issues, checks and revokes worker tokens. They are apart from API tokens, so neither opens the other's routes."""

import hashlib
import re
import secrets
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.utils import timezone

from reviewer.applies.models import Worker, WorkerToken
from reviewer.audit.events import Actor, record
from reviewer.refusals import Conflict, Forbidden, Invalid


def issue_worker_token(name: str, pool: str, *, actor: Actor) -> str:
    """Make a token for the workers of one pool, and return it. Only its hash is stored."""
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,50}", name):
        raise Invalid("A worker token's name is 1 to 50 letters, digits, dots, dashes and underscores.")
    if not re.fullmatch(r"[a-z0-9_-]{1,50}", pool):
        raise Invalid("A pool's name is 1 to 50 lower-case letters, digits, dashes and underscores.")
    secret = f"rvww_{secrets.token_urlsafe(32)}"
    try:
        with transaction.atomic():
            _record(WorkerToken.objects.create(name=name, pool=pool, hash=_hash(secret)), "issued", actor)
    except IntegrityError as error:
        raise Conflict(f"There is already a worker token named {name}. Revoke it, or choose another name.") from error
    return secret


@transaction.atomic
def revoke_worker_token(token: WorkerToken, *, actor: Actor) -> None:
    """Shut the token's workers out at once. An apply that one of them is running can then no longer be reported."""
    if WorkerToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        Worker.objects.filter(token=token).delete()
        _record(token, "revoked", actor)


def authenticate_worker(secret: str) -> WorkerToken:
    token = WorkerToken.objects.filter(hash=_hash(secret)).first()
    if token is None:
        raise Forbidden("This is not a worker token of this server. Make one with `reviewer admin add-worker-token`.")
    if token.revoked_at:
        raise Forbidden("This worker token was revoked.")
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > timedelta(minutes=10):
        WorkerToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def _record(token: WorkerToken, done: str, actor: Actor) -> None:
    summary = f"{done.capitalize()} the worker token {token.name}, for the pool {token.pool}."
    record(f"worker_token.{done}", summary, actor=actor, token=token.name, token_id=token.pk, pool=token.pool)


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
