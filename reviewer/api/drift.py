"""Routes for drift checks."""

from datetime import datetime

import msgspec
from django.conf import settings
from django.http import Http404, HttpResponse
from ninja import File, Form, Router, Schema, UploadedFile
from pydantic import BaseModel, Field

from reviewer.api.access import Id, Request, stack_or_404
from reviewer.api.new_stacks import noting_new_stack
from reviewer.api.plans import path_of
from reviewer.drift.checks import check_drift
from reviewer.drift.models import DriftCheck
from reviewer.drift.result import DriftStatus, Result
from reviewer.plans.uploads import Upload
from reviewer.stacks.models import Stack

router = Router(tags=["drift"])


class DriftLabels(Schema):
    stack: str
    commit: str = ""
    branch: str = ""
    pull_request: str = ""
    ci_url: str = ""


class DriftValueOut(BaseModel):
    """One attribute three ways, as redacted text. Null means that it is absent."""

    path: str
    applied: str | None = None
    live: str | None = None
    planned: str | None = None


class DriftItemOut(BaseModel):
    address: str
    action: str
    summary: str
    values: list[DriftValueOut]


class DriftOut(BaseModel):
    stack: str
    url: str
    status: DriftStatus
    headline: str
    counts: dict[str, int] = Field(description="The full length of each list, which holds at most 200.")
    drifted: list[DriftItemOut] = Field(description="Changed outside the engine, and the plan would undo it.")
    unapplied: list[DriftItemOut] = Field(description="Everything else that the plan would change.")
    untouched: list[DriftItemOut] = Field(
        description="Changed outside the engine, and the plan leaves it so; or ignored."
    )
    checked_at: datetime | None
    not_recorded_reason: str = Field(description="Why the result is not the stack's; empty if it is.")


@router.post("/drift", response=DriftOut)
def record_drift_check(
    request: Request,
    response: HttpResponse,
    labels: Form[DriftLabels],
    plan_json: File[UploadedFile],
    plan_file: File[UploadedFile | None] = None,
    origin: File[UploadedFile | None] = None,
) -> DriftOut:
    """Sorts a fresh plan's changes and records the result. The files are not kept, and no plan is made."""
    saved, made_in = (None if file is None else path_of(file) for file in (plan_file, origin))
    upload = Upload(plan_json=path_of(plan_json), plan_file=saved, origin=made_in, **labels.dict())
    with noting_new_stack(request, response, labels.stack):
        checked = check_drift(upload, by=request.auth)
    if checked.stack:
        checked.stack.refresh_from_db()
    return _out(labels.stack, checked.stack, checked.result, checked.not_recorded_reason)


@router.get("/stacks/{stack_id}/drift", response=DriftOut)
def get_drift_check(request: Request, stack_id: Id) -> DriftOut:
    """The latest recorded check."""
    stack = stack_or_404(request, stack_id)
    if check := DriftCheck.objects.filter(stack=stack).first():
        return _out(stack.name, stack, check.result, "")
    raise Http404(f"The stack {stack} has not been checked for drift.")


def _out(name: str, stack: Stack | None, result: Result, not_recorded_reason: str) -> DriftOut:
    return DriftOut(
        stack=name,
        url=settings.PUBLIC_URL + (stack.get_absolute_url() if stack else "/stacks/"),
        checked_at=stack.drift_checked_at if stack and not not_recorded_reason else None,
        not_recorded_reason=not_recorded_reason,
        **msgspec.to_builtins(result),
    )
