"""Fits django-allauth and django-axes to this product: no sign-up, throttling, and audit events."""

from ipaddress import IPv6Address, ip_address
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.signals import user_logged_in
from allauth.mfa.signals import authenticator_added, authenticator_removed, authenticator_reset
from axes.signals import user_locked_out
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac

from reviewer.accounts.models import User
from reviewer.accounts.people import find_user
from reviewer.audit.events import SYSTEM, Actor, record

WRONG = "That name or password is not right."


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    error_messages = DefaultAccountAdapter.error_messages | {
        "username_password_mismatch": WRONG,
        "email_password_mismatch": WRONG,
        "too_many_login_attempts": "Too many wrong codes. Try again in five minutes.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def pre_authenticate(self, request: HttpRequest, **credentials: Any) -> None:
        """Leaves out allauth's own limit, which counts by name alone and so lets a stranger lock anyone out."""
        if not settings.PASSWORD_SIGN_IN:
            raise ValidationError("Passwords are turned off here. Use single sign-on.")

    def respond_user_inactive(self, request: HttpRequest, user: User) -> HttpResponse:
        messages.error(request, "Your account is deactivated. Ask an admin.")
        return redirect(settings.LOGIN_URL)

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        """Drops allauth's notes of success, which say only what the next page shows."""


def throttled_address(request: HttpRequest) -> str | None:
    """Returns the address to count wrong passwords by. For IPv6 it is the /64, since a client can use all of it."""
    try:
        address = ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return None
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Address(int(address) >> 64 << 64))
    return str(address)


def throttled_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """Returns the name to count wrong passwords by. An unknown one is hashed: it may be a misplaced password."""
    typed = str((credentials or {}).get("username") or "")
    user = find_user(typed)
    return user.username if user else f"?{salted_hmac('unknown name', typed.lower()).hexdigest()}"


@receiver(user_logged_in)
def _signed_in(request: HttpRequest, user: User, **signal: Any) -> None:
    method = "single sign-on" if "sociallogin" in signal else "a password"
    _record("user.signed_in", f"Signed in with {method}.", user, address=request.META.get("REMOTE_ADDR"))


@receiver(user_locked_out)
def _locked_out(request: HttpRequest, username: str, **signal: Any) -> None:
    # Once for each lock-out of a real person: history cannot be pruned, so strangers must not be able to fill it.
    if getattr(request, "axes_failures_since_start", None) == settings.AXES_FAILURE_LIMIT and find_user(username):
        summary = f"Paused sign-in for {username} from one address, after too many wrong passwords."
        record("user.locked_out", summary, actor=SYSTEM, user=username, address=request.META.get("REMOTE_ADDR"))


@receiver(authenticator_added)
def _second_factor_added(user: User, authenticator: Any, **signal: Any) -> None:
    if authenticator.type == "totp":
        _record("user.second_factor_added", "Turned their second factor on.", user)


@receiver(authenticator_removed)
def _second_factor_removed(user: User, authenticator: Any, **signal: Any) -> None:
    if authenticator.type == "totp":
        _record("user.second_factor_removed", "Turned their second factor off.", user)


@receiver(authenticator_reset)
def _recovery_codes_replaced(user: User, **signal: Any) -> None:
    _record("user.recovery_codes_replaced", "Replaced their recovery codes.", user)


def _record(kind: str, summary: str, user: User, **data: Any) -> None:
    record(kind, summary, actor=Actor("user", user.username), user=user.username, **data)
