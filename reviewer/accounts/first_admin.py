"""The one-time link that creates the first admin of a new installation."""

from django.db import transaction
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from reviewer.accounts.models import Role, User
from reviewer.accounts.people import add_user
from reviewer.audit.events import Actor
from reviewer.refusals import Conflict


def setup_path() -> str | None:
    """Returns the link's path, or None once anyone exists. People are never deleted, so it cannot come back."""
    if User.objects.exists():
        return None
    key = salted_hmac("first admin", "", algorithm="sha256").hexdigest()[:40]
    return reverse("account_set_up", args=[key])


def is_setup_path(path: str) -> bool:
    expected = setup_path()
    return expected is not None and constant_time_compare(path, expected)


@transaction.atomic
def add_first_admin(name: str, *, email: str, password: str) -> User:
    user = add_user(name, role=Role.ADMIN, email=email, password=password, actor=Actor("system", "setup link"))
    # After the audit event, whose lock puts two uses of the link in order.
    if User.objects.exclude(pk=user.pk).exists():
        raise Conflict("The first admin already exists. Nothing was changed.")
    return user
