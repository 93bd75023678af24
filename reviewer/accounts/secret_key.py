"""Derives ciphers from the installation's secret key, which outlives the artifact keys that rotation throws away."""

import base64

from cryptography.fernet import Fernet, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac


def cipher_for(purpose: str, detail: str = "") -> MultiFernet:
    """Returns a cipher that also opens what older secret keys sealed. Stored data depends on both arguments."""
    secrets = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    keys = (salted_hmac(purpose, detail, secret, algorithm="sha256").digest() for secret in secrets)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])
