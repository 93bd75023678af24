"""Every route. Each module names its own paths in full."""

from django.urls import include, path

PAGES = [
    "inbox",
    "plan_lists",
    "plans",
    "change_sets",
    "stacks",
    "workers",
    "rollouts",
    "history",
    "rules",
    "policies",
    "mutes",
    "channels",
    "queue",
    "people",
    "trust_rules",
    "forges",
    "sign_in",
]

urlpatterns = [
    path("api/", include("reviewer.api.urls")),
    path("", include("reviewer.operations.urls")),
    *(path("", include(f"reviewer.web.{subject}")) for subject in PAGES),
]
