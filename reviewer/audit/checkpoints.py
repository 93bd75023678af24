"""Signs the chain as it grows, with a key that the database does not hold."""

import logging
from collections.abc import Iterator
from datetime import timedelta

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from django.conf import settings
from django.utils import timezone

from reviewer.audit import chain
from reviewer.audit.events import head
from reviewer.audit.models import Checkpoint, Event
from reviewer.audit.verification import BrokenChain, check_event

logger = logging.getLogger(__name__)

BATCH = 2000


def newest_checkpoint() -> Checkpoint | None:
    return Checkpoint.objects.order_by("-sequence").first()


def sign_new_events() -> Checkpoint | None:
    """Raises BrokenChain rather than sign events that do not follow from the last checkpoint."""
    last = newest_checkpoint()
    sequence, hash = (last.sequence, last.hash) if last else (0, chain.NO_HASH)
    if last and not (chain.signature_holds(last.entry()) and Event.objects.filter(pk=sequence, hash=hash).exists()):
        raise BrokenChain(f"Event {sequence} is not the one that its checkpoint signed.")
    newest, _ = head()
    if newest == sequence:
        return None
    for batch in event_batches(after=sequence, through=newest):
        for event in batch:
            check_event(event.entry(hash), sequence + 1, hash)
            sequence, hash = event.sequence, event.hash
    now = timezone.now()
    signed = chain.signed_checkpoint(sequence, hash, now, settings.SIGNING_KEY, final=False)
    fields = {"hash": hash, "at": now, "public_key": signed["public_key"], "signature": signed["signature"]}
    checkpoint, created = Checkpoint.objects.get_or_create(sequence=sequence, defaults=fields)
    if created:
        # The log is a copy outside the database, which whoever deletes checkpoints there may not reach.
        logger.info("Signed the history through event %d, whose hash is %s.", sequence, hash)
    return checkpoint


def signing_is_overdue(newest: Checkpoint | None) -> bool:
    """Says whether events are going unsigned, because the scheduler is down or found the history altered."""
    unsigned = Event.objects.filter(pk__gt=newest.sequence if newest else 0).order_by("pk")
    since = unsigned.values_list("at", flat=True).first()
    return since is not None and timezone.now() - since > timedelta(seconds=5 * settings.CHECKPOINT_SECONDS)


def event_batches(*, after: int, through: int) -> Iterator[list[Event]]:
    """Yields events in batches of one query each, so that a slow download holds no cursor or snapshot open."""
    events = Event.objects.filter(sequence__lte=through).order_by("sequence")
    while batch := list(events.filter(sequence__gt=after)[:BATCH]):
        yield batch
        after = batch[-1].sequence


def public_keys_pem() -> bytes:
    """Returns the current public key, then the retired ones, from the settings and never from the database."""
    seeds = [settings.SIGNING_KEY, *settings.RETIRED_SIGNING_KEYS]
    keys = (Ed25519PrivateKey.from_private_bytes(seed).public_key() for seed in seeds)
    return b"".join(key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo) for key in keys)
