"""Admins' pages for teams."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from reviewer.accounts.models import Team, User
from reviewer.accounts.teams import delete_team, save_team
from reviewer.web.access import admin_of, showing_refusals
from reviewer.web.approvals import recheck_approvals
from reviewer.web.settings_forms import Lines, StackPatterns, form_page, posted, refusals_in


class TeamForm(forms.Form):
    name = forms.CharField(max_length=100)
    approve_stacks = StackPatterns(
        label="Stacks to approve",
        example="prod/payments/*",
        help_text="One pattern a line; * matches anything, / included. Members see these stacks, "
        "and those who are reviewers submit and approve their plans.",
    )
    view_stacks = StackPatterns(
        label="Further stacks to view", example="prod/*", help_text="Members see these, but cannot approve."
    )
    sso_groups = Lines(
        label="Single sign-on groups",
        help_text="One a line, exactly as the identity provider names them. With any, each single sign-on "
        "puts the person in this team or takes them out, whatever is ticked below.",
    )
    members = forms.ModelMultipleChoiceField(
        User.objects.order_by("username"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="A team only adds rights. Limit someone to their teams' stacks on their page under People.",
    )


@require_safe
def teams(request: HttpRequest) -> HttpResponse:
    admin_of(request)
    return render(request, "settings/teams.html", {"teams": Team.objects.prefetch_related("members")})


@form_page
def team(request: HttpRequest, team_id: int | None = None) -> HttpResponse:
    by = admin_of(request)
    found = None if team_id is None else get_object_or_404(Team, pk=team_id)
    form = TeamForm(posted(request), initial=vars(found) | {"members": found.members.all()} if found else None)
    if form.is_valid():
        with refusals_in(form):
            saved = save_team(found, by=by, **form.cleaned_data)
            recheck_approvals(by.actor)
            messages.success(request, f"Saved the team {saved}.")
            return redirect("team_list")
    return render(request, "settings/team.html", {"form": form, "team": found})


@require_POST
def delete(request: HttpRequest, team_id: int) -> HttpResponse:
    by = admin_of(request)
    found = get_object_or_404(Team, pk=team_id)
    with showing_refusals(request):
        delete_team(found, by=by)
        recheck_approvals(by.actor)
        messages.success(request, f"Deleted the team {found}.")
    return redirect("team_list")


urlpatterns = [
    path("settings/teams/", teams, name="team_list"),
    path("settings/teams/new/", team, name="team_new"),
    path("settings/teams/<int:team_id>/", team, name="team"),
    path("settings/teams/<int:team_id>/delete/", delete, name="team_delete"),
]
