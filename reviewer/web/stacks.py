"""The stacks page, one stack's page, and what people do on it."""

from collections.abc import Callable

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from reviewer.accounts.principal import Principal
from reviewer.applies import interventions
from reviewer.plans import stack_changes
from reviewer.stacks.models import DriftScope, Stack
from reviewer.stacks.rules import policy_for
from reviewer.typed_text import checked_text
from reviewer.web.access import principal_of, stack_or_404
from reviewer.web.drafts import keeping_draft, take_draft
from reviewer.web.paging import number_in, page_or_part, text_in
from reviewer.web.plan_lists import page_of_plans
from reviewer.web.stack_graph import graph_around
from reviewer.web.stack_tree import tree

SHOWN: dict[str, tuple[str, dict[str, object]]] = {
    "": ("Every stack in use", {"archived": False}),
    "drifted": ("Drifted", {"archived": False, "drift_status": "drifted"}),
    "unapplied": ("With unapplied code", {"archived": False, "drift_status": "unapplied"}),
    "unchecked": ("Never checked for drift", {"archived": False, "drift_status": ""}),
    "frozen": ("Frozen", {"frozen_reason__gt": ""}),
    "blocked": ("Blocked", {"blocked_by_plan__isnull": False}),
    "archived": ("Archived", {"archived": True}),
}


@require_safe
def stacks_page(request: HttpRequest) -> HttpResponse:
    text, show = text_in(request, "q"), text_in(request, "show")
    stacks = Stack.objects.visible_to(principal_of(request)).filter(**SHOWN.get(show, SHOWN[""])[1])
    for word in text.split()[:10]:
        stacks = stacks.filter(name__icontains=word)
    branches, following = tree(stacks, text_in(request, "under"), number_in(request, "from"))
    choices = [(value, label) for value, (label, _) in SHOWN.items()]
    context = {"branches": branches, "following": following, "q": text, "show": show, "choices": choices}
    return page_or_part(request, "stacks/stacks.html", "base.html", context)


@require_safe
def stack_page(request: HttpRequest, stack_id: int) -> HttpResponse:
    principal, stack = principal_of(request), stack_or_404(request, stack_id)
    policy = policy_for(stack.name)
    context = {
        "stack": stack,
        "policy": policy,
        "drift_scope": DriftScope(policy.drift_scope).label,
        "graph": graph_around(stack, principal),
        "depends_on": "\n".join(stack.depends_on.filter(principal.visible("name")).values_list("name", flat=True)),
        "is_approver": principal.may_approve(stack.name),
        "is_admin": principal.is_admin,
        "draft": take_draft(request, stack.get_absolute_url()),
    }
    return render(request, "stacks/stack.html", context | page_of_plans(request, stack.plans.all(), 20))


def act(change: Callable[[Stack, QueryDict, Principal], str]) -> Callable[[HttpRequest, int], HttpResponse]:
    """Makes a view of a function that changes a stack and says what it did."""

    @require_POST
    def view(request: HttpRequest, stack_id: int) -> HttpResponse:
        stack = stack_or_404(request, stack_id)
        with keeping_draft(request, stack.get_absolute_url()):
            messages.success(request, change(stack, request.POST, principal_of(request)))
        return redirect(stack)

    return view


@act
def freeze(stack: Stack, form: QueryDict, by: Principal) -> str:
    stack_changes.freeze(stack, form.get("reason", ""), by=by)
    return "The stack is frozen."


@act
def unfreeze(stack: Stack, form: QueryDict, by: Principal) -> str:
    stack_changes.unfreeze(stack, by=by)
    return "The freeze is lifted. Approved plans go on."


@act
def release(stack: Stack, form: QueryDict, by: Principal) -> str:
    interventions.release(stack, form.get("findings", ""), by=by)
    return "The stack is released. Plan again to see what is left to do."


@act
def set_dependencies(stack: Stack, form: QueryDict, by: Principal) -> str:
    names = checked_text(form.get("depends_on", ""), "list of stacks").replace(",", " ").split()
    stack_changes.set_dependencies(stack, names, by=by)
    return "The dependencies are saved."


@act
def rename(stack: Stack, form: QueryDict, by: Principal) -> str:
    stack_changes.rename(stack, form.get("name", "").strip(), by=by)
    return f"The stack is now {stack}. Change --stack in its pipeline to match."


@act
def repin(stack: Stack, form: QueryDict, by: Principal) -> str:
    stack_changes.repin(stack, by=by)
    return "The backend is unpinned. The next appliable plan pins it."


@act
def archive(stack: Stack, form: QueryDict, by: Principal) -> str:
    stack_changes.set_archived(stack, True, by=by)
    return "The stack is archived."


@act
def restore(stack: Stack, form: QueryDict, by: Principal) -> str:
    stack_changes.set_archived(stack, False, by=by)
    return "The stack takes plans again."


urlpatterns = [
    path("stacks/", stacks_page, name="stack_list"),
    path("stacks/<int:stack_id>/", stack_page, name="stack"),
    path("stacks/<int:stack_id>/freeze/", freeze, name="stack_freeze"),
    path("stacks/<int:stack_id>/unfreeze/", unfreeze, name="stack_unfreeze"),
    path("stacks/<int:stack_id>/release/", release, name="stack_release"),
    path("stacks/<int:stack_id>/dependencies/", set_dependencies, name="stack_dependencies"),
    path("stacks/<int:stack_id>/rename/", rename, name="stack_rename"),
    path("stacks/<int:stack_id>/repin/", repin, name="stack_repin"),
    path("stacks/<int:stack_id>/archive/", archive, name="stack_archive"),
    path("stacks/<int:stack_id>/restore/", restore, name="stack_restore"),
]
