"""Encrypts the credentials of connections, with a key derived from the installation's secret key."""

from functools import partial

from cryptography.fernet import InvalidToken

from reviewer.accounts.secret_key import cipher_for
from reviewer.refusals import Unavailable

_cipher = partial(cipher_for, "forge connections")


def seal(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def unseal(sealed: str) -> str:
    try:
        return _cipher().decrypt(sealed).decode()
    except InvalidToken:
        raise Unavailable(
            "The connection was saved under another REVIEWER_SECRET_KEY. Enter its secret again."
        ) from None
