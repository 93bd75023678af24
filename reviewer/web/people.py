"""Admins' pages for people."""

from collections.abc import Callable
from functools import partial

from allauth.mfa.models import Authenticator
from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from reviewer.accounts.models import Role, Team, User
from reviewer.accounts.password_links import issue_link, link_for
from reviewer.accounts.people import add_user, change_user
from reviewer.accounts.second_factor import has_second_factor, reset_second_factor
from reviewer.accounts.sso import unlink
from reviewer.refusals import Conflict
from reviewer.web import account, teams, tokens
from reviewer.web.access import admin_of, showing_refusals
from reviewer.web.approvals import recheck_approvals
from reviewer.web.settings_forms import form_page, new_password_field, posted, refusals_in

ROLES = [
    (Role.REVIEWER, "Reviewer: submits, approves and rejects plans"),
    (Role.AUDITOR, "Auditor: reads plans and history, and never approves"),
    (Role.ADMIN, "Admin: a reviewer of every stack who also manages people, rules and stacks"),
]


class PersonForm(forms.Form):
    email = forms.EmailField(
        label="E-mail address",
        required=False,
        help_text="The one in their commits, so that they cannot approve their own plans.",
    )
    role = forms.ChoiceField(choices=ROLES, initial=Role.REVIEWER, widget=forms.RadioSelect)
    all_stacks = forms.TypedChoiceField(
        label="Stacks",
        choices=[(True, "All stacks"), (False, "Only those of their teams")],
        coerce=lambda text: text == "True",
        initial=True,
        widget=forms.RadioSelect,
    )
    teams = forms.ModelMultipleChoiceField(Team.objects.all(), required=False, widget=forms.CheckboxSelectMultiple)


class NewPersonForm(PersonForm):
    name = forms.CharField(label="User name", max_length=150, help_text="History refers to it, so it never changes.")
    password = new_password_field(
        "Password", required=False, help_text="Leave it empty to get a one-time link where they choose their own."
    )
    field_order = ["name"]


@require_safe
def people(request: HttpRequest) -> HttpResponse:
    admin_of(request)
    everyone = User.objects.annotate(second_factor=Exists(Authenticator.objects.filter(user=OuterRef("pk"))))
    listed = everyone.prefetch_related("teams").order_by("-is_active", "username")
    return render(request, "settings/people.html", {"people": listed})


@never_cache
@form_page
def new_person(request: HttpRequest) -> HttpResponse:
    by = admin_of(request)
    form = NewPersonForm(posted(request))
    if not settings.PASSWORD_SIGN_IN:
        del form.fields["password"]
    if form.is_valid():
        with refusals_in(form):
            password = form.cleaned_data.pop("password", "") or None
            user = add_user(**form.cleaned_data, password=password, actor=by.actor)
            # The only approver may approve their own plans; a second one ends that.
            recheck_approvals(by.actor)
            if settings.PASSWORD_SIGN_IN and not password:
                return _show_link(request, user, link_for(user))
            messages.success(request, f"Added {user.username}.")
            return redirect("person_list")
    return render(request, "settings/person.html", {"form": form})


@form_page
def person(request: HttpRequest, user_id: int) -> HttpResponse:
    by = admin_of(request)
    user = get_object_or_404(User, pk=user_id)
    form = PersonForm(posted(request), initial=vars(user) | {"teams": user.teams.all()})
    if user == by.user and user.email:
        form.fields["email"].disabled = True
        form.fields["email"].help_text = "It marks the plans that you wrote, so only another admin can change it."
    if form.is_valid():
        with refusals_in(form):
            change_user(user, actor=by.actor, **form.cleaned_data)
            recheck_approvals(by.actor)
            messages.success(request, f"Saved {user.username}.")
            return redirect("mfa_index" if user == by.user and user.role != Role.ADMIN else "person_list")
        user.refresh_from_db()
    context = {"form": form, "person": user, "second_factor": has_second_factor(user)}
    return render(request, "settings/person.html", context | {"passwords": settings.PASSWORD_SIGN_IN})


@never_cache
@require_POST
def new_link(request: HttpRequest, user_id: int) -> HttpResponse:
    by = admin_of(request)
    user = get_object_or_404(User, pk=user_id)
    with showing_refusals(request):
        if user == by.user:
            raise Conflict("Change your own password under Account. Nothing was changed.")
        return _show_link(request, user, issue_link(user, actor=by.actor))
    return redirect("person", user.pk)


@require_POST
def act(request: HttpRequest, user_id: int, name: str) -> HttpResponse:
    change, done = ACTS[name]
    by = admin_of(request)
    user = get_object_or_404(User, pk=user_id)
    with showing_refusals(request):
        change(user, actor=by.actor)
        recheck_approvals(by.actor)
        messages.success(request, f"{done} {user.username}.")
    return redirect("person", user.pk)


def _show_link(request: HttpRequest, user: User, link: str) -> HttpResponse:
    return render(request, "settings/password_link.html", {"person": user, "link": link})


ACTS: dict[str, tuple[Callable[..., object], str]] = {
    "deactivate": (partial(change_user, is_active=False, suspended_by_sso=False), "Deactivated"),
    "reactivate": (partial(change_user, is_active=True, suspended_by_sso=False), "Reactivated"),
    "reset_second_factor": (reset_second_factor, "Reset the second factor of"),
    "unlink": (unlink, "Unlinked single sign-on from"),
}

urlpatterns = [
    *account.urlpatterns,
    *tokens.urlpatterns,
    *teams.urlpatterns,
    path("settings/people/", people, name="person_list"),
    path("settings/people/new/", new_person, name="person_new"),
    path("settings/people/<int:user_id>/", person, name="person"),
    path("settings/people/<int:user_id>/password-link/", new_link, name="person_password_link"),
    *(
        path(f"settings/people/<int:user_id>/{name.replace('_', '-')}/", act, {"name": name}, name=f"person_{name}")
        for name in ACTS
    ),
]
